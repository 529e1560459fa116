//! Lost replies, and a server that is away, full or restarted.

use std::time::Duration;

use cache_runtime::{
    ErrorKind,
    codes::{
        Codes, Issue,
        Verdict::{Accepted, NoCode, TooManyGuesses, Wrong},
    },
};
use tests::{Proxy, Redis, eventually};

use super::{PHONE, issue, login, verify};
use crate::support::cache_through;

pub fn through(proxy: &Proxy) -> Codes {
    Codes::new(&cache_through(proxy), "login")
}

#[tokio::test]
async fn an_operation_whose_reply_is_lost_takes_effect_once() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let codes = through(&proxy)
        .max_sends(2, Duration::from_hours(1))
        .max_guesses(2);
    let mut code = String::new();
    for _ in 0..2 {
        proxy.lose_reply_to("codes:");
        code = issue(&codes).await;
    }
    for (typed, verdict) in [("0", Wrong), (&code, Accepted), (&code, NoCode)] {
        proxy.lose_reply_to("codes:");
        assert_eq!(verify(&codes, typed).await, verdict);
    }
    assert!(proxy.rules_are_spent());
    assert!(matches!(
        codes.issue(PHONE).await,
        Ok(Issue::TooManySends { .. })
    ));
}

#[tokio::test]
async fn a_resent_issue_does_not_bring_back_a_replaced_code() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let [slow, direct] = [through(&proxy), login(&redis)].map(|codes| codes.digits(20));
    let reply = proxy.hold_reply_to("codes:");
    let (old, new) = tokio::join!(issue(&slow), async {
        reply.reached_by(1).await;
        let new = issue(&direct).await;
        proxy.cut();
        new
    });
    assert_eq!(verify(&direct, &old).await, Wrong);
    assert_eq!(verify(&direct, &new).await, Accepted);
}

#[tokio::test]
async fn without_redis_nobody_gets_in_and_the_error_says_what_is_known() {
    let mut redis = Redis::start();
    let code = issue(&login(&redis)).await;
    let cache = redis
        .builder()
        .timeout(Duration::from_secs(1))
        .build()
        .unwrap();
    eventually("it is connected", async || cache.ping().await.is_ok()).await;
    let codes = Codes::new(&cache, "login");

    redis.freeze();
    assert!(
        codes
            .verify(PHONE, &code)
            .await
            .unwrap_err()
            .is_outcome_unknown()
    );
    redis.kill();
    for unsent in [
        codes.verify(PHONE, &code).await.unwrap_err(),
        codes.issue(PHONE).await.unwrap_err(),
    ] {
        assert_eq!(
            (unsent.kind(), unsent.is_outcome_unknown()),
            (ErrorKind::Unavailable, false)
        );
    }
}

#[tokio::test]
async fn a_full_server_gives_no_free_guesses_and_keeps_the_code() {
    let redis = Redis::start();
    let codes = login(&redis).max_guesses(1);
    let code = issue(&codes).await;
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    for typed in ["0", &code] {
        assert_eq!(
            codes.verify(PHONE, typed).await.unwrap_err().kind(),
            ErrorKind::Refused
        );
    }
    assert_eq!(
        codes.issue(PHONE).await.unwrap_err().kind(),
        ErrorKind::Refused
    );
    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    assert_eq!(verify(&codes, &code).await, Accepted);
}

#[tokio::test]
async fn limits_survive_kill_9_when_every_write_is_synced() {
    let mut redis = Redis::with_config(&[("appendonly", "yes"), ("appendfsync", "always")]);
    let strict = |redis: &Redis| {
        login(redis)
            .max_guesses(1)
            .max_sends(1, Duration::from_hours(1))
    };
    let code = issue(&strict(&redis)).await;
    assert_eq!(verify(&strict(&redis), "0").await, Wrong);
    redis.kill();
    redis.restart();
    assert_eq!(verify(&strict(&redis), &code).await, TooManyGuesses);
    assert!(matches!(
        strict(&redis).issue(PHONE).await,
        Ok(Issue::TooManySends { .. })
    ));
}

#[tokio::test]
async fn an_old_snapshot_does_not_bring_back_a_used_code() {
    let mut redis = Redis::start();
    let code = issue(&login(&redis)).await;
    redis.run(&["SAVE"]);
    assert_eq!(verify(&login(&redis), &code).await, Accepted);
    redis.kill();
    redis.restart();
    assert!(redis.keys().iter().any(|key| key.ends_with(":code")));
    assert_eq!(verify(&login(&redis), &code).await, NoCode);
}
