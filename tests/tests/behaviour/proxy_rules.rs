//! The tests' own proxy. A rule that fires on the wrong reply would make others pass for no reason.

use redis::{Script, aio::MultiplexedConnection};
use tests::{Proxy, Redis};

const COUNT: &str = "return redis.call('INCR', KEYS[1])";

async fn connect(proxy: &Proxy) -> MultiplexedConnection {
    let client = redis::Client::open(proxy.url()).unwrap();
    client.get_multiplexed_async_connection().await.unwrap()
}

#[tokio::test]
async fn a_rule_meets_only_the_reply_of_a_command_that_ran() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let mut link = connect(&proxy).await;
    proxy.lose_reply_to("counter");

    let mut unknown = redis::pipe();
    unknown.cmd("PING").cmd("EVALSHA");
    unknown
        .arg(Script::new(COUNT).get_hash())
        .arg(1)
        .arg("counter");
    let refusal = unknown.exec_async(&mut link).await.unwrap_err();
    assert!(
        refusal.to_string().contains("No matching script"),
        "{refusal}"
    );
    redis::cmd("PING").exec_async(&mut link).await.unwrap();
    assert!(!proxy.rules_are_spent());

    let mut in_full = redis::cmd("EVAL");
    in_full.arg(COUNT).arg(1).arg("counter");
    let loss = in_full.exec_async(&mut link).await.unwrap_err();
    assert!(loss.is_connection_dropped(), "{loss}");
    assert_eq!(redis.query::<u8>(&["GET", "counter"]), 1);
}
