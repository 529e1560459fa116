//! From the queue to the handler.

use std::{
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::bail;
use cache_runtime::stock::{Decision, Failure, Status, Stock};
use tests::{Logs, Proxy, Redis, Runs, eventually};

use super::{RETRY, Running, drained, ended, gated, phone, units, won};
use crate::support::{HOUR, WORKER, cache_through};

#[tokio::test]
async fn a_handler_confirms_or_rejects_each_reservation() {
    let redis = Redis::start();
    let stock = phone(&redis).per_buyer(3);
    stock.load(5).await.unwrap();
    let kept = won(stock.reserve("ann\0 & co", 2).await);
    let refused = won(stock.reserve("bo", 3).await);
    assert_eq!(stock.status(kept.id()).await.unwrap(), Status::Queued);

    let seen = Arc::new(Mutex::new(Vec::new()));
    let handled = Arc::clone(&seen);
    let worker = Running::start(stock.worker().concurrency(1), move |reservation| {
        handled.lock().unwrap().push(reservation.clone());
        async move {
            Ok(match reservation.buyer() {
                "bo" => Decision::Reject("€".repeat(100)),
                _ => Decision::Confirm,
            })
        }
    });
    assert_eq!(ended(&stock, &kept).await, Status::Confirmed);
    let reason = Failure::Rejected("€".repeat(85));
    assert_eq!(ended(&stock, &refused).await, Status::Failed(reason));
    worker.stop().await;
    assert_eq!(*seen.lock().unwrap(), [kept, refused]);
    assert_eq!(units(&stock).await, [3, 0, 2]);
    won(stock.reserve("bo", 3).await);
}

#[tokio::test]
async fn a_killed_workers_reservations_go_to_another() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(3).await.unwrap();
    let mut doomed = tests::Worker::start(WORKER, &["stock-stuck-worker", &redis.url()]).await;
    doomed.go().await;
    for _ in 0..3 {
        let reservation = won(stock.reserve("ann", 1).await);
        assert_eq!(doomed.line().await.unwrap(), reservation.id());
    }
    doomed.signal("KILL");
    let worker = Running::confirming(&stock);
    drained(&stock).await;
    assert_eq!(units(&stock).await, [0, 0, 3]);
    worker.stop().await;
}

#[tokio::test]
async fn a_slow_handler_keeps_its_reservation() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(1).await.unwrap();
    let reservation = won(stock.reserve("ann", 1).await);
    let (slow, gate, _) = gated(stock.worker().concurrency(1), Ok(Decision::Confirm));
    gate.reached_by(1).await;
    let rival = phone(&redis).worker().retry_after(RETRY * 4);
    let rival = Running::start(rival, async |_| Ok(Decision::Reject("stolen".into())));
    tokio::time::sleep(RETRY * 7).await;
    gate.open();
    assert_eq!(ended(&stock, &reservation).await, Status::Confirmed);
    tokio::join!(slow.stop(), rival.stop());
}

#[tokio::test]
async fn a_rejection_from_a_superseded_attempt_returns_nothing() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let stock = phone(&redis);
    stock.load(1).await.unwrap();
    let reservation = won(stock.reserve("ann", 1).await);
    let cut_off = Stock::new(&cache_through(&proxy), "phone").worker();
    let (first, rejection, _) = gated(cut_off, Ok(Decision::Reject("too late".into())));
    rejection.reached_by(1).await;
    proxy.set_silent(true);
    let (second, commit, _) = gated(stock.worker(), Ok(Decision::Confirm));
    commit.reached_by(1).await;

    proxy.set_silent(false);
    rejection.open();
    first.stop().await;
    assert!(!proxy.requests_with("too late").is_empty());
    assert_eq!(units(&stock).await, [0, 1, 0]);
    commit.open();
    assert_eq!(ended(&stock, &reservation).await, Status::Confirmed);
    second.stop().await;
}

