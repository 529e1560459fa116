//! Evicting however an update ends.

use std::{error::Error, time::Duration};

use cache_runtime::{Cache, ErrorKind, key, redis_evict};
use tests::{Gate, Proxy, Redis, eventually};

use crate::support::{Broken, ENTRY, Row, TAG_TOKEN, cache_through, get};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Ok,
    Err,
    Panic,
    Cancelled,
}

#[redis_evict(prefix = "row", key = "{id}", cache = cache)]
pub async fn update(cache: Cache, id: u8, ending: Ending, gate: Gate) -> Result<(), Broken> {
    gate.pass().await;
    match ending {
        Ending::Ok | Ending::Cancelled => Ok(()),
        Ending::Err => Err(Broken),
        Ending::Panic => std::panic::resume_unwind(Box::new(Broken)),
    }
}

#[tokio::test]
async fn an_update_evicts_however_it_ends_and_again_if_its_commit_may_be_late() {
    for ending in [Ending::Ok, Ending::Err, Ending::Panic, Ending::Cancelled] {
        let redis = Redis::start();
        let cache = redis
            .builder()
            .second_eviction_delay(Duration::from_mins(1))
            .build()
            .unwrap();
        let (row, gate) = (Row::holding(1), Gate::default());
        get(&cache, &row).await.unwrap();

        let updating = tokio::spawn(update(cache.clone(), 1, ending, gate.clone()));
        gate.reached_by(1).await;
        assert_eq!(
            redis.keys(),
            [ENTRY],
            "nothing is evicted before the body ends"
        );
        if ending == Ending::Cancelled {
            updating.abort();
        } else {
            gate.open();
        }
        if updating.await.is_ok() {
            assert!(
                redis.keys().is_empty(),
                "{ending:?}: evicted before the return"
            );
        }
        assert_eq!(
            (
                get(&cache, &row).await,
                get(&cache, &row).await,
                row.reads()
            ),
            (Ok(1), Ok(1), 2),
            "{ending:?}"
        );

        assert!(
            cache
                .shutdown(Duration::from_secs(2))
                .await
                .undelivered
                .is_empty()
        );
        assert_eq!(
            redis.keys().is_empty(),
            ending != Ending::Ok,
            "{ending:?}: the second eviction"
        );
    }
}

#[tokio::test]
async fn the_second_eviction_removes_what_was_read_before_a_late_commit() {
    let redis = Redis::start();
    let (cache, other, row) = (redis.cache(), redis.cache(), Row::holding(1));
    update(cache.clone(), 1, Ending::Err, Gate::opened())
        .await
        .unwrap_err();
    get(&other, &row).await.unwrap();
    row.write(2);
    drop(cache);
    eventually("the commit shows", async || {
        get(&other, &row).await == Ok(2)
    })
    .await;
}

#[tokio::test]
async fn an_error_that_is_not_send_still_evicts_before_the_next_read() {
    #[redis_evict(prefix = "row", key = "1", cache = cache)]
    async fn failing(cache: &Cache, row: &Row, value: u32) -> Result<(), Box<dyn Error>> {
        row.write(value);
        Err("the commit's reply was lost".into())
    }
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(0));
    for value in 1..50 {
        failing(&cache, &row, value).await.unwrap_err();
        assert_eq!(get(&cache, &row).await, Ok(value));
    }
}

#[tokio::test]
async fn stacked_evictions_go_out_together_with_keys_from_before_the_body() {
    #[redis_evict(prefix = "a", key = "{name}")]
    #[redis_evict(prefix = "b", key = "{name}", tags = ["t:{name}"])]
    #[cache_runtime::redis_evict(prefix = "c", all)]
    async fn rename(mut name: String) -> String {
        name.push('!');
        name
    }
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let cache = cache_through(&proxy);
    for key in [
        "cache:a:x",
        "cache:a:y",
        "cache:b:x",
        "cache:c:1",
        "cache:c:2",
        "tag:t:x",
    ] {
        redis.run(&["SET", key, TAG_TOKEN]);
    }
    assert_eq!(cache.scope(rename("x".into())).await, "x!");
    assert_eq!(redis.keys(), ["cache:a:y"]);
    assert_eq!(
        proxy.requests_with("cache:a:x"),
        proxy.requests_with("tag:t:x")
    );
}

#[tokio::test]
async fn a_guard_evicts_when_finished_or_dropped() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    get(&cache, &row).await.unwrap();

    let mut guard = cache.eviction_guard();
    guard.evict("no:good", key!(1)).evict("row", key!(1));
    assert_eq!(redis.keys(), [ENTRY]);
    assert_eq!(
        guard.finish().await.unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert!(redis.keys().is_empty(), "a bad key doesn't stop the others");

    get(&cache, &row).await.unwrap();
    let mut guard = cache.eviction_guard();
    guard.evict("row", key!(1));
    row.write(2);
    drop(guard);
    assert_eq!(get(&cache, &row).await, Ok(2));
}

#[tokio::test]
async fn a_read_inside_an_update_sees_its_write_and_stores_nothing() {
    #[cache_runtime::redis_evict(prefix = "other", key = 1, cache = cache)]
    async fn evicting(cache: &Cache, row: &Row) -> Result<u32, Broken> {
        row.write(2);
        get(cache, row).await
    }
    #[cache_runtime::redis_put(prefix = "other", key = 1, cache = cache)]
    async fn putting(cache: &Cache, row: &Row) -> Result<u32, Broken> {
        row.write(3);
        get(cache, row).await
    }
    let (redis, row) = (Redis::start(), Row::holding(1));
    let cache = redis.cache();
    assert_eq!(get(&cache, &row).await, Ok(1));
    assert_eq!(evicting(&cache, &row).await, Ok(2));
    assert_eq!(putting(&cache, &row).await, Ok(3));
    assert_eq!((get(&cache, &row).await, row.reads()), (Ok(1), 3));
}
