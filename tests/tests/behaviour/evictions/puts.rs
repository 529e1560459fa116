//! Storing what an update returns.

use std::time::Duration;

use cache_runtime::{Cache, bypass, redis_cache, redis_put};
use tests::{Gate, PATIENT, Redis, within};

use crate::support::{Broken, Row, get, results, waiters};

/// Commits between the two gates. Zero fails after its commit, and 13 is not to be stored.
#[redis_put(prefix = "row", key = "1", ttl = "1m", unless = |value| *value == 13, cache = cache)]
async fn set(cache: Cache, row: Row, value: u32, gates: [Gate; 2]) -> Result<u32, Broken> {
    gates[0].pass().await;
    row.write(value);
    gates[1].pass().await;
    if value == 0 { Err(Broken) } else { Ok(value) }
}

/// Its `max_wait` outlasts any test, so only the timeout can end a wait.
fn waiting_long(redis: &Redis, timeout: Duration) -> Cache {
    let builder = redis.builder().max_wait(Duration::from_mins(1));
    builder.timeout(timeout).build().unwrap()
}

fn open() -> [Gate; 2] {
    [Gate::opened(), Gate::opened()]
}

#[tokio::test]
async fn a_put_is_the_next_hit() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    get(&cache, &row).await.unwrap();
    assert_eq!(set(cache.clone(), row.clone(), 2, open()).await, Ok(2));
    assert_eq!((get(&redis.cache(), &row).await, row.reads()), (Ok(2), 1));
}

#[tokio::test]
async fn of_two_racing_updates_the_older_never_stays() {
    let redis = Redis::start();
    let caches = [redis.cache(), redis.cache()];
    // Update 0 always starts first. These are all the orders of committing and of returning.
    for (commits, returns) in [
        ([0, 1], [0, 1]),
        ([0, 1], [1, 0]),
        ([1, 0], [0, 1]),
        ([1, 0], [1, 0]),
    ] {
        let (row, gates) = (Row::holding(1), <[[Gate; 2]; 2]>::default());
        let mut updates = Vec::new();
        for (update, value) in [(0, 10), (1, 11)] {
            updates.push(tokio::spawn(set(
                caches[update].clone(),
                row.clone(),
                value,
                gates[update].clone(),
            )));
            gates[update][0].reached_by(1).await;
        }
        for update in commits {
            gates[update][0].open();
            gates[update][1].reached_by(1).await;
        }
        for update in returns {
            gates[update][1].open();
            (&mut updates[update]).await.unwrap().unwrap();
        }
        assert_eq!(
            get(&caches[0], &row).await,
            row.read().await,
            "{commits:?} {returns:?}"
        );
    }
}

#[tokio::test]
async fn a_put_that_fails_is_cancelled_or_stores_nothing_evicts() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    let put = |value, gates| set(cache.clone(), row.clone(), value, gates);
    let assert_evicted = async |value| {
        let before = row.reads();
        assert_eq!(
            (get(&cache, &row).await, row.reads()),
            (Ok(value), before + 1)
        );
    };
    assert_evicted(1).await;
    put(13, open()).await.unwrap();
    assert_evicted(13).await;
    bypass(put(2, open())).await.unwrap();
    assert_evicted(2).await;
    put(0, open()).await.unwrap_err();
    assert_evicted(0).await;

    let held = Gate::default();
    tokio::select! {
        _ = put(3, [Gate::opened(), held.clone()]) => panic!("the body is held"),
        () = held.reached_by(1) => {}
    }
    assert_evicted(3).await;
}

#[tokio::test]
async fn readers_wait_for_a_put_and_a_put_waits_for_no_reader() {
    let redis = Redis::start();
    let (cache, row) = (waiting_long(&redis, PATIENT), Row::holding(1));
    let (_gate, _slow) = row.slow_get(&cache).await;
    let held = Gate::default();
    let put = tokio::spawn(set(
        cache.clone(),
        row.clone(),
        2,
        [held.clone(), Gate::opened()],
    ));
    held.reached_by(1).await;
    let waiting = waiters(&cache, &row, 3).await;
    held.open();
    assert_eq!(within(PATIENT, put).await.unwrap(), Ok(2));
    assert_eq!(
        (results(waiting).await, row.reads()),
        (vec![Ok(2), Ok(2), Ok(2)], 1)
    );
}

