//! Fifty calls at once, from five processes.

use std::collections::BTreeMap;

use tests::{Redis, Worker};

use super::{issue, login};
use crate::support::WORKER;

/// How often each result came, as in `Accepted: 1`.
async fn tally(redis: &Redis, guess: &[&str]) -> Vec<String> {
    let url = redis.url();
    let args = [&["code-user", &url, "10"], guess].concat();
    let mut counts = BTreeMap::<String, usize>::new();
    for line in Worker::run_together(WORKER, &[&args[..]; 5]).await {
        let name = line.chars().take_while(char::is_ascii_alphabetic);
        *counts.entry(name.collect()).or_default() += 1;
    }
    counts
        .iter()
        .map(|(name, count)| format!("{name}: {count}"))
        .collect()
}

#[tokio::test]
async fn the_right_code_is_accepted_once() {
    let redis = Redis::start();
    let code = issue(&login(&redis)).await;
    assert_eq!(tally(&redis, &[&code]).await, ["Accepted: 1", "NoCode: 49"]);
}

#[tokio::test]
async fn only_five_guesses_are_judged() {
    let redis = Redis::start();
    issue(&login(&redis)).await;
    assert_eq!(
        tally(&redis, &["0"]).await,
        ["TooManyGuesses: 45", "Wrong: 5"]
    );
}

#[tokio::test]
async fn only_three_codes_are_issued() {
    assert_eq!(
        tally(&Redis::start(), &[]).await,
        ["Issued: 3", "TooManySends: 47"]
    );
}
