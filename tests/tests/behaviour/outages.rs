//! Redis can't take the program down.

use std::time::Duration;

use cache_runtime::{Cache, ConnectionState, ErrorKind, Eviction, key};
use tests::{PATIENT, Proxy, Redis, eventually, within};

use crate::support::{ENTRY, Row, get, results};

/// Long enough that one timeout and two can't be confused on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(2);
const UNDER_TWO_TIMEOUTS: Duration = Duration::from_millis(3900);
const UNDER_ONE_TIMEOUT: Duration = Duration::from_millis(1900);

const RECOVERY: Duration = Duration::from_secs(2);

async fn assert_calls_cost_nothing(cache: &Cache, row: &Row) {
    let before = row.reads();
    let calls = async {
        for value in 100..120 {
            row.write(value);
            assert_eq!(cache.evict("row", key!(1)).await.unwrap(), Eviction::Queued);
            assert_eq!(get(cache, row).await, Ok(value));
        }
    };
    within(UNDER_ONE_TIMEOUT, calls).await;
    assert_eq!(row.reads(), before + 20);
}

#[tokio::test]
async fn redis_down_at_start_or_killed_later() {
    let mut redis = Redis::start();
    redis.kill();
    let (cache, row) = (
        redis.builder().timeout(TIMEOUT).build().unwrap(),
        Row::holding(1),
    );
    assert_eq!(
        cache.ping().await.unwrap_err().kind(),
        ErrorKind::Unavailable
    );
    for _ in 0..2 {
        assert_calls_cost_nothing(&cache, &row).await;
        assert!(matches!(
            cache.connection_state(),
            ConnectionState::Disconnected(_)
        ));
        redis.restart();
        within(RECOVERY, row.until_hit(&cache)).await;
        assert!(matches!(
            cache.connection_state(),
            ConnectionState::Connected
        ));
        redis.kill();
    }
}

#[tokio::test]
async fn a_frozen_redis_costs_one_timeout() {
    let redis = Redis::start();
    // More callers than the queue holds. They keep a busy machine working for seconds, so the timeout is longer.
    let (cache, row) = (redis.cache(), Row::holding(1));
    row.until_hit(&cache).await;
    redis.freeze();
    let crowd = (0..5000).map(|_| row.spawn_get(&cache)).collect();
    assert!(
        within(PATIENT.mul_f32(1.95), results(crowd))
            .await
            .iter()
            .all(|result| *result == Ok(1))
    );
    assert_calls_cost_nothing(&cache, &row).await;
    redis.thaw();
    within(RECOVERY, row.until_hit(&cache)).await;
}

#[tokio::test]
async fn a_redis_that_is_frozen_from_the_start_or_during_a_load_costs_one_timeout() {
    let redis = Redis::start();
    let (cache, row) = (
        redis.builder().timeout(TIMEOUT).build().unwrap(),
        Row::holding(1),
    );
    let (gate, loading) = row.slow_get(&cache).await;
    redis.freeze();
    gate.open();
    let newborn = redis.builder().timeout(TIMEOUT).build().unwrap();
    let calls = vec![loading, row.spawn_get(&newborn)];
    assert_eq!(
        within(UNDER_TWO_TIMEOUTS, results(calls)).await,
        [Ok(1), Ok(1)]
    );
    assert_calls_cost_nothing(&newborn, &row).await;
}

#[tokio::test]
async fn a_silent_link_is_noticed_while_idle_and_replaced() {
    let redis = Redis::start();
    let (proxy, row) = (Proxy::to(&redis).await, Row::holding(1));
    let cache = Cache::new(proxy.url()).unwrap();
    row.until_hit(&cache).await;
    proxy.set_silent(true);
    eventually("the heartbeat fails", async || {
        matches!(cache.connection_state(), ConnectionState::Disconnected(_))
    })
    .await;
    proxy.set_silent(false);
    within(RECOVERY, row.until_hit(&cache)).await;
}

