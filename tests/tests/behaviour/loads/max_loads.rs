//! The limit on bodies that run at once.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use cache_runtime::{Cache, CacheBuilder, ConnectionState, key};
use tests::{Gate, PATIENT, Redis, Runs, eventually, within};
use tokio::{task::JoinSet, time};

use crate::support::{Broken, settle};

use crate::support::{HOUR, Table, at_once, connected};

/// Holds its queries at a gate, and notes the most that ran at once.
#[derive(Clone, Default)]
struct Database {
    gate: Gate,
    queries: Runs,
    running: Arc<AtomicUsize>,
    most_at_once: Arc<AtomicUsize>,
}

impl Database {
    async fn query(&self) -> Result<u32, Infallible> {
        self.queries.record();
        let running = self.running.fetch_add(1, SeqCst) + 1;
        self.most_at_once.fetch_max(running, SeqCst);
        self.gate.pass().await;
        time::sleep(Duration::from_millis(1)).await;
        self.running.fetch_sub(1, SeqCst);
        Ok(1)
    }

    fn get(
        &self,
        cache: &Cache,
        prefix: &'static str,
        id: usize,
    ) -> impl Future<Output = ()> + use<> {
        let (database, cache) = (self.clone(), cache.clone());
        async move {
            let Ok(_) = (cache.get_or_load(prefix, key!(id), HOUR, || database.query())).await;
        }
    }

    /// The queries so far, and the most at once.
    fn counts(&self) -> (usize, usize) {
        (self.queries.count(), self.most_at_once.load(SeqCst))
    }
}

/// No wait ends by itself within a test, so a deadlock shows.
async fn unhurried(builder: CacheBuilder) -> Cache {
    connected(builder.max_wait(HOUR)).await
}

async fn kill(redis: &mut Redis, cache: &Cache) {
    redis.kill();
    eventually("the cache notices", async || {
        matches!(cache.connection_state(), ConnectionState::Disconnected(_))
    })
    .await;
}

/// 400 calls for 20 keys, with a limit of three.
async fn crowd(cache: &Cache) -> (usize, usize) {
    let database = Database::default();
    let calls = at_once(400, |number| database.get(cache, "row", number % 20));
    tokio::join!(calls, async {
        database.gate.reached_by(3).await;
        database.gate.open();
    });
    database.counts()
}

#[tokio::test]
async fn a_cold_cache_keeps_to_the_limit_and_loads_each_key_once() {
    let redis = Redis::start();
    let cache = unhurried(redis.builder().max_loads(3)).await;
    assert_eq!(crowd(&cache).await, (20, 3));
}

#[tokio::test]
async fn an_outage_keeps_to_the_limit_and_callers_still_share_loads() {
    let mut redis = Redis::start();
    let cache = unhurried(redis.builder().max_loads(3)).await;
    kill(&mut redis, &cache).await;
    let (queries, most_at_once) = crowd(&cache).await;
    // Callers who come after a load has begun share the next one.
    assert!(queries <= 40, "{queries} queries");
    assert_eq!(most_at_once, 3);
}

#[tokio::test]
async fn a_prefix_at_its_limit_holds_up_neither_other_prefixes_nor_hits() {
    let redis = Redis::start();
    let cache = unhurried(redis.builder().max_loads(3).max_loads_for("report", 2)).await;
    let stored = Table::new("report", 10);
    stored.get(&cache, 99).await;
    let (reports, rows) = (Database::default(), Database::default());
    let calls: JoinSet<_> = (0..10)
        .map(|id| reports.get(&cache, "report", id))
        .collect();
    reports.gate.reached_by(2).await;

    rows.gate.open();
    within(PATIENT, at_once(10, |id| rows.get(&cache, "row", id))).await;
    within(PATIENT, stored.get(&cache, 99)).await;
    reports.gate.open();
    calls.join_all().await;
    assert_eq!((reports.counts(), rows.counts()), ((10, 2), (10, 1)));
    assert_eq!(stored.loads(), 1);
}

