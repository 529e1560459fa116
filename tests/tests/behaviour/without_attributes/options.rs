//! Typed entries and text keys, with the options that concern errors and other tasks.

use std::{collections::BTreeMap, time::Duration};

use cache_runtime::{Cache, CacheEntry, key, redis_cache};
use tests::{Redis, Runs, eventually};

use crate::support::{HOUR, Row, get};

#[derive(CacheEntry)]
#[cache(prefix = "price", value = Option<u32>, tags = ["prices"], version = 3)]
struct Price(u32);

#[redis_cache(entry = Price(id), cache = cache)]
async fn price(cache: &Cache, runs: &Runs, id: u32) -> Option<u32> {
    runs.record();
    None
}

const MOMENT: Duration = Duration::from_millis(1);

#[tokio::test]
async fn a_typed_entry_is_the_same_with_and_without_the_attribute() {
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    cache
        .entry(Price(1))
        .get_or_load(async || Ok::<_, ()>(Some(10)))
        .await
        .unwrap();
    cache
        .entry(Price(2))
        .put(async || Ok::<_, ()>(Some(20)))
        .await
        .unwrap();
    let load = async |missing: Vec<u32>| {
        assert_eq!(missing, [3, 4]);
        Ok::<_, ()>(BTreeMap::from([(3, 30_u32)]))
    };
    let all = cache
        .entries(|id| Price(*id))
        .get_or_load(&[1, 2, 3, 4], load);
    assert_eq!(all.await, Ok(BTreeMap::from([(1, 10), (2, 20), (3, 30)])));
    for (id, expected) in [(1, Some(10)), (2, Some(20)), (3, Some(30)), (4, None)] {
        assert_eq!(price(&cache, &runs, id).await, expected);
    }
    assert_eq!(runs.count(), 0);
    cache.evict_tag(key!("prices")).await.unwrap();
    assert_eq!(cache.entry(Price(3)).peek().await.unwrap(), None);
}

#[tokio::test]
async fn a_text_key_can_be_peeked_at() {
    let (redis, row) = (Redis::start(), Row::holding(7));
    let cache = redis.cache();
    let peek = async || cache.key("row", key!(1)).peek().await.unwrap();
    assert_eq!(peek().await, None);
    get(&cache, &row).await.unwrap();
    assert_eq!((peek().await, row.reads()), (Some(7), 1));
}

#[tokio::test]
async fn stale_if_chooses_the_errors_that_an_old_value_covers() {
    let redis = Redis::start();
    let cache = redis.cache();
    let one = async |loaded: Result<u32, &str>| {
        let call = cache
            .key("one", key!(1))
            .options(|options| options.ttl(MOMENT).stale(HOUR));
        call.stale_if(|error| *error == "slow")
            .get_or_load(async || loaded)
            .await
            .ok()
    };
    let many = async |loaded: Result<u32, &str>| {
        let call = cache
            .keys("many", |id: &u32| key!(id))
            .options(|options| options.ttl(MOMENT).stale(HOUR));
        let load = async |_| loaded.map(|value| BTreeMap::from([(1, value)]));
        Some(
            call.stale_if(|error| *error == "slow")
                .get_or_load(&[1], load)
                .await
                .ok()?[&1],
        )
    };
    for (error, expected) in [("denied", None), ("slow", Some(7))] {
        assert_eq!([one(Ok(7)).await, many(Ok(7)).await], [Some(7); 2]);
        tokio::time::sleep(5 * MOMENT).await;
        assert_eq!(
            [one(Err(error)).await, many(Err(error)).await],
            [expected; 2]
        );
    }
}

#[tokio::test]
async fn unless_err_keeps_the_entry() {
    let (redis, row) = (Redis::start(), Row::holding(7));
    let cache = redis.cache();
    get(&cache, &row).await.unwrap();
    for (error, reads) in [("invalid", 1), ("lost", 2)] {
        let call = cache
            .key("row", key!(1))
            .unless_err(|error| *error == "invalid");
        call.put(async || Err::<u32, _>(error)).await.unwrap_err();
        get(&cache, &row).await.unwrap();
        assert_eq!(row.reads(), reads);
    }
}

#[tokio::test]
async fn a_hit_near_its_end_is_reloaded_in_another_task() {
    let (redis, row) = (Redis::start(), Row::holding(1));
    let cache = redis.cache();
    let get = async || {
        let (call, row) = (
            cache
                .key("row", key!(1))
                .options(|options| options.ttl(HOUR)),
            row.clone(),
        );
        let window = HOUR.saturating_sub(MOMENT);
        call.get_or_load_ahead(window, || async move { row.read().await })
            .await
    };
    assert_eq!(get().await, Ok(1));
    row.write(2);
    eventually("the new value is there", async || get().await == Ok(2)).await;
    assert_eq!(cache.stats().prefix("row").misses, 1);
}
