//! `unless_err` chooses the errors after which an update evicts nothing.

use std::{io::ErrorKind, time::Duration};

use cache_runtime::{Cache, redis_cache, redis_evict, redis_put};
use tests::{Gate, Redis, Runs};

type Answer = Result<u32, ErrorKind>;

#[redis_cache(prefix = "row", key = "1")]
async fn row(runs: &Runs) -> u32 {
    runs.record().try_into().unwrap()
}

#[redis_evict(prefix = "row", key = "1", unless_err = |kind| *kind == ErrorKind::InvalidInput)]
async fn update(answer: Answer) -> Answer {
    answer
}

#[redis_put(prefix = "row", key = "1", unless_err = |kind| *kind == ErrorKind::InvalidInput)]
async fn put(gate: &Gate, answer: Answer) -> Answer {
    gate.pass().await;
    answer
}

async fn row_after(cache: &Cache, runs: &Runs, update: impl Future<Output = Answer>) -> u32 {
    cache.scope(update).await.unwrap_err();
    _ = cache.shutdown(Duration::from_millis(500)).await;
    cache.scope(row(runs)).await
}

#[tokio::test]
async fn an_error_that_wrote_nothing_evicts_nothing() {
    let (redis, runs, open) = (Redis::start(), Runs::default(), Gate::opened());
    let (cache, harmless, other) = (
        redis.cache(),
        Err(ErrorKind::InvalidInput),
        Err(ErrorKind::TimedOut),
    );
    assert_eq!(cache.scope(row(&runs)).await, 1);
    assert_eq!(row_after(&cache, &runs, update(harmless)).await, 1);
    assert_eq!(row_after(&cache, &runs, put(&open, harmless)).await, 1);
    assert_eq!(row_after(&cache, &runs, update(other)).await, 2);
    assert_eq!(row_after(&cache, &runs, put(&open, other)).await, 3);
}

#[tokio::test]
async fn a_put_whose_error_wrote_nothing_does_not_undo_an_eviction() {
    let (redis, runs, gate) = (Redis::start(), Runs::default(), Gate::default());
    let cache = redis.cache();
    cache.scope(row(&runs)).await;
    let evict = async {
        gate.reached_by(1).await;
        redis.run(&["DEL", "cache:row:1"]);
        gate.open();
    };
    let put = put(&gate, Err(ErrorKind::InvalidInput));
    assert_eq!(tokio::join!(row_after(&cache, &runs, put), evict).0, 2);
}
