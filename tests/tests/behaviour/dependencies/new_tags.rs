//! The first load that meets a new tag isn't stored, so evicting such a tag costs two loads.

use std::time::Duration;

use cache_runtime::{Cache, depends_on, key, redis_cache};
use tests::{Redis, Runs};

/// A tag that is younger than the delay of Redis's reply still counts as new. On a busy machine
/// that can cost a third load, so this waits until the tags of the first are clearly old.
pub async fn loads_in_three_calls<F: Future>(
    cache: &Cache,
    runs: &Runs,
    call: impl Fn() -> F,
) -> usize {
    let before = runs.count();
    cache.scope(call()).await;
    if runs.count() > before {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    for _ in 0..2 {
        cache.scope(call()).await;
    }
    runs.count() - before
}

#[tokio::test]
async fn the_second_load_is_usually_stored_even_if_it_follows_at_once() {
    #[redis_cache(prefix = "tagged", skip(runs))]
    async fn tagged(runs: &Runs, id: u32) {
        runs.record();
        depends_on(key!(id));
    }
    let redis = Redis::start();
    let cache = redis.cache();
    let mut stored_by_the_second = 0;
    for id in 0..100 {
        let runs = Runs::default();
        for _ in 0..3 {
            cache.scope(tagged(&runs, id)).await;
        }
        stored_by_the_second += u32::from(runs.count() == 2);
    }
    assert!(stored_by_the_second >= 80, "{stored_by_the_second} of 100");
}
