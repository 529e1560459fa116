//! Calls that leave the cache out: `condition`, `unless`, `bypass` and a disabled cache.

use cache_runtime::{Cache, ErrorKind, Eviction, bypass, key, redis_cache};
use tests::{Gate, Redis, Runs};

use crate::{
    evictions::updates::{Ending, update},
    support::{Broken, Row, get},
};

#[tokio::test]
async fn condition_bypasses_and_unless_stores_nothing() {
    #[redis_cache(prefix = "page", key = page.unwrap(), condition = page.is_some(), unless = |rows| rows.len() > limit)]
    async fn rows(runs: &Runs, page: Option<usize>, limit: usize) -> Vec<u8> {
        runs.record();
        vec![0; page.unwrap_or_default()]
    }
    let redis = Redis::start();
    let cache = redis.cache();
    for (page, expected_runs) in [(None, 2), (Some(1), 1), (Some(9), 2)] {
        let runs = Runs::default();
        cache
            .scope(async { (rows(&runs, page, 5).await, rows(&runs, page, 5).await) })
            .await;
        assert_eq!(runs.count(), expected_runs, "{page:?}");
    }
    assert_eq!(redis.keys(), ["cache:page:1"]);
    assert_eq!(cache.stats().prefix("page").bypasses, 2);
}

#[tokio::test]
async fn bypass_neither_reads_nor_stores_but_evicts() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    get(&cache, &row).await.unwrap();
    row.write(2);
    assert_eq!(bypass(get(&cache, &row)).await, Ok(2));
    assert_eq!(get(&cache, &row).await, Ok(1));
    bypass(update(cache.clone(), 1, Ending::Ok, Gate::opened()))
        .await
        .unwrap();
    bypass(get(&cache, &row)).await.unwrap();
    assert!(redis.keys().is_empty());
}

#[tokio::test]
async fn a_disabled_cache_runs_every_body() {
    let (cache, row) = (Cache::disabled(), Row::holding(1));
    assert_eq!(
        (
            get(&cache, &row).await,
            get(&cache, &row).await,
            row.reads()
        ),
        (Ok(1), Ok(1), 2)
    );
    assert_eq!(
        update(cache.clone(), 1, Ending::Err, Gate::opened()).await,
        Err(Broken)
    );
    assert_eq!(cache.clear("row").await.unwrap(), Eviction::Disabled);
    assert_eq!(cache.ping().await.unwrap_err().kind(), ErrorKind::Disabled);
}

#[tokio::test]
async fn a_disabled_cache_says_that_an_eviction_went_nowhere() {
    let eviction = Cache::disabled().evict("order", key!(1)).await;
    assert_eq!(eviction.unwrap(), Eviction::Disabled);
}
