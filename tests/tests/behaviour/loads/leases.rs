//! One load per key, and each interleaving that the leases guard against.

use std::time::Duration;

use cache_runtime::{Cache, EntryState, key, redis_cache};
use tests::{Gate, PATIENT, Proxy, Redis, Worker, eventually, within};

use crate::support::{Broken, ENTRY, Row, WORKER, cache_through, get, results, settle, waiters};

async fn four_processes_miss_together(load_millis: &str) {
    let redis = Redis::start();
    let args: &[&str] = &["loader", &redis.url(), "200", load_millis];
    let lines = Worker::run_together(WORKER, &[args; 4]).await;
    let count = |text| lines.iter().filter(|line| *line == text).count();
    assert_eq!((count("loading"), count("got 42")), (1, 800));
}

#[tokio::test]
async fn four_processes_of_200_callers_run_the_body_once() {
    four_processes_miss_together("200").await;
}

#[tokio::test]
async fn a_load_that_outlasts_its_lease_still_runs_once() {
    four_processes_miss_together("4500").await;
}

#[tokio::test]
async fn a_killed_or_frozen_loader_frees_its_waiters() {
    for signal in ["KILL", "STOP"] {
        let redis = Redis::start();
        let mut loader = Worker::start(WORKER, &["loader", &redis.url(), "1", "60000"]).await;
        loader.go().await;
        assert_eq!(loader.line().await.unwrap(), "loading");
        let (cache, row) = (
            redis
                .builder()
                .max_wait(Duration::from_mins(1))
                .build()
                .unwrap(),
            Row::holding(5),
        );
        let waiting = waiters(&cache, &row, 50).await;
        assert_eq!(row.reads(), 0);

        loader.signal(signal);
        assert!(redis.query::<i64>(&["PTTL", ENTRY]) <= 3000);
        assert!(
            within(PATIENT, results(waiting))
                .await
                .iter()
                .all(|result| *result == Ok(5))
        );
        assert_eq!(row.reads(), 1);
    }
}

#[tokio::test]
async fn a_lease_from_the_time_of_a_huge_batch_is_shortened_by_its_renewal() {
    let (redis, row) = (Redis::start(), Row::holding(5));
    let _load = row.slow_get(&redis.cache()).await;
    redis.run(&["PEXPIRE", ENTRY, "600000"]);
    let is_short = async || (1..=2000).contains(&redis.query::<i64>(&["PTTL", ENTRY]));
    eventually("it would lapse within 2 s", is_short).await;
}

#[tokio::test]
async fn a_cancelled_loader_hands_over_to_one_waiter() {
    let redis = Redis::start();
    let (here, there, row) = (redis.cache(), redis.cache(), Row::holding(5));
    let (_gate, loader) = row.slow_get(&here).await;
    let mut waiting = waiters(&here, &row, 20).await;
    waiting.extend(waiters(&there, &row, 20).await);

    // With the lease's own expiry out of the way, only a release can free the waiters.
    redis.run(&["PEXPIRE", ENTRY, "600000"]);
    loader.abort();
    assert!(
        within(PATIENT, results(waiting))
            .await
            .iter()
            .all(|result| *result == Ok(5))
    );
    assert_eq!(row.reads(), 2);
}

#[tokio::test]
async fn a_call_cancelled_while_it_takes_the_lease_gives_it_back() {
    let redis = Redis::start();
    let (proxy, row) = (Proxy::to(&redis).await, Row::holding(5));
    let cache = cache_through(&proxy);
    let reply = proxy.hold_reply_to("NX");
    let call = row.spawn_get(&cache);
    reply.reached_by(1).await;
    call.abort();
    redis.run(&["PEXPIRE", ENTRY, "600000"]);
    assert_eq!(redis.keys(), [ENTRY]);
    reply.open();
    eventually("the lease is released", async || redis.keys().is_empty()).await;
}

#[tokio::test]
async fn a_panic_reaches_its_caller_and_frees_the_waiters() {
    #[redis_cache(prefix = "row", key = "1", cache = cache)]
    async fn panics(cache: Cache, gate: Gate) -> u32 {
        gate.pass().await;
        std::panic::resume_unwind(Box::new(Broken))
    }
    let redis = Redis::start();
    let (cache, row, gate) = (redis.cache(), Row::holding(5), Gate::default());
    let loader = tokio::spawn(panics(cache.clone(), gate.clone()));
    gate.reached_by(1).await;
    let waiting = waiters(&cache, &row, 5).await;
    redis.run(&["PEXPIRE", ENTRY, "600000"]);
    gate.open();
    assert!(loader.await.unwrap_err().into_panic().is::<Broken>());
    assert!(
        within(PATIENT, results(waiting))
            .await
            .iter()
            .all(|result| *result == Ok(5))
    );
}

