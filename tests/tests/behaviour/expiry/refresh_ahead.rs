//! `refresh_ahead` reloads an entry before it expires.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use cache_runtime::{Cache, EntryState, key, redis_cache};
use tests::{Cluster, Gate, Redis, Runs, eventually, until_local, within};
use tokio::time::sleep;

#[derive(Clone, Default)]
struct Rates {
    /// 13 is an error.
    rate: Arc<AtomicU32>,
    runs: Runs,
    /// Holds every run but the first, after it has read the rate.
    reloads: Gate,
}

impl Rates {
    async fn read(&self) -> Result<u32, String> {
        let rate = self.rate.load(SeqCst);
        if self.runs.record() == 2 {
            self.reloads.pass().await;
        }
        if rate == 13 {
            Err("the bank is away".into())
        } else {
            Ok(rate)
        }
    }

    /// A reload is due 300 ms after each store.
    #[redis_cache(prefix = "rate", key = "{currency}", tags = ["rates"], ttl = "60s", refresh_ahead = "59700ms")]
    async fn rate(&self, currency: &str) -> Result<u32, String> {
        assert_eq!(currency, "EUR");
        self.read().await
    }

    #[redis_cache(prefix = "brief", skip(self), ttl = "2500ms", refresh_ahead = "2200ms")]
    async fn brief(&self) -> Result<u32, String> {
        self.read().await
    }

    #[redis_cache(
        prefix = "near",
        skip(self),
        ttl = "60s",
        refresh_ahead = "59700ms",
        local = "1h"
    )]
    async fn near(&self) -> Result<u32, String> {
        self.read().await
    }

    #[redis_cache(
        prefix = "outer",
        skip(self),
        ttl = "60s",
        refresh_ahead = "59700ms",
        cascade
    )]
    async fn outer(&self) -> u32 {
        self.runs.record();
        inner(self.rate.load(SeqCst)).await
    }

    async fn get(&self, cache: &Cache) -> u32 {
        within(Duration::from_secs(5), cache.scope(self.rate("EUR")))
            .await
            .unwrap()
    }

    /// Stores 0, and calls until a reload has read 1 and is held.
    async fn with_a_held_reload(cache: &Cache) -> Self {
        let rates = Self::default();
        rates.get(cache).await;
        rates.rate.store(1, SeqCst);
        eventually("a reload starts", async || {
            rates.get(cache).await == 0 && rates.runs.count() == 2
        })
        .await;
        rates
    }
}

#[redis_cache(prefix = "inner", key = "only")]
async fn inner(rate: u32) -> u32 {
    rate
}

async fn one_process_reloads_and_nobody_waits(caches: [Cache; 2]) {
    let rates = Rates::with_a_held_reload(&caches[0]).await;
    for cache in caches.iter().cycle().take(100) {
        assert_eq!(rates.get(cache).await, 0);
    }
    assert_eq!(rates.runs.count(), 2);
    rates.reloads.open();
    eventually("the new value is stored", async || {
        rates.get(&caches[1]).await == 1
    })
    .await;
    let counts = caches.map(|cache| cache.stats().prefix("rate"));
    assert_eq!(
        counts.map(|stats| (stats.misses, stats.waits)),
        [(1, 0), (0, 0)]
    );
}

#[tokio::test]
async fn one_process_reloads_and_nobody_waits_for_it() {
    let redis = Redis::start();
    one_process_reloads_and_nobody_waits([redis.cache(), redis.cache()]).await;
    let strict = || {
        redis
            .builder()
            .strict(true)
            .namespace("strict")
            .build()
            .unwrap()
    };
    one_process_reloads_and_nobody_waits([strict(), strict()]).await;
    let cluster = Cluster::start().await;
    one_process_reloads_and_nobody_waits([cluster.cache(), cluster.cache()]).await;
}