#[tokio::test]
async fn paused_writes_cost_one_timeout_and_not_one_each() {
    let redis = Redis::start();
    let (cache, row) = (
        redis.builder().timeout(TIMEOUT).build().unwrap(),
        Row::holding(1),
    );
    cache.ping().await.unwrap();
    redis.run(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    assert_eq!(within(UNDER_TWO_TIMEOUTS, get(&cache, &row)).await, Ok(1));
    assert_calls_cost_nothing(&cache, &row).await;
    redis.run(&["CLIENT", "UNPAUSE"]);
    within(RECOVERY, row.until_hit(&cache)).await;
}

#[tokio::test]
async fn a_full_redis_serves_hits_and_evictions_and_leaves_no_lease() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    row.until_hit(&cache).await;
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!((get(&cache, &row).await, row.reads()), (Ok(1), 1));
    assert_eq!(
        cache.evict("row", key!(1)).await.unwrap(),
        Eviction::Delivered
    );
    assert_eq!(
        (
            get(&cache, &row).await,
            get(&cache, &row).await,
            row.reads()
        ),
        (Ok(1), Ok(1), 3)
    );

    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    let (gate, loading) = row.slow_get(&cache).await;
    redis.run(&["PEXPIRE", ENTRY, "600000"]);
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    gate.open();
    assert_eq!(loading.await.unwrap(), Ok(1));
    eventually("the lease is gone", async || redis.keys().is_empty()).await;
    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    within(RECOVERY, row.until_hit(&cache)).await;
}

#[tokio::test]
async fn a_read_only_redis() {
    let (redis, mut primary) = (Redis::start(), Redis::start());
    primary.kill();
    let (cache, row) = (
        redis.builder().timeout(TIMEOUT).build().unwrap(),
        Row::holding(1),
    );
    row.until_hit(&cache).await;
    redis.run(&["REPLICAOF", "127.0.0.1", &primary.port().to_string()]);
    assert_calls_cost_nothing(&cache, &row).await;
    redis.run(&["REPLICAOF", "NO", "ONE"]);
    within(RECOVERY, row.until_hit(&cache)).await;
    assert_eq!(get(&cache, &row).await, Ok(119));
}

#[tokio::test]
async fn closed_connections_and_flushed_scripts_cost_no_hit() {
    let redis = Redis::with_config(&[("timeout", "1")]);
    let (cache, row) = (redis.cache(), Row::holding(1));
    get(&cache, &row).await.unwrap();
    let mut idle = redis.client();
    redis::cmd("CLIENT")
        .arg(&["SETNAME", "idler"])
        .exec(&mut idle)
        .unwrap();
    eventually("the server closes idle clients", async || {
        !redis.query::<String>(&["CLIENT", "LIST"]).contains("idler")
    })
    .await;
    drop(idle);
    assert_eq!((get(&cache, &row).await, row.reads()), (Ok(1), 1));

    redis.run(&["CLIENT", "KILL", "TYPE", "normal"]);
    eventually("the cache reconnects", async || {
        redis.info("connected_clients").unwrap() != "1"
    })
    .await;
    assert_eq!((get(&cache, &row).await, row.reads()), (Ok(1), 1));

    redis.run(&["DEL", ENTRY]);
    redis.run(&["SCRIPT", "FLUSH"]);
    let (gate, loading) = row.slow_get(&cache).await;
    redis.run(&["SCRIPT", "FLUSH"]);
    gate.open();
    loading.await.unwrap().unwrap();
    assert_eq!((get(&cache, &row).await, row.reads()), (Ok(1), 2));
}

#[tokio::test]
async fn callers_that_arrive_during_a_load_in_an_outage_share_the_next_one() {
    let mut redis = Redis::start();
    redis.kill();
    let (cache, row) = (
        redis.builder().timeout(PATIENT).build().unwrap(),
        Row::holding(1),
    );
    let (gate, first) = row.slow_get(&cache).await;
    row.write(2);
    let next_gate = row.hold_next_read();
    let late: Vec<_> = (0..50).map(|_| row.spawn_get(&cache)).collect();
    let all_were_refused = async || cache.stats().prefix("row").errors.redis == 51;
    eventually("all have found Redis away", all_were_refused).await;
    gate.open();
    next_gate.reached_by(1).await;
    tokio::task::yield_now().await;
    next_gate.open();
    assert_eq!(first.await.unwrap(), Ok(1));
    assert!(results(late).await.iter().all(|result| *result == Ok(2)));
    assert_eq!(row.reads(), 2);
}

#[tokio::test]
async fn a_stuck_load_in_an_outage_holds_later_callers_for_one_timeout_at_most() {
    let mut redis = Redis::start();
    redis.kill();
    let (cache, row) = (
        Cache::builder(redis.url())
            .max_wait(Duration::from_mins(1))
            .build()
            .unwrap(),
        Row::holding(1),
    );
    let (_gate, _stuck) = row.slow_get(&cache).await;
    row.write(2);
    assert_eq!(within(PATIENT, get(&cache, &row)).await, Ok(2));
}

#[tokio::test]
async fn is_connected_follows_the_server() {
    let mut redis = Redis::start();
    let cache = redis.cache();
    cache.ping().await.unwrap();
    assert!(cache.is_connected() && !Cache::disabled().is_connected());
    redis.kill();
    eventually("it is away", async || !cache.is_connected()).await;
}
