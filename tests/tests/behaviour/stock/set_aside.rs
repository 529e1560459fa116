//! Seeing and requeuing what workers gave up on.

use cache_runtime::{
    ErrorKind,
    stock::{Decision, Status, Stock},
};
use tests::{Redis, eventually};

use super::{
    RETRY, Running, drained, faults::with_lost_reply, gated, phone, reserve_many, units, won,
};

/// Has a worker die with the whole queue in hand, which spends each reservation's only attempt.
async fn set_all_aside(stock: &Stock) {
    let queued = stock.counts().await.unwrap().unwrap().queued;
    let worker = stock.worker().concurrency(1000).max_attempts(1);
    let (doomed, gate, _) = gated(worker.clone(), Ok(Decision::Confirm));
    gate.reached_by(queued.try_into().unwrap()).await;
    doomed.task.abort();
    let next = Running::start(worker.retry_after(RETRY), async |_| Ok(Decision::Confirm));
    drained(stock).await;
    next.stop().await;
}

async fn queued_and_set_aside(stock: &Stock) -> (u64, u64) {
    let counts = stock.counts().await.unwrap().unwrap();
    (counts.queued, counts.set_aside)
}

#[tokio::test]
async fn a_shop_sees_that_a_queued_reservation_is_set_aside() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(1).await.unwrap();
    let reservation = won(stock.reserve("ann", 1).await);
    let id = reservation.id();
    assert!(!stock.is_set_aside(id).await.unwrap());
    set_all_aside(&stock).await;
    assert!(stock.is_set_aside(id).await.unwrap());
    assert_eq!(stock.status(id).await.unwrap(), Status::Queued);

    _ = stock.release(id).await.unwrap();
    assert!(!stock.is_set_aside(id).await.unwrap());
    assert!(!stock.is_set_aside("unknown").await.unwrap());
    let error = stock.is_set_aside("").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn all_that_is_set_aside_is_requeued_even_on_a_full_server() {
    let redis = Redis::start();
    let stock = phone(&redis);
    assert_eq!(stock.requeue_all().await.unwrap(), 0);
    assert!(redis.keys().is_empty());
    stock.load(450).await.unwrap();
    reserve_many(&stock, "ann", 450).await;
    set_all_aside(&stock).await;
    assert_eq!(queued_and_set_aside(&stock).await, (0, 450));

    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(stock.requeue_all().await.unwrap(), 450);
    assert_eq!(stock.requeue_all().await.unwrap(), 0);
    assert_eq!(queued_and_set_aside(&stock).await, (450, 0));
    let worker = stock.worker().max_attempts(1);
    let worker = Running::start(worker, async |_| Ok(Decision::Confirm));
    eventually("all are sold", async || units(&stock).await == [0, 0, 450]).await;
    worker.stop().await;
}

#[tokio::test]
async fn a_resent_requeue_of_all_counts_once_and_leaves_aside_what_failed_again() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(250).await.unwrap();
    reserve_many(&stock, "ann", 250).await;
    set_all_aside(&stock).await;
    let requeue = async |stock: &Stock| stock.requeue_all().await.unwrap();
    // Loads the script, so that the lost reply is that of a batch.
    requeue(&Stock::new(&redis.cache(), "another")).await;
    let requeued = with_lost_reply(&redis, "}:aside", requeue, set_all_aside(&stock)).await;
    assert_eq!(requeued, 250);
    assert_eq!(queued_and_set_aside(&stock).await, (50, 200));
}
