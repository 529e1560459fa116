//! Callers who are ready together share commands, and don't share failures.

use std::time::Duration;

use cache_runtime::{
    Cache, ErrorKind, key,
    serial::Serial,
    stock::{Reserve, Stock},
};
use futures_util::future::join_all;
use tests::{Gate, PATIENT, Proxy, Redis, Runs};

use crate::support::{Broken, scripts_run};

const CALLERS: u32 = 50;

async fn load(cache: &Cache, runs: &Runs, id: u32, gate: &Gate) -> Result<u32, Broken> {
    let body = async || {
        runs.record();
        gate.pass().await;
        Ok(id)
    };
    cache
        .get_or_load("row", key!(id), Duration::from_mins(1), body)
        .await
}

/// Sends the calls while the cache waits for its connection, so that they are all ready together.
async fn together<T, F: Future<Output = T>>(
    proxy: &Proxy,
    calls: impl Iterator<Item = F>,
) -> Vec<T> {
    let connecting = proxy.hold_request("HELLO");
    proxy.cut();
    connecting.reached_by(1).await;
    let (results, ()) = tokio::join!(biased; join_all(calls), async {
        tokio::task::yield_now().await;
        connecting.open();
    });
    results
}

async fn behind_a_proxy(redis: &Redis) -> (Proxy, Cache) {
    let proxy = Proxy::to(redis).await;
    let cache = Cache::builder(proxy.url()).timeout(PATIENT);
    let cache = cache.background_io(true).build().unwrap();
    cache.ping().await.unwrap();
    // A connection that closes at once counts as an outage.
    tokio::time::sleep(Duration::from_millis(50)).await;
    (proxy, cache)
}

#[tokio::test]
async fn a_miss_needs_no_script_but_its_store_and_a_run_of_misses_needs_no_read() {
    let redis = Redis::start();
    let (cache, runs) = (redis.cache(), Runs::default());
    for id in 0..CALLERS {
        assert_eq!(load(&cache, &runs, id, &Gate::opened()).await, Ok(id));
    }
    // One for each store, and one for each connection's greeting.
    assert!(scripts_run(&redis) <= u64::from(CALLERS) + 5);
    assert_eq!(redis.calls("mget"), 8);
    for id in 0..CALLERS {
        assert_eq!(load(&cache, &runs, id, &Gate::opened()).await, Ok(id));
    }
    assert_eq!((runs.count(), redis.calls("mget")), (50, 8 + 49));
}

#[tokio::test]
async fn a_store_that_is_denied_fails_none_of_those_merged_with_it() {
    let redis = Redis::start();
    let (proxy, cache) = behind_a_proxy(&redis).await;
    let (runs, gate) = (Runs::default(), Gate::default());
    let mut loads = Box::pin(join_all((0..20).map(|id| load(&cache, &runs, id, &gate))));
    tokio::select! {
        _ = &mut loads => panic!("the bodies are held"),
        () = gate.reached_by(20) => {}
    }
    redis.run(&[
        "ACL",
        "SETUSER",
        "default",
        "resetkeys",
        "~cache:row:[0-9]",
        "~cache:row:1[0-8]",
    ]);
    let release = async || {
        gate.open();
        loads.await
    };
    let results = together(&proxy, [release()].into_iter()).await;
    assert!(results[0].iter().all(Result::is_ok));

    redis.run(&["ACL", "SETUSER", "default", "allkeys"]);
    for id in 0..19 {
        assert_eq!(load(&cache, &runs, id, &gate).await, Ok(id));
    }
    assert_eq!(
        (runs.count(), cache.stats().prefix("row").errors.redis),
        (20, 1)
    );
}

#[tokio::test]
async fn serial_numbers_share_a_script_call_and_one_bad_id_fails_alone() {
    let redis = Redis::start();
    let (proxy, cache) = behind_a_proxy(&redis).await;
    let serial = Serial::new(&cache, "file", "{seq:2}")
        .unwrap()
        .accept_data_loss();
    redis.run(&["LPUSH", "serial:{file}:for:7", "not a number"]);
    let before = scripts_run(&redis);
    let ids = (0..CALLERS).chain([3, 4]);
    let mut numbers = together(&proxy, ids.map(|id| serial.next_for(id.to_string()))).await;
    assert!(scripts_run(&redis) - before < 10);

    assert_eq!(numbers.remove(7).unwrap_err().kind(), ErrorKind::Refused);
    let mut numbers: Vec<_> = numbers.into_iter().map(Result::unwrap).collect();
    assert_eq!(numbers.split_off(49), numbers[3..5]);
    numbers.sort();
    assert_eq!(
        numbers,
        (1..50).map(|n| format!("{n:02}")).collect::<Vec<_>>()
    );
    assert_eq!(serial.next().await.unwrap(), "50");
}

#[tokio::test]
async fn reservations_share_a_script_call_and_each_gets_its_own_answer() {
    let redis = Redis::start();
    let (proxy, cache) = behind_a_proxy(&redis).await;
    let stock = Stock::new(&cache, "phone").per_buyer(1);
    stock.load(20).await.unwrap();
    redis.run(&["HSET", "stock:{phone}:buyers", "3", "not a number"]);
    let before = scripts_run(&redis);
    let buyers = [0].into_iter().chain(0..CALLERS);
    let answers = together(&proxy, buyers.map(|n| stock.reserve(n.to_string(), 1))).await;
    assert!(scripts_run(&redis) - before < 10);

    let count = |test: fn(&Reserve) -> bool| answers.iter().flatten().filter(|a| test(a)).count();
    assert_eq!(count(|answer| matches!(answer, Reserve::Reserved(_))), 20);
    assert_eq!(
        count(|answer| matches!(answer, Reserve::LimitReached { .. })),
        1
    );
    assert_eq!(count(|answer| *answer == Reserve::SoldOut), 29);
    assert_eq!(answers[4].as_ref().unwrap_err().kind(), ErrorKind::Refused);
}
