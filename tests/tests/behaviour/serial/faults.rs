//! Lost replies, and a server that is away, full or forgetful.

use std::time::Duration;

use cache_runtime::ErrorKind::{Refused, Unavailable};
use tests::{Logs, Proxy, Redis, eventually};

use super::support::{Table, assert_fails, plain, take};
use crate::support::cache_through;

#[tokio::test]
async fn an_operation_whose_reply_is_lost_takes_effect_once() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let orders = plain(&cache_through(&proxy));
    let lose_reply = || proxy.lose_reply_to(":counter:");
    lose_reply();
    assert_eq!(orders.next().await.unwrap(), "0001");
    lose_reply();
    assert_eq!(orders.next_many(2).await.unwrap(), ["0002", "0003"]);
    lose_reply();
    assert_eq!(orders.next_for("case").await.unwrap(), "0004");
    lose_reply();
    orders.start_above(2).await.unwrap();
    assert!(proxy.rules_are_spent());
    assert_eq!(take(&orders, 1).await, [5]);
}

#[tokio::test]
async fn lost_replies_during_a_refill_waste_no_number() {
    let (redis, table) = (Redis::start(), Table::behind(tests::Gate::default()));
    let proxy = Proxy::to(&redis).await;
    let orders = table.serial(&cache_through(&proxy));
    proxy.lose_reply_to(":counter:");
    let (numbers, ()) = tokio::join!(take(&orders, 2), async {
        table.gate.reached_by(1).await;
        proxy.lose_reply_to(":counter:");
        table.gate.open();
    });
    assert!(proxy.rules_are_spent());
    assert_eq!((numbers, table.reservations.count()), (vec![1, 2], 1));
}

#[tokio::test]
async fn an_error_says_whether_a_number_may_have_been_taken() {
    let mut redis = Redis::start();
    let cache = redis
        .builder()
        .timeout(Duration::from_secs(1))
        .build()
        .unwrap();
    let orders = plain(&cache);
    eventually("a number is taken", async || orders.next().await.is_ok()).await;

    redis.freeze();
    let sent = orders.next().await.unwrap_err();
    assert_eq!(
        (sent.kind(), sent.is_outcome_unknown()),
        (Unavailable, true)
    );
    redis.kill();
    let unsent = orders.next().await.unwrap_err();
    assert_eq!(
        (unsent.kind(), unsent.is_outcome_unknown()),
        (Unavailable, false)
    );
}

#[tokio::test]
async fn a_full_server_refuses_and_skips_nothing() {
    let redis = Redis::start();
    let orders = plain(&redis.cache());
    assert_eq!(take(&orders, 1).await, [1]);
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_fails(orders.next().await, Refused, "OOM");
    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(take(&orders, 1).await, [2]);
}

#[tokio::test]
async fn only_a_serial_without_a_checkpoint_warns_of_a_forgetful_server() {
    let logs = Logs::capture();
    let (guarded, bare) = (Redis::start(), Redis::start());
    let warnings = |redis: &Redis| logs.warnings_with(&format!(":{} can lose data", redis.port()));
    take(&Table::new().serial(&guarded.cache()), 3).await;
    for scope in ["east", "west"] {
        take(&plain(&bare.cache()).within(scope), 3).await;
    }
    eventually("the warning is logged", async || {
        !warnings(&bare).is_empty()
    })
    .await;
    assert!(warnings(&bare)[0].contains("serial numbers without a checkpoint could repeat"));
    assert_eq!((warnings(&bare).len(), warnings(&guarded).len()), (1, 0));
}