#[tokio::test]
async fn a_failing_body_does_not_make_its_waiters_queue() {
    /// Each run notes how many had ended before it began, which gives the length of the longest queue.
    #[redis_cache(prefix = "failing", key = "1", cache = cache)]
    async fn failing(cache: Cache, ended: &std::sync::atomic::AtomicUsize) -> Result<u8, usize> {
        use std::sync::atomic::Ordering::SeqCst;
        let place = ended.load(SeqCst) + 1;
        tokio::time::sleep(Duration::from_millis(300)).await;
        ended.fetch_max(place, SeqCst);
        Err(place)
    }
    let redis = Redis::start();
    let (caches, ended) = ([(); 4].map(|()| redis.cache()), 0.into());
    let calls = caches
        .iter()
        .cycle()
        .take(100)
        .map(|cache| failing(cache.clone(), &ended));
    let places = futures_util::future::join_all(calls).await;
    assert!(
        places.iter().all(|place| matches!(place, Err(1..=5))),
        "{places:?}"
    );
    assert!(redis.keys().is_empty());
}

#[tokio::test]
async fn a_waiter_takes_over_at_its_bound_and_the_slow_value_is_not_stored() {
    let redis = Redis::start();
    let (cache, row) = (
        redis
            .builder()
            .max_wait(Duration::from_millis(500))
            .build()
            .unwrap(),
        Row::holding(1),
    );
    let (gate, slow) = row.slow_get(&redis.cache()).await;
    row.write(2);
    assert!(
        results(waiters(&cache, &row, 10).await)
            .await
            .iter()
            .all(|result| *result == Ok(2))
    );
    gate.open();
    assert_eq!(slow.await.unwrap(), Ok(1));
    assert_eq!((get(&cache, &row).await, row.reads()), (Ok(2), 2));
}

#[tokio::test]
async fn renewal_never_brings_an_evicted_lease_back() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    let (_gate, _slow) = row.slow_get(&cache).await;
    redis.run(&["DEL", ENTRY]);
    let before = redis.calls("evalsha");
    eventually("two renewals have run", async || {
        redis.calls("evalsha") >= before + 2
    })
    .await;
    assert!(redis.keys().is_empty());
}

#[tokio::test]
async fn a_lease_request_that_arrives_after_its_timeout_stores_nothing() {
    let redis = Redis::start();
    let (proxy, row) = (Proxy::to(&redis).await, Row::holding(1));
    let cache = Cache::builder(proxy.url())
        .timeout(Duration::from_secs(1))
        .build()
        .unwrap();
    let request = proxy.hold_request("NX");
    let (gate, slow) = row.slow_get(&cache).await;
    row.write(2);
    redis.run(&["DEL", ENTRY]);

    request.open();
    eventually("the request has taken a lease", async || {
        redis.keys() == [ENTRY]
    })
    .await;
    cache.ping().await.unwrap();
    assert_eq!(proxy.requests_with("NX").len(), 1, "it is never sent again");
    let late = waiters(&cache, &row, 1).await;
    gate.open();
    assert_eq!(slow.await.unwrap(), Ok(1));
    assert_eq!(results(late).await, [Ok(2)]);
}

#[tokio::test]
async fn a_store_that_arrives_after_an_eviction_is_refused() {
    let redis = Redis::start();
    let (proxy, row) = (Proxy::to(&redis).await, Row::holding(123_456));
    let cache = cache_through(&proxy);
    let store = proxy.hold_request("123456");
    let slow = row.spawn_get(&cache);
    store.reached_by(1).await;
    row.write(2);
    let other = redis.cache();
    other.evict("row", key!(1)).await.unwrap();
    assert_eq!(get(&other, &row).await, Ok(2));
    store.open();
    assert_eq!(slow.await.unwrap(), Ok(123_456));
    assert_eq!((get(&other, &row).await, row.reads()), (Ok(2), 2));
}

#[tokio::test]
async fn a_call_never_joins_a_read_that_was_already_sent() {
    let redis = Redis::start();
    let (proxy, row) = (Proxy::to(&redis).await, Row::holding(1));
    let cache = cache_through(&proxy);
    get(&cache, &row).await.unwrap();
    let reply = proxy.hold_reply_to("MGET");
    let early = row.spawn_get(&cache);
    reply.reached_by(1).await;
    row.write(2);
    redis.run(&["DEL", ENTRY]);
    let late = row.spawn_get(&cache);
    tokio::task::yield_now().await;
    reply.open();
    assert_eq!((early.await.unwrap(), late.await.unwrap()), (Ok(1), Ok(2)));
}

#[tokio::test]
async fn a_call_that_meets_its_own_lease_runs_at_once() {
    #[redis_cache(prefix = "row", key = "1", cache = cache, cascade = false)]
    async fn outer(cache: &Cache, row: &Row) -> Result<u32, Broken> {
        get(cache, row).await
    }
    let redis = Redis::start();
    let (cache, row) = (
        redis
            .builder()
            .max_wait(Duration::from_mins(1))
            .build()
            .unwrap(),
        Row::holding(5),
    );
    assert_eq!(within(PATIENT, outer(&cache, &row)).await, Ok(5));
    assert_eq!((outer(&cache, &row).await, row.reads()), (Ok(5), 1));
}

#[tokio::test]
async fn loads_of_different_keys_do_not_wait_for_each_other() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(5));
    let (_gate, _slow) = row.slow_get(&cache).await;
    let other = cache.get_or_load("row", key!(2), Duration::from_mins(1), || row.read());
    assert_eq!(within(PATIENT, other).await, Ok(5));
    settle(&cache).await;
    assert_eq!(
        cache.inspect("row", key!(1)).await.unwrap().unwrap().state,
        EntryState::Loading
    );
}
