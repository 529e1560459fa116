//! The `version` option.

use cache_runtime::{Cache, key, redis_cache};
use tests::{PATIENT, Redis, within};

use crate::support::{Broken, Row, get};

#[redis_cache(prefix = "row", key = "1", version = 2, cache = cache)]
async fn get_v2(cache: &Cache, row: &Row) -> Result<u32, Broken> {
    Ok(row.read().await? + 100)
}

#[tokio::test]
async fn versions_miss_on_each_others_entries_and_share_evictions() {
    let redis = Redis::start();
    let (old, new, row) = (redis.cache(), redis.cache(), Row::holding(1));
    assert_eq!(
        (
            get(&old, &row).await,
            get_v2(&new, &row).await,
            get_v2(&new, &row).await
        ),
        (Ok(1), Ok(101), Ok(101))
    );
    assert_eq!(row.reads(), 2);
    row.write(2);
    old.evict("row", key!(1)).await.unwrap();
    assert_eq!(
        (get_v2(&new, &row).await, get(&old, &row).await),
        (Ok(102), Ok(2))
    );
}

#[tokio::test]
async fn another_versions_load_is_replaced_and_not_joined() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    let (gate, slow) = row.slow_get(&cache).await;
    assert_eq!(within(PATIENT, get_v2(&cache, &row)).await, Ok(101));
    gate.open();
    assert_eq!(slow.await.unwrap(), Ok(1));
    assert_eq!((get_v2(&cache, &row).await, row.reads()), (Ok(101), 2));
}
