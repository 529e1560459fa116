//! More calls at once than Redis or the link can take.

use std::time::Duration;

use cache_runtime::{Cache, ConnectionState};
use tests::{Logs, Redis, SlowLink, eventually};
use tokio::task::JoinSet;

use crate::support::{Table, assert_no_outage, at_once, connected, key_count};

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_warms_a_cold_cache_with_one_body_for_each_key() {
    let (redis, table) = (Redis::start(), Table::new("row", 100));
    let cache = connected(redis.builder()).await;
    for _ in 0..2 {
        at_once(5000, |number| table.get(&cache, number % 2500)).await;
        assert_eq!(table.loads(), 2500);
    }
    assert_no_outage(&cache);
}

#[tokio::test]
async fn calls_behind_a_moving_queue_wait_longer_than_the_timeout() {
    let (redis, table) = (Redis::start(), Table::new("row", 1000));
    let direct = redis.cache();
    at_once(1000, |id| table.get(&direct, id)).await;
    // The values take three timeouts to cross.
    let link = SlowLink::to(redis.port(), 5_000_000, Duration::ZERO);
    let cache = connected(Cache::builder(link.url())).await;
    at_once(1000, |id| table.get(&cache, id)).await;
    assert_eq!(table.loads(), 1000);
    assert_no_outage(&cache);
}

#[tokio::test]
async fn a_call_runs_its_body_after_twenty_timeouts_in_the_queue() {
    let (redis, table, logs) = (Redis::start(), Table::new("queued", 1000), Logs::capture());
    let direct = redis.cache();
    at_once(3000, |id| table.get(&direct, id)).await;
    // The values would take 48 s to cross.
    let link = SlowLink::to(redis.port(), 500_000, Duration::ZERO);
    let cache = connected(Cache::builder(link.url()).timeout(Duration::from_millis(500))).await;
    let calls: JoinSet<_> = (0..3000).map(|id| table.get(&cache, id)).collect();
    eventually("a call gives up", async || table.loads() > 3000).await;
    link.set_bandwidth(SlowLink::UNLIMITED);
    calls.join_all().await;

    let stats = cache.stats().prefix("queued");
    assert!(stats.hits > 0 && stats.misses > 0, "{stats:?}");
    assert_eq!(stats.errors.redis, stats.misses);
    assert_eq!(logs.warnings_with("waited more than 10s").len(), 1);
    assert!(matches!(
        cache.connection_state(),
        ConnectionState::Connected
    ));
}

#[tokio::test]
async fn a_batch_over_the_limit_runs_uncached_and_is_reported() {
    let (redis, table, logs) = (Redis::start(), Table::new("huge", 0), Logs::capture());
    let cache = redis.cache();
    table.get_many(&cache, 0..100_001).await;
    assert_eq!((table.loads(), key_count(&redis)), (100_001, 0));
    assert_eq!(redis.calls("mget"), 0);
    assert_eq!(cache.stats().prefix("huge").errors.key, 1);
    assert_eq!(logs.warnings_with("the limit is 100000").len(), 1);
}
