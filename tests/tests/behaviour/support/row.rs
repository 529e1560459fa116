//! A database of one row, whose reads a test can count, hold and break.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use cache_runtime::{Cache, Options, TaggedKey, key, redis_cache};
use tests::{Gate, Runs, eventually};
use tokio::task::JoinHandle;

/// Neither `Clone` nor `Serialize`.
#[derive(Debug, PartialEq)]
pub struct Broken;

impl std::fmt::Display for Broken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the database is broken")
    }
}

#[derive(Clone, Default)]
pub struct Row {
    value: Arc<AtomicU32>,
    is_broken: Arc<AtomicBool>,
    next_gate: Arc<Mutex<Option<Gate>>>,
    reads: Runs,
}

pub const ENTRY: &str = "cache:row:1";

#[redis_cache(prefix = "row", key = "1", cache = cache)]
pub async fn get(cache: &Cache, row: &Row) -> Result<u32, Broken> {
    row.read().await
}

impl Row {
    pub fn holding(value: u32) -> Self {
        let row = Self::default();
        row.write(value);
        row
    }

    /// Takes the value first and is held afterwards, like a slow query on a snapshot.
    pub async fn read(&self) -> Result<u32, Broken> {
        self.reads.record();
        let value = self.value.load(SeqCst);
        let gate = self.next_gate.lock().unwrap().take();
        if let Some(gate) = gate {
            gate.pass().await;
        }
        if self.is_broken.load(SeqCst) {
            Err(Broken)
        } else {
            Ok(value)
        }
    }

    pub fn write(&self, value: u32) {
        self.value.store(value, SeqCst);
    }

    pub fn set_broken(&self, is_broken: bool) {
        self.is_broken.store(is_broken, SeqCst);
    }

    pub fn reads(&self) -> usize {
        self.reads.count()
    }

    pub fn hold_next_read(&self) -> Gate {
        self.next_gate
            .lock()
            .unwrap()
            .insert(Gate::default())
            .clone()
    }

    pub fn spawn_get(&self, cache: &Cache) -> JoinHandle<Result<u32, Broken>> {
        let (cache, row) = (cache.clone(), self.clone());
        tokio::spawn(async move { get(&cache, &row).await })
    }

    /// Starts a read through the cache, and returns once its body is held.
    pub async fn slow_get(&self, cache: &Cache) -> (Gate, JoinHandle<Result<u32, Broken>>) {
        self.slow_get_with(cache, key!(1), Options::new()).await
    }

    pub async fn slow_get_with(
        &self,
        cache: &Cache,
        key: impl Into<TaggedKey>,
        options: Options<'static, u32>,
    ) -> (Gate, JoinHandle<Result<u32, Broken>>) {
        let (gate, cache, row, key) = (
            self.hold_next_read(),
            cache.clone(),
            self.clone(),
            key.into(),
        );
        let call =
            tokio::spawn(
                async move { cache.get_or_load("row", key, options, || row.read()).await },
            );
        gate.reached_by(1).await;
        (gate, call)
    }

    /// Reads until a call is a hit.
    pub async fn until_hit(&self, cache: &Cache) {
        eventually("a call hits", async || {
            let before = self.reads();
            get(cache, self).await.unwrap();
            self.reads() == before
        })
        .await;
    }
}

/// Starts `count` reads, and returns once each has been to Redis and found the load that it waits for.
pub async fn waiters(
    cache: &Cache,
    row: &Row,
    count: usize,
) -> Vec<JoinHandle<Result<u32, Broken>>> {
    let calls = (0..count).map(|_| row.spawn_get(cache)).collect();
    settle(cache).await;
    calls
}

/// Lets tasks spawned on a current-thread runtime send their reads and act on the replies, which come in order.
pub async fn settle(cache: &Cache) {
    for _ in 0..3 {
        tokio::task::yield_now().await;
        cache.inspect("settle", key!(0)).await.unwrap();
    }
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub async fn results<T>(calls: Vec<JoinHandle<T>>) -> Vec<T> {
    futures_util::future::try_join_all(calls).await.unwrap()
}