#[tokio::test]
async fn a_put_that_calls_the_getter_does_not_wait_for_itself() {
    #[redis_put(prefix = "row", key = "1", cache = cache)]
    async fn increment(cache: &Cache, row: &Row) -> Result<u32, Broken> {
        row.write(get(cache, row).await? + 1);
        get(cache, row).await
    }
    let redis = Redis::start();
    let (cache, row) = (waiting_long(&redis, PATIENT), Row::holding(1));
    assert_eq!(within(PATIENT, increment(&cache, &row)).await, Ok(2));
    assert_eq!((get(&cache, &row).await, row.reads()), (Ok(2), 2));
}

#[tokio::test]
async fn a_put_and_a_load_that_need_each_other_both_finish() {
    #[redis_cache(prefix = "rights", key = "1", cache = cache)]
    async fn rights(cache: &Cache, row: &Row, gate: &Gate) -> Result<u32, Broken> {
        gate.pass().await;
        get(cache, row).await
    }
    #[redis_put(prefix = "row", key = "1", cache = cache)]
    async fn increment(cache: &Cache, row: &Row, gate: &Gate) -> Result<u32, Broken> {
        gate.pass().await;
        let next = rights(cache, row, gate).await? + 1;
        row.write(next);
        Ok(next)
    }
    let (redis, row, gate) = (Redis::start(), Row::holding(1), Gate::default());
    let cache = waiting_long(&redis, Duration::from_secs(1));
    let both_hold_leases = async {
        gate.reached_by(2).await;
        gate.open();
    };
    let calls = async {
        let (put, load) = (increment(&cache, &row, &gate), rights(&cache, &row, &gate));
        tokio::join!(put, load, both_hold_leases)
    };
    assert_eq!(within(PATIENT, calls).await, (Ok(2), Ok(2), ()));
    assert_eq!(get(&cache, &row).await, Ok(2));
    assert_eq!(cache.stats().prefix("rights").loads, 1);
}

#[tokio::test]
async fn a_call_in_a_put_does_not_wait_for_a_load() {
    #[redis_put(prefix = "copy", key = "1", cache = cache)]
    async fn copy(cache: &Cache, row: &Row) -> Result<u32, Broken> {
        get(cache, row).await
    }
    let (redis, row) = (Redis::start(), Row::holding(1));
    let cache = waiting_long(&redis, PATIENT * 10);
    let _load = row.slow_get(&cache).await;
    assert_eq!(
        (within(PATIENT, copy(&cache, &row)).await, row.reads()),
        (Ok(1), 2)
    );
}

#[tokio::test]
async fn a_put_that_calls_another_cached_function_serves_readers_that_are_known_to_call_none() {
    #[redis_cache(prefix = "rights", key = "1", cache = cache)]
    async fn may_write(cache: &Cache) -> bool {
        true
    }
    #[redis_put(prefix = "row", key = "1", cache = cache)]
    async fn checked(cache: &Cache, row: &Row, value: u32) -> Result<u32, Broken> {
        assert!(may_write(cache).await);
        row.write(value);
        Ok(value)
    }
    let (redis, row) = (Redis::start(), Row::holding(1));
    let cache = redis.cache();
    for value in [2, 3] {
        checked(&cache, &row, value).await.unwrap();
        assert_eq!((get(&cache, &row).await, row.reads()), (Ok(value), 1));
    }
}

#[tokio::test]
async fn a_put_during_an_outage_evicts_afterwards() {
    let mut redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    get(&cache, &row).await.unwrap();
    redis.run(&["SAVE"]);
    redis.kill();
    assert_eq!(set(cache.clone(), row.clone(), 2, open()).await, Ok(2));
    redis.restart();
    row.until_hit(&cache).await;
    assert_eq!(get(&redis.cache(), &row).await, Ok(2));
}
