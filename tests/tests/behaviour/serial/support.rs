//! What the tests of serial numbers share: a checkpoint, checks and time zones.

use std::{
    collections::{BTreeMap, HashSet},
    error::Error as StdError,
    fmt::Debug,
    sync::{Arc, Mutex},
};

use cache_runtime::{
    Cache, Error, ErrorKind,
    serial::{Checkpoint, Serial},
};
use jiff::Timestamp;
use tests::{Gate, Redis, Runs, eventually};

pub type Reserved = Result<u64, Box<dyn StdError + Send + Sync>>;

/// A checkpoint that outlives the servers of a test. Its answers pass a gate after they are committed.
pub struct Table {
    pub rows: Mutex<BTreeMap<String, u64>>,
    pub reservations: Runs,
    pub gate: Gate,
}

impl Table {
    pub fn new() -> Arc<Self> {
        Self::behind(Gate::opened())
    }

    pub fn behind(gate: Gate) -> Arc<Self> {
        Arc::new(Self {
            rows: Mutex::default(),
            reservations: Runs::default(),
            gate,
        })
    }

    /// Plain numbers, in blocks of 10.
    pub fn serial(self: &Arc<Self>, cache: &Cache) -> Serial {
        plain(cache).checkpoint(Arc::clone(self), 10).unwrap()
    }
}

#[async_trait::async_trait]
impl Checkpoint for Table {
    async fn reserve(&self, counter: &str, above: u64, count: u64) -> Reserved {
        let reserved = {
            let mut rows = self.rows.lock().unwrap();
            let row = rows.entry(counter.to_owned()).or_default();
            *row = above.max(*row) + count;
            *row
        };
        // Only the first, so that a test can overtake it.
        if self.reservations.record() == 1 {
            self.gate.pass().await;
        }
        Ok(reserved)
    }
}

pub fn serial(cache: &Cache, pattern: &str) -> Serial {
    Serial::new(cache, "order", pattern).unwrap()
}

pub fn plain(cache: &Cache) -> Serial {
    serial(cache, "{seq:4}")
}

/// Takes plain numbers, one after another.
pub async fn take(serial: &Serial, count: usize) -> Vec<u64> {
    let mut numbers = Vec::new();
    for _ in 0..count {
        numbers.push(serial.next().await.unwrap().parse().unwrap());
    }
    numbers
}

pub fn assert_distinct(numbers: &[String]) {
    let mut seen = HashSet::new();
    for number in numbers {
        assert!(seen.insert(number), "{number} was given twice");
    }
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T, Error>, kind: ErrorKind, cause: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}

/// The server's clock, in seconds.
pub fn now(redis: &Redis) -> i64 {
    redis.query::<(i64, i64)>(&["TIME"]).0
}

pub async fn wait_until(redis: &Redis, time: i64) {
    eventually("the time has come", async || now(redis) >= time).await;
}

/// A zone in which `time` is midnight, with the days before and after it as `%Y%m%d`.
pub fn zone_with_midnight_at(time: i64) -> (String, [String; 2]) {
    let print = |at, format| {
        Timestamp::from_second(at)
            .unwrap()
            .strftime(format)
            .to_string()
    };
    let midnight = time - time % 86_400;
    (
        print(time, "-%T"),
        [midnight - 1, midnight].map(|at| print(at, "%Y%m%d")),
    )
}

/// A zone in which the date holds still for the length of a test, and that date.
pub fn zone_at_noon(redis: &Redis) -> (String, String) {
    let (zone, [today, _]) = zone_with_midnight_at(now(redis) + 43_200);
    (zone, today)
}