#[tokio::test]
async fn nested_loads_do_not_deadlock() {
    let mut redis = Redis::start();
    let cache = unhurried(redis.builder().max_loads(1)).await;
    let database = Database::default();
    database.gate.open();
    // Pages read the rows that other callers are waiting to load.
    let call = |number: usize| {
        let (cache, row) = (cache.clone(), database.get(&cache, "row", number / 2));
        async move {
            if number % 2 == 1 {
                return row.await;
            }
            let page = async || {
                row.await;
                Ok::<_, Infallible>(())
            };
            let Ok(()) = cache.get_or_load("page", key!(number), HOUR, page).await;
        }
    };
    within(PATIENT, at_once(40, call)).await;
    assert_eq!(database.counts(), (20, 1));
    kill(&mut redis, &cache).await;
    within(PATIENT, at_once(40, call)).await;
    assert_eq!(database.counts().1, 1);
}

#[tokio::test]
async fn a_limited_body_may_read_a_key_whose_own_body_waits_for_the_limit() {
    let redis = Redis::start();
    let cache = unhurried(Cache::builder(redis.url()).max_loads_for("report", 1)).await;
    let (database, in_summary, in_page) = (Database::default(), Gate::default(), Gate::opened());
    database.gate.open();
    let page = async || {
        let body = async || {
            in_page.pass().await;
            database.get(&cache, "report", 1).await;
            Ok::<_, Infallible>(1)
        };
        cache.get_or_load("page", key!(1), HOUR, body).await
    };
    let summary = cache.get_or_load("report", key!("summary"), HOUR, async || {
        in_summary.pass().await;
        page().await
    });
    let calls = async {
        tokio::join!(
            summary,
            async {
                in_summary.reached_by(1).await;
                page().await
            },
            async {
                in_page.reached_by(1).await;
                in_summary.open();
            }
        )
    };
    assert_eq!(within(PATIENT, calls).await, (Ok(1), Ok(1), ()));
    assert_eq!(database.counts(), (1, 1));
}

#[tokio::test]
async fn cancelled_waiters_and_bodies_free_their_places() {
    let mut redis = Redis::start();
    let cache = unhurried(redis.builder().max_loads(1)).await;
    for is_away in [false, true] {
        if is_away {
            kill(&mut redis, &cache).await;
        }
        let (stuck, later) = (Database::default(), Database::default());
        let running = tokio::spawn(stuck.get(&cache, "row", 0));
        stuck.gate.reached_by(1).await;
        let mut waiters: JoinSet<_> = (1..5).map(|id| stuck.get(&cache, "row", id)).collect();
        let last = tokio::spawn(later.get(&cache, "row", 4));
        // Nothing shows that a call is waiting, so give them time to get there.
        time::sleep(Duration::from_millis(100)).await;
        waiters.shutdown().await;
        assert_eq!(later.queries.count(), 0);

        later.gate.open();
        running.abort();
        within(PATIENT, last).await.unwrap();
        assert_eq!((stuck.queries.count(), later.queries.count()), (1, 1));
    }
}

#[tokio::test]
async fn a_prefix_keeps_its_limit_when_its_statistics_are_counted_with_others() {
    let redis = Redis::start();
    let cache = redis.builder().max_loads_for("report", 2).build().unwrap();
    for number in 0..1024 {
        let load = async || Ok::<_, Broken>(0);
        cache
            .get_or_load(&format!("prefix{number}"), key!(1), HOUR, load)
            .await
            .unwrap();
    }
    let (gate, runs) = (Gate::default(), Runs::default());
    let load = async || {
        runs.record();
        gate.pass().await;
        Ok::<_, Broken>(0)
    };
    let calls = (0..100).map(|id| cache.get_or_load("report", key!(id), HOUR, load));
    let at_once = async {
        gate.reached_by(2).await;
        settle(&cache).await;
        let at_once = runs.count();
        gate.open();
        at_once
    };
    let (_, at_once) = tokio::join!(futures_util::future::join_all(calls), at_once);
    assert_eq!((at_once, cache.stats().prefix("(other)").misses), (2, 100));
}
