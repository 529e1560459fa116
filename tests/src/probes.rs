//! Counting, holding and waiting.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use cache_runtime::Cache;
use proptest::test_runner::{Config, RngSeed};
use tokio::{sync::watch, time};

/// Far beyond anything that a passing test waits for.
const DEADLINE: Duration = Duration::from_secs(30);

/// How often a body ran. The cache falls back to the body, so only this shows a hit.
#[derive(Clone, Debug, Default)]
pub struct Runs(Arc<AtomicUsize>);

impl Runs {
    /// Counts a run, and gives its number, from 1.
    pub fn record(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    /// The runs so far.
    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

/// Holds bodies at a chosen point, to force an interleaving. Closed at first.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    open: watch::Sender<bool>,
    arrivals: watch::Sender<usize>,
}

impl Gate {
    /// A gate that holds nobody.
    pub fn opened() -> Self {
        let gate = Self::default();
        gate.open();
        gate
    }

    /// Waits here until the gate is open.
    pub async fn pass(&self) {
        self.arrivals.send_modify(|arrivals| *arrivals += 1);
        self.open.subscribe().wait_for(|open| *open).await.unwrap();
    }

    /// Waits until so many have come to the gate.
    pub async fn reached_by(&self, count: usize) {
        let mut arrivals = self.arrivals.subscribe();
        within(DEADLINE, arrivals.wait_for(|n| *n >= count))
            .await
            .unwrap();
    }

    /// Lets everyone through, from now on.
    pub fn open(&self) {
        self.open.send_replace(true);
    }
}

/// Waits until the condition holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + DEADLINE;
    while !condition().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        time::sleep(Duration::from_millis(5)).await;
    }
}

/// Repeats a call until `local` copies answer all its keys, and gives that answer.
///
/// No fixed number of calls will do. Redis's message about a load's own writes can be handled after the next read
/// has begun, and that read then leaves no usable copy.
pub async fn until_local<T>(cache: &Cache, prefix: &str, mut call: impl AsyncFnMut() -> T) -> T {
    let local_and_other = || {
        let stats = cache.stats().prefix(prefix);
        let other = stats.hits - stats.local_hits + stats.misses;
        (stats.local_hits, other)
    };
    let mut answer = None;
    eventually("copies answer the call", async || {
        let before = local_and_other();
        answer = Some(call().await);
        let after = local_and_other();
        after.0 > before.0 && after.1 == before.1
    })
    .await;
    answer.unwrap()
}

/// The future's output, which must come within the limit.
pub async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> T {
    let output = time::timeout(limit, future).await;
    output.unwrap_or_else(|_| panic!("not done within {limit:?}"))
}

/// Settings for a property test that tries the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(6379),
        failure_persistence: None,
        ..Config::default()
    }
}