#[tokio::test]
async fn one_that_keeps_failing_is_set_aside_reported_and_still_held() {
    let (redis, logs) = (Redis::start(), Logs::capture());
    let stock = phone(&redis);
    stock.load(2).await.unwrap();
    let reservation = won(stock.reserve("ann", 1).await);
    let runs = Runs::default();
    let counted = runs.clone();
    let worker = stock.worker().retry_after(RETRY).max_attempts(3);
    let worker = Running::start(worker.timeout(Duration::from_millis(50)), move |_| {
        let run = counted.record();
        async move {
            match run {
                1 => bail!("the database is away"),
                2 => panic!("a bug in the handler"),
                3 => pending().await,
                _ => Ok(Decision::Confirm),
            }
        }
    });
    let reported = async || logs.with(reservation.id()).len() == 4;
    eventually("it is reported", reported).await;
    let causes = ["database is away", "panicked", "took longer", "set aside"];
    for (line, cause) in logs.with(reservation.id()).iter().zip(causes) {
        assert!(line.contains(cause), "{line}");
    }
    assert_eq!(
        stock.list_set_aside().await.unwrap()[..],
        [reservation.clone()][..]
    );
    let counts = stock.counts().await.unwrap().unwrap();
    assert_eq!((counts.held, counts.queued, counts.set_aside), (1, 0, 1));
    assert_eq!(runs.count(), 3);

    let status = stock.requeue(reservation.id()).await.unwrap();
    assert_eq!(status, Status::Queued);
    assert_eq!(ended(&stock, &reservation).await, Status::Confirmed);
    assert_eq!(stock.list_set_aside().await.unwrap(), []);
    worker.stop().await;
}

#[tokio::test]
async fn one_set_aside_outlasts_its_hold_until_it_is_released() {
    let redis = Redis::start();
    let stock = phone(&redis).hold_for(Duration::from_secs(2));
    stock.load(1).await.unwrap();
    let worker = stock.worker().retry_after(RETRY).max_attempts(1);
    let worker = Running::start(worker, async |_| bail!("no"));
    let reservation = won(stock.reserve("ann", 1).await);
    drained(&stock).await;
    super::overdue(&redis, &reservation).await;
    assert_eq!(units(&stock).await, [0, 1, 0]);
    _ = stock.release(reservation.id()).await.unwrap();
    assert_eq!(units(&stock).await, [1, 0, 0]);
    assert_eq!(stock.list_set_aside().await.unwrap(), []);
    worker.stop().await;
}

#[tokio::test]
async fn shutdown_finishes_what_is_in_hand_and_takes_no_more() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(5).await.unwrap();
    for _ in 0..5 {
        won(stock.reserve("ann", 1).await);
    }
    let (worker, gate, runs) = gated(stock.worker().concurrency(2), Ok(Decision::Confirm));
    gate.reached_by(2).await;
    drop(worker.stop);
    let turns = redis.calls("xclaim");
    let goes_on = async || redis.calls("xclaim") > turns + 1;
    eventually("it has kept its claims while draining", goes_on).await;
    gate.open();
    worker.task.await.unwrap().unwrap();
    assert_eq!((runs.count(), units(&stock).await), (2, [0, 3, 2]));
}

#[tokio::test]
async fn an_idle_worker_waits_in_a_blocking_read() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(1).await.unwrap();
    let worker = Running::confirming(&stock);
    let blocked = async || redis.info("blocked_clients").unwrap() == "1";
    eventually("the worker blocks", blocked).await;
    let reservation = won(stock.reserve("ann", 1).await);
    assert_eq!(ended(&stock, &reservation).await, Status::Confirmed);
    worker.stop().await;
}

#[tokio::test]
async fn a_lost_hand_over_is_repeated_without_waiting_for_a_retry() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let stock = phone(&redis);
    stock.load(1).await.unwrap();
    let reservation = won(stock.reserve("ann", 1).await);
    proxy.lose_reply_to("}:queue");
    let worker = Stock::new(&cache_through(&proxy), "phone").worker();
    let worker = worker.retry_after(HOUR);
    let worker = Running::start(worker, async |_| Ok(Decision::Confirm));
    assert_eq!(ended(&stock, &reservation).await, Status::Confirmed);
    assert!(proxy.rules_are_spent());
    worker.stop().await;
}
