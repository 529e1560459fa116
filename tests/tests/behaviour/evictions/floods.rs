//! Many evictions remove only their own keys, unless Redis is really away.

use std::time::Duration;

use cache_runtime::{Cache, Eviction, key};
use tests::{Logs, Redis, SlowLink, eventually};

use crate::support::{HOUR, assert_no_outage, at_once, connected, fill, key_count};

/// Ten times what the queue remembers in an outage.
const EVICTED: usize = 1000;
const SPARED: usize = 10;

async fn cache_at(url: String) -> Cache {
    let builder = Cache::builder(url).max_queued_evictions(EVICTED / 10);
    connected(builder.second_eviction_delay(Duration::from_millis(300))).await
}

fn drop_a_guard(cache: &Cache, prefix: &str) {
    let mut guard = cache.eviction_guard();
    for id in 0..EVICTED {
        guard.evict(prefix, key!(id));
    }
}

async fn delivered(cache: &Cache) {
    let shutdown = cache.shutdown(Duration::from_secs(30)).await;
    assert_eq!(shutdown.undelivered, [""; 0]);
}

async fn assert_each_key_went(times: usize, redis: &Redis, cache: &Cache) {
    delivered(cache).await;
    assert_eq!((key_count(redis), redis.calls("scan")), (SPARED, 0));
    assert!(redis.calls("unlink") >= (times * EVICTED) as u64);
    assert_eq!(cache.stats().prefix("row").errors.widened, 0);
    assert_no_outage(cache);
}

#[tokio::test]
async fn a_flood_of_failing_updates_evicts_only_their_keys_and_twice() {
    let redis = Redis::start();
    let cache = cache_at(redis.url()).await;
    fill(&redis, "row", EVICTED + SPARED);
    at_once(EVICTED, |id| {
        let (cache, update) = (cache.clone(), async || Err::<u32, _>("down"));
        async move { cache.put("row", key!(id), HOUR, update).await.unwrap_err() }
    })
    .await;
    assert_each_key_went(2, &redis, &cache).await;
}

#[tokio::test]
async fn a_large_dropped_guard_evicts_only_its_keys_and_twice() {
    let redis = Redis::start();
    let cache = cache_at(redis.url()).await;
    fill(&redis, "row", EVICTED + SPARED);
    drop_a_guard(&cache, "row");
    assert_each_key_went(2, &redis, &cache).await;
}

#[tokio::test]
async fn evictions_that_queue_behind_a_slow_link_are_all_delivered() {
    let redis = Redis::start();
    // They take two timeouts to cross.
    let link = SlowLink::to(redis.port(), 300_000, Duration::ZERO);
    let cache = cache_at(link.url()).await;
    fill(&redis, "row", EVICTED + SPARED);
    let evictions = at_once(EVICTED, |id| {
        let cache = cache.clone();
        async move { cache.evict("row", key!(id)).await.unwrap() }
    });
    assert_eq!(evictions.await, [Eviction::Delivered; EVICTED]);
    assert_each_key_went(1, &redis, &cache).await;
}

#[tokio::test]
async fn a_key_that_redis_refuses_to_evict_widens_no_others() {
    let redis = Redis::start();
    let cache = cache_at(redis.url()).await;
    fill(&redis, "row", EVICTED + SPARED);
    redis.run(&["ACL", "SETUSER", "default", "resetkeys", "~cache:row:*"]);
    let refused = cache.evict("denied", key!(1)).await.unwrap();
    assert_eq!(refused, Eviction::Queued);
    drop_a_guard(&cache, "row");
    eventually("the keys go", async || key_count(&redis) <= SPARED).await;
    assert_eq!(cache.stats().prefix("row").errors.widened, 0);
    assert_eq!((key_count(&redis), redis.calls("scan")), (SPARED, 0));
}

#[tokio::test]
async fn an_outage_widens_a_full_queue_and_that_is_logged_and_counted() {
    let (redis, logs) = (Redis::start(), Logs::capture());
    let cache = cache_at(redis.url()).await;
    fill(&redis, "flooded", EVICTED + SPARED);
    fill(&redis, "other", 1);
    redis.freeze();
    drop_a_guard(&cache, "flooded");
    let widened = || cache.stats().prefix("flooded").errors.widened;
    eventually("the queue widens", async || widened() > 0).await;
    redis.thaw();
    delivered(&cache).await;
    assert_eq!(redis.keys(), ["cache:other:0"]);
    let warnings = logs.warnings_with(r#"prefix="flooded" kind="widened""#);
    assert_eq!(warnings.len(), 1);
}
