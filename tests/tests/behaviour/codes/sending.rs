//! Codes, the limits on them, and settings.

use std::{collections::HashSet, time::Duration};

use cache_runtime::{
    Cache, ErrorKind,
    codes::{Codes, Issue, Verdict},
};
use tests::{Logs, Proxy, Redis};

use super::{PHONE, issue, login, verify};
use crate::support::HOUR;

const SENDS: &str = "codes:{login:+15550100}:sends";

/// Moves the sends so far into the past.
fn age_sends(redis: &Redis, by: Duration) {
    for send in redis.query::<Vec<String>>(&["ZRANGE", SENDS, "0", "-1"]) {
        redis.run(&["ZINCRBY", SENDS, &format!("-{}", by.as_millis()), &send]);
    }
}

/// The refusal's kind, and its wait in hours, rounded up.
async fn refusal(codes: &Codes) -> (&'static str, u64) {
    let (kind, wait) = match codes.issue(PHONE).await.unwrap() {
        Issue::TooManySends { retry_after } => ("too many", retry_after),
        Issue::TooSoon { retry_after } => ("too soon", retry_after),
        issued => panic!("{issued:?}"),
    };
    let hours = wait.as_secs().div_ceil(3600);
    assert!(hours * 3600 - wait.as_secs() < 60, "{wait:?}");
    (kind, hours)
}

#[tokio::test]
async fn codes_have_the_set_length_and_any_digit_in_any_place() {
    let redis = Redis::start();
    let codes = login(&redis).max_sends(1000, HOUR);
    let mut seen = HashSet::new();
    for _ in 0..400 {
        seen.extend(issue(&codes).await.char_indices());
    }
    let all = (0..6).flat_map(|place| ('0'..='9').map(move |digit| (place, digit)));
    assert_eq!(seen, all.collect());
    assert_eq!(issue(&codes.digits(8)).await.len(), 8);
}

#[tokio::test]
async fn three_sends_are_allowed_in_any_24_hours() {
    let redis = Redis::start();
    let codes = login(&redis);
    issue(&codes).await;
    age_sends(&redis, 10 * HOUR);
    issue(&codes).await;
    let last = issue(&codes).await;
    assert_eq!(refusal(&codes).await, ("too many", 14));

    assert_eq!(verify(&codes, &last).await, Verdict::Accepted);
    assert_eq!(refusal(&codes).await, ("too many", 14));
    assert!(matches!(
        codes.issue("+15550101").await,
        Ok(Issue::Issued(_))
    ));

    age_sends(&redis, 14 * HOUR);
    issue(&codes).await;
    assert_eq!(refusal(&codes).await, ("too many", 10));
    assert_eq!(redis.query::<u64>(&["ZCARD", SENDS]), 3);
}

#[tokio::test]
async fn a_pause_holds_back_the_next_code_and_a_refusal_gives_the_longer_wait() {
    let redis = Redis::start();
    let codes = login(&redis).max_sends(2, 3 * HOUR).pause(2 * HOUR);
    issue(&codes).await;
    assert_eq!(refusal(&codes).await, ("too soon", 2));
    age_sends(&redis, 2 * HOUR);
    issue(&codes).await;
    assert_eq!(refusal(&codes).await, ("too many", 2));
}

#[tokio::test]
async fn waiting_as_long_as_the_refusal_says_is_enough() {
    let redis = Redis::start();
    let codes = login(&redis).max_sends(1, Duration::from_millis(300));
    let wait = loop {
        if let Issue::TooManySends { retry_after } = codes.issue(PHONE).await.unwrap() {
            break retry_after;
        }
    };
    tokio::time::sleep(wait).await;
    issue(&codes).await;
}

#[tokio::test]
async fn a_code_is_in_no_log_debug_output_or_command() {
    let (logs, redis) = (Logs::capture(), Redis::start());
    let proxy = Proxy::to(&redis).await;
    let codes = super::faults::through(&proxy).digits(20);
    proxy.lose_reply_to(":sends");
    let issued = codes.issue(PHONE).await.unwrap();
    let Issue::Issued(code) = &issued else {
        panic!("{issued:?}")
    };
    assert_eq!(verify(&codes, code).await, Verdict::Accepted);

    assert!(!format!("{issued:?} {issued:#?} {codes:?}").contains(code));
    assert_eq!(logs.with(code), [""; 0]);
    assert_eq!(proxy.requests_with(code).len(), 0);
}

#[tokio::test]
async fn an_operation_is_one_round_trip_and_can_be_spawned() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let codes = super::faults::through(&proxy);
    let log_in =
        |codes: Codes| tokio::spawn(async move { verify(&codes, &issue(&codes).await).await });
    assert_eq!(log_in(codes.clone()).await.unwrap(), Verdict::Accepted);
    let before = proxy.requests_with("codes:").len();
    assert_eq!(log_in(codes).await.unwrap(), Verdict::Accepted);
    assert_eq!(proxy.requests_with("codes:").len() - before, 2);
}

#[tokio::test]
async fn bad_input_is_named_by_the_first_operation_and_writes_nothing() {
    let redis = Redis::start();
    let (good, long) = (login(&redis), "x".repeat(257));
    let with = || good.clone();
    for (codes, recipient, cause) in [
        (with(), "", "recipient is empty"),
        (with(), &long, "257 bytes"),
        (
            Codes::new(&redis.cache(), ""),
            PHONE,
            "name of the codes is empty",
        ),
        (with().digits(3), PHONE, "`digits` is 3"),
        (with().digits(usize::MAX), PHONE, "from 4 to 20"),
        (
            with().valid_for(Duration::from_micros(10)),
            PHONE,
            "`valid_for`",
        ),
        (with().valid_for(Duration::MAX), PHONE, "`valid_for`"),
        (with().max_sends(0, HOUR), PHONE, "`max_sends` is 0"),
        (with().max_sends(1, Duration::ZERO), PHONE, "the window"),
        (with().pause(Duration::MAX), PHONE, "`pause`"),
        (with().max_guesses(0), PHONE, "`max_guesses` is 0"),
    ] {
        let issuing = codes.issue(recipient).await.unwrap_err();
        for error in [issuing, codes.verify(recipient, "1").await.unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
    assert_eq!(redis.keys(), [""; 0]);
    let disabled = Codes::new(&Cache::disabled(), "login").issue(PHONE).await;
    assert_eq!(disabled.unwrap_err().kind(), ErrorKind::Disabled);
}
