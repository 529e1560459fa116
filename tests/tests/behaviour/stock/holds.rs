//! Units that come back.

use std::time::Duration;

use cache_runtime::stock::{Decision, Failure, Reserve, Status};
use futures_util::future::join_all;
use tests::{Gate, Redis, Runs};

use super::{Running, SALE, drained, ended, overdue, phone, units, won};
use crate::support::HOUR;

const BRIEF: Duration = Duration::from_millis(30);
const LAPSED: Status = Status::Failed(Failure::Lapsed);

#[tokio::test]
async fn a_lapsed_hold_is_resold_and_cant_be_confirmed() {
    let redis = Redis::start();
    let stock = phone(&redis).per_buyer(1).hold_for(BRIEF);
    stock.load(1).await.unwrap();
    let first = won(stock.reserve("ann", 1).await);
    overdue(&redis, &first).await;
    let second = won(stock.reserve("ann", 1).await);
    assert_eq!(stock.confirm(first.id()).await.unwrap(), LAPSED);

    overdue(&redis, &second).await;
    assert_eq!(stock.confirm(second.id()).await.unwrap(), LAPSED);
    assert_eq!(stock.release(second.id()).await.unwrap(), LAPSED);
    assert_eq!(units(&stock).await, [1, 0, 0]);
}

#[tokio::test]
async fn a_repeated_request_isnt_told_that_its_lapsed_hold_stands() {
    let redis = Redis::start();
    let stock = phone(&redis).hold_for(BRIEF);
    stock.load(5).await.unwrap();
    overdue(&redis, &won(stock.reserve_once("ann", 1, "cart").await)).await;
    let again = stock.reserve_once("ann", 1, "cart").await.unwrap();
    assert_eq!(again, Reserve::Failed(Failure::Lapsed));
}

#[tokio::test]
async fn more_overdue_holds_than_one_script_returns_all_come_back() {
    let redis = Redis::start();
    let stock = phone(&redis).hold_for(Duration::from_millis(300));
    stock.load(700).await.unwrap();
    let held = join_all((0..700).map(async |_| won(stock.reserve("ann", 1).await))).await;
    let last = held.iter().max_by_key(|held| held.lapses_at()).unwrap();
    overdue(&redis, last).await;
    assert_eq!(stock.confirm(last.id()).await.unwrap(), LAPSED);
    won(stock.reserve("bo", 700).await);
}

#[tokio::test]
async fn a_reservation_ends_once() {
    let redis = Redis::start();
    let stock = phone(&redis).hold_for(HOUR);
    stock.load(10).await.unwrap();
    let kept = won(stock.reserve("ann", 2).await);
    let dropped = won(stock.reserve("bo", 3).await);
    let released = Status::Failed(Failure::Released);
    for _ in 0..2 {
        assert_eq!(stock.confirm(kept.id()).await.unwrap(), Status::Confirmed);
        assert_eq!(stock.release(kept.id()).await.unwrap(), Status::Confirmed);
        assert_eq!(stock.release(dropped.id()).await.unwrap(), released);
        assert_eq!(stock.confirm(dropped.id()).await.unwrap(), released);
        assert_eq!(units(&stock).await, [8, 0, 2]);
    }
}

#[tokio::test]
async fn a_reservation_with_a_worker_neither_lapses_nor_is_released() {
    let redis = Redis::start();
    let stock = phone(&redis).hold_for(Duration::from_secs(2));
    stock.load(1).await.unwrap();
    let gate = Gate::default();
    let commit = gate.clone();
    let worker = Running::start(stock.worker(), move |_| {
        let commit = commit.clone();
        async move {
            commit.pass().await;
            Ok(Decision::Confirm)
        }
    });
    let reservation = won(stock.reserve("ann", 1).await);
    gate.reached_by(1).await;
    overdue(&redis, &reservation).await;

    let status = stock.release(reservation.id()).await.unwrap();
    assert_eq!(status, Status::Queued);
    assert_eq!(stock.reserve("bo", 1).await.unwrap(), Reserve::SoldOut);
    gate.open();
    assert_eq!(ended(&stock, &reservation).await, Status::Confirmed);
    worker.stop().await;
}

#[tokio::test]
async fn a_worker_never_gets_a_lapsed_reservation() {
    let redis = Redis::start();
    let stock = phone(&redis).hold_for(BRIEF);
    stock.load(1).await.unwrap();
    overdue(&redis, &won(stock.reserve("ann", 1).await)).await;
    let runs = Runs::default();
    let counted = runs.clone();
    let worker = Running::start(stock.worker(), move |_| {
        counted.record();
        async { Ok(Decision::Confirm) }
    });
    let length = || redis.query::<u64>(&["XLEN", "stock:{phone}:queue"]);
    tests::eventually("the worker has looked", async || length() == 0).await;
    worker.stop().await;
    assert_eq!((runs.count(), units(&stock).await), (0, [1, 0, 0]));
}

#[tokio::test]
async fn what_has_ended_is_deleted_when_its_time_is_up() {
    const FORGET: &str = "stock:{phone}:forget";
    let redis = Redis::start();
    let stock = phone(&redis).per_buyer(1).remember_for(HOUR);
    stock.load(1).await.unwrap();
    for _ in 0..50 {
        let reservation = won(stock.reserve("ann", 1).await);
        _ = stock.release(reservation.id()).await.unwrap();
    }
    let last = won(stock.reserve("ann", 1).await);
    let worker = Running::confirming(&stock);
    drained(&stock).await;
    worker.stop().await;
    assert_eq!(stock.status(last.id()).await.unwrap(), Status::Confirmed);

    for field in redis.query::<Vec<String>>(&["ZRANGE", FORGET, "0", "-1"]) {
        redis.run(&["ZINCRBY", FORGET, "-3600000", &field]);
    }
    assert_eq!(stock.status(last.id()).await.unwrap(), Status::Unknown);
    let fields: Vec<String> = redis.query(&["HKEYS", SALE]);
    assert!(
        fields.iter().all(|field| !field.contains(':')),
        "{fields:?}"
    );
    assert!(!redis.keys().contains(&FORGET.to_owned()));
    assert_eq!(units(&stock).await, [0, 0, 1]);
}