#[tokio::test]
async fn steady_calls_outlast_the_ttl_with_one_miss() {
    let (redis, rates) = (Redis::start(), Rates::default());
    let (caches, began) = ([redis.cache(), redis.cache()], Instant::now());
    rates.reloads.open();
    while began.elapsed() < Duration::from_secs(3) {
        for cache in &caches {
            cache.scope(rates.brief()).await.unwrap();
        }
        sleep(Duration::from_millis(5)).await;
    }
    assert_eq!(
        caches.map(|cache| cache.stats().prefix("brief").misses),
        [1, 0]
    );
    let most = 1 + usize::try_from(began.elapsed().as_millis()).unwrap() / 300;
    assert!((2..=most).contains(&rates.runs.count()), "{:?}", rates.runs);
}

#[tokio::test]
async fn an_eviction_of_the_key_or_its_tag_cancels_a_reload() {
    for is_by_tag in [false, true] {
        let redis = Redis::start();
        let (cache, writer) = (redis.cache(), redis.cache());
        let rates = Rates::with_a_held_reload(&cache).await;
        rates.rate.store(2, SeqCst);
        if is_by_tag {
            writer.evict_tag(key!("rates")).await.unwrap();
        } else {
            writer.evict("rate", key!("EUR")).await.unwrap();
        }
        rates.reloads.open();
        eventually("the reload ends", async || {
            cache.stats().prefix("rate").loads == 2
        })
        .await;
        assert_eq!((rates.get(&cache).await, rates.runs.count()), (2, 3));
    }
}

#[tokio::test]
async fn a_failed_reload_leaves_the_old_value_until_its_ttl() {
    let (redis, rates) = (Redis::start(), Rates::default());
    let (cache, began) = (redis.cache(), Instant::now());
    rates.reloads.open();
    cache.scope(rates.brief()).await.unwrap();
    rates.rate.store(13, SeqCst);
    eventually("the error comes through", async || {
        cache.scope(rates.brief()).await.is_err()
    })
    .await;
    assert!(began.elapsed() >= Duration::from_millis(2490));
    // One try a second, after the first 300 ms.
    let failures = cache.stats().prefix("brief").errors.reload;
    assert!((1..=3).contains(&failures), "{failures}");
}

#[tokio::test]
async fn a_reload_that_panics_reaches_no_caller() {
    #[redis_cache(prefix = "panics", skip(runs), ttl = "60s", refresh_ahead = "59900ms")]
    async fn get(runs: Runs) -> usize {
        let run = runs.record();
        assert!(run == 1, "the reload's own panic");
        run
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let (cache, began) = (redis.cache(), Instant::now());
    while runs.count() < 3 {
        assert_eq!(
            within(Duration::from_secs(5), cache.scope(get(runs.clone()))).await,
            1
        );
        assert!(began.elapsed() < Duration::from_secs(30));
    }
}

#[tokio::test]
async fn a_local_copy_does_not_hide_that_a_reload_is_due() {
    let (redis, rates) = (Redis::start(), Rates::default());
    let cache = redis.cache();
    rates.reloads.open();
    let get = async || cache.scope(rates.near()).await.unwrap();
    assert_eq!(until_local(&cache, "near", get).await, 0);
    rates.rate.store(1, SeqCst);
    eventually("it is reloaded", async || get().await == 1).await;
    assert_eq!(cache.stats().prefix("near").misses, 1);
}

#[tokio::test]
async fn a_reload_keeps_the_scope_and_records_its_dependencies() {
    let (redis, rates) = (Redis::start(), Rates::default());
    let cache = redis.cache();
    let get = async || cache.scope(rates.outer()).await;
    eventually("it is reloaded", async || {
        get().await == 0 && cache.stats().prefix("inner").hits == 1
    })
    .await;
    let state = async || {
        cache
            .inspect("outer", key!(""))
            .await
            .unwrap()
            .unwrap()
            .state
    };
    eventually("the reload is stored", async || {
        state().await == EntryState::Fresh
    })
    .await;
    rates.rate.store(1, SeqCst);
    cache.evict("inner", key!("only")).await.unwrap();
    assert_eq!(get().await, 1);
}
