//! `stale_if` chooses the errors that an old value covers.

use std::{io::ErrorKind, time::Duration};

use cache_runtime::redis_cache;
use tests::{Gate, Redis};

use crate::support::{results, settle};

#[redis_cache(prefix = "rate", key = "1", ttl = "1ms", stale = "1h", stale_if = |kind| *kind == ErrorKind::TimedOut)]
async fn rate(answer: Result<u32, ErrorKind>) -> Result<u32, ErrorKind> {
    answer
}

#[tokio::test]
async fn a_stale_value_covers_only_the_chosen_errors() {
    let redis = Redis::start();
    let cache = redis.cache();
    let (denied, slow) = (Err(ErrorKind::PermissionDenied), Err(ErrorKind::TimedOut));
    let store_and_expire = async || {
        cache.scope(rate(Ok(5))).await.unwrap();
        tokio::time::sleep(Duration::from_millis(5)).await;
    };
    store_and_expire().await;
    assert_eq!(cache.scope(rate(denied)).await, denied);
    assert_eq!(cache.scope(rate(slow)).await, slow, "the old value is gone");
    store_and_expire().await;
    assert_eq!(cache.scope(rate(slow)).await, Ok(5));
}

#[tokio::test]
async fn a_refused_value_is_not_served_during_the_next_reload() {
    #[redis_cache(prefix = "grant", key = "1", ttl = "1ms", stale = "1h", stale_if = |_| false)]
    async fn grant(gate: Gate, answer: Result<u32, ErrorKind>) -> Result<u32, ErrorKind> {
        gate.pass().await;
        answer
    }
    let redis = Redis::start();
    let (cache, denied) = (redis.cache(), Err(ErrorKind::PermissionDenied));
    cache.scope(grant(Gate::opened(), Ok(5))).await.unwrap();
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!(cache.scope(grant(Gate::opened(), denied)).await, denied);

    let gate = Gate::default();
    let reload = tokio::spawn(cache.scope(grant(gate.clone(), denied)));
    gate.reached_by(1).await;
    let other = tokio::spawn(cache.scope(grant(Gate::opened(), denied)));
    settle(&cache).await;
    gate.open();
    assert_eq!(results(vec![reload, other]).await, [denied, denied]);
}
