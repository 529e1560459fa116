//! Four processes of 25 tasks each.

use tempfile::NamedTempFile;
use tests::{Redis, Worker};

use super::support::assert_distinct;
use crate::support::WORKER;

async fn run(redis: &Redis, mode: &str) -> Vec<String> {
    let url = redis.url();
    let args: &[&str] = &["serial-taker", &url, "25", "50", mode];
    let mut lines = Worker::run_together(WORKER, &[args; 4]).await;
    lines.sort();
    lines
}

fn one_to(last: usize) -> Vec<String> {
    (1..=last).map(|seq| format!("{seq:06}")).collect()
}

#[tokio::test]
async fn five_thousand_numbers_are_exactly_1_to_5000() {
    assert_eq!(run(&Redis::start(), "next").await, one_to(5000));
}

#[tokio::test]
async fn a_checkpoint_leaves_no_gap_while_redis_is_well() {
    let file = NamedTempFile::new().unwrap();
    let numbers = run(&Redis::start(), file.path().to_str().unwrap()).await;
    assert_eq!(numbers, one_to(5000));
}

#[tokio::test]
async fn everyone_who_asks_for_an_id_gets_the_same_number() {
    let mut answers = run(&Redis::start(), "for").await;
    assert_eq!(answers.len(), 5000);
    answers.dedup();
    let expected: Vec<_> = (0..50).map(|id| format!("{:06} {id}", id + 1)).collect();
    assert_eq!(answers, expected);
}

#[tokio::test]
async fn numbers_stay_distinct_while_redis_keeps_losing_data_under_load() {
    let mut redis = Redis::start();
    let (url, file) = (redis.url(), NamedTempFile::new().unwrap());
    let mut workers = Vec::new();
    for _ in 0..4 {
        // More than they get to: they are stopped when the faults are over.
        let args = [
            "serial-taker",
            &url,
            "25",
            "100000",
            file.path().to_str().unwrap(),
        ];
        workers.push(Worker::start(WORKER, &args).await);
    }
    let (sender, mut printed) = tokio::sync::mpsc::channel(16);
    let mut readers = tokio::task::JoinSet::new();
    for mut worker in workers {
        let sender = sender.clone();
        readers.spawn(async move {
            worker.go().await;
            while let Some(line) = worker.line().await {
                sender.send(line).await.unwrap();
            }
        });
    }
    drop(sender);

    let mut numbers = Vec::new();
    for fault in ["SAVE", "kill", "FLUSHALL"]
        .repeat(3)
        .into_iter()
        .chain(["PING"])
    {
        // Lines wait in pipes, so only a number above all reserved so far shows progress since the last fault.
        let reserved = std::fs::read(file.path())
            .unwrap()
            .try_into()
            .map_or(0, u64::from_be_bytes);
        let goal = format!("{:06}", reserved + 500);
        while numbers.last().is_none_or(|number| *number < goal) {
            numbers.push(printed.recv().await.unwrap());
        }
        if fault == "kill" {
            redis.kill();
            redis.restart();
        } else {
            redis.run(&[fault]);
        }
    }
    readers.shutdown().await;
    assert_distinct(&numbers);
}
