//! Reloading on demand, with `refresh`.

use std::time::Duration;

use cache_runtime::{Cache, Options, key, redis_cache, refresh};
use tests::{Redis, Runs};

use super::rounded_ttl;
use crate::support::{Broken, Row, get};

#[tokio::test]
async fn refresh_reloads_the_outer_call_only() {
    #[redis_cache(prefix = "outer", key = "1", local = "1m", cache = cache)]
    async fn outer(cache: &Cache, row: &Row, runs: &Runs) -> (usize, u32) {
        (runs.record(), get(cache, row).await.unwrap())
    }
    let redis = Redis::start();
    let (cache, row, runs) = (redis.cache(), Row::holding(1), Runs::default());
    for _ in 0..3 {
        assert_eq!(outer(&cache, &row, &runs).await, (1, 1));
    }
    row.write(2);
    assert_eq!(refresh(outer(&cache, &row, &runs)).await, (2, 1));
    assert_eq!(outer(&cache, &row, &runs).await, (2, 1));
}

#[tokio::test]
async fn others_keep_hitting_during_a_refresh_and_after_one_that_fails() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    get(&cache, &row).await.unwrap();
    row.set_broken(true);
    let gate = row.hold_next_read();
    let options = Options::new().stale(Duration::from_mins(1));
    let refreshing = refresh(cache.get_or_load("row", key!(1), options, || row.read()));
    let meanwhile = async {
        gate.reached_by(1).await;
        let hit = get(&cache, &row).await;
        gate.open();
        hit
    };
    assert_eq!(tokio::join!(refreshing, meanwhile), (Err(Broken), Ok(1)));
    assert_eq!(
        (
            get(&cache, &row).await,
            row.reads(),
            rounded_ttl(&redis, "cache:row:1")
        ),
        (Ok(1), 2, 300)
    );
}
