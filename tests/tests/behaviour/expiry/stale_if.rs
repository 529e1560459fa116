//! `stale_if` chooses the errors that an old value covers.

use std::{io::ErrorKind, time::Duration};

use cache_runtime::redis_cache;
use tests::Redis;

#[redis_cache(prefix = "rate", key = "1", ttl = "1ms", stale = "1h", stale_if = |kind| *kind == ErrorKind::TimedOut)]
async fn rate(answer: Result<u32, ErrorKind>) -> Result<u32, ErrorKind> {
    answer
}

#[tokio::test]
async fn a_stale_value_covers_only_the_chosen_errors() {
    let redis = Redis::start();
    let cache = redis.cache();
    cache.scope(rate(Ok(5))).await.unwrap();
    tokio::time::sleep(Duration::from_millis(5)).await;
    let denied = Err(ErrorKind::PermissionDenied);
    assert_eq!(cache.scope(rate(denied)).await, denied);
    assert_eq!(cache.scope(rate(Err(ErrorKind::TimedOut))).await, Ok(5));
}
