//! Workers tell a failing database from a bad reservation.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::ensure;
use cache_runtime::stock::{Decision, Status, Stock, Worker};
use tests::{Logs, Proxy, Redis, Runs, eventually};

use super::{RETRY, Running, SALE, drained, ended, gated, phone, reserve_many, units, won};
use crate::support::cache_through;

/// Takes so many more orders, and never one from the buyer `bad`. Away at first.
#[derive(Clone, Default)]
struct Database {
    orders_left: Arc<AtomicUsize>,
    failures: Runs,
}

impl Database {
    fn working() -> Self {
        let database = Self::default();
        database.come_back();
        database
    }

    fn come_back(&self) {
        self.take_only(usize::MAX);
    }

    fn take_only(&self, orders: usize) {
        self.orders_left.store(orders, SeqCst);
    }

    fn serve(&self, worker: Worker) -> Running {
        let database = self.clone();
        Running::start(worker.retry_after(RETRY), move |reservation| {
            let spend = |left: usize| left.checked_sub(1);
            let is_written = reservation.buyer() != "bad"
                && database
                    .orders_left
                    .try_update(SeqCst, SeqCst, spend)
                    .is_ok();
            if !is_written {
                database.failures.record();
            }
            async move {
                ensure!(is_written, "no order");
                Ok(Decision::Confirm)
            }
        })
    }

    async fn fails_again(&self, times: usize) {
        let enough = self.failures.count() + times;
        eventually("attempts fail", async || self.failures.count() >= enough).await;
    }
}

async fn set_aside(stock: &Stock) -> u64 {
    stock.counts().await.unwrap().unwrap().set_aside
}

#[tokio::test]
async fn every_order_is_written_after_an_outage_with_a_few_log_lines() {
    let (redis, logs) = (Redis::start(), Logs::capture());
    let stock = Stock::new(&redis.cache(), "outlasting");
    stock.load(200).await.unwrap();
    reserve_many(&stock, "ann", 200).await;
    let database = Database::default();
    let worker = database.serve(stock.worker().max_attempts(1));
    // Without a back-off, the whole queue would fail before the first retry.
    eventually("a retry is due", async || redis.calls("xadd") > 200).await;
    assert!(database.failures.count() < 100);

    database.come_back();
    drained(&stock).await;
    worker.stop().await;
    assert_eq!(units(&stock).await, [0, 0, 200]);
    let mut lines = logs.with("\"outlasting\"");
    lines.retain(|line| line.contains("attempt"));
    assert_eq!(lines.len(), 3, "{lines:?}");
    for (line, text) in lines.iter().zip(["no order", "backs off", "full speed"]) {
        assert!(line.contains(text), "{line}");
    }
}

#[tokio::test]
async fn an_outage_spends_no_attempts_however_often_each_reservation_is_tried() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(6).await.unwrap();
    reserve_many(&stock, "ann", 6).await;
    let database = Database::default();
    let workers = [(); 2].map(|()| database.serve(stock.worker().concurrency(3).max_attempts(2)));
    database.fails_again(6 * 4).await;
    database.come_back();
    drained(&stock).await;
    assert_eq!(units(&stock).await, [0, 0, 6]);
    for worker in workers {
        worker.stop().await;
    }
}

#[tokio::test]
async fn handlers_that_time_out_together_spend_no_attempts() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(3).await.unwrap();
    reserve_many(&stock, "ann", 3).await;
    let runs = Runs::default();
    let worker = stock.worker().retry_after(RETRY).max_attempts(1);
    let worker = Running::start(worker.timeout(Duration::from_millis(50)), move |_| {
        let run = runs.record();
        async move {
            if run <= 6 {
                pending::<()>().await;
            }
            Ok(Decision::Confirm)
        }
    });
    drained(&stock).await;
    assert_eq!(units(&stock).await, [0, 0, 3]);
    worker.stop().await;
}

#[tokio::test]
async fn a_database_that_returns_for_one_order_sets_nothing_aside() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(4).await.unwrap();
    reserve_many(&stock, "ann", 4).await;
    let database = Database::default();
    let worker = database.serve(stock.worker().max_attempts(2));
    database.fails_again(5).await;
    database.take_only(1);
    eventually("one is written", async || units(&stock).await[2] == 1).await;
    database.fails_again(3 * 3).await;
    database.come_back();
    drained(&stock).await;
    assert_eq!(units(&stock).await, [0, 0, 4]);
    worker.stop().await;
}

#[tokio::test]
async fn a_worker_that_stops_in_an_outage_leaves_the_attempts_unspent() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(2).await.unwrap();
    reserve_many(&stock, "ann", 2).await;
    let (failing, gate, _) = gated(stock.worker(), Err("no database"));
    gate.reached_by(2).await;
    gate.open();
    failing.stop().await;
    let worker = Database::working().serve(stock.worker().max_attempts(1));
    drained(&stock).await;
    assert_eq!(units(&stock).await, [0, 0, 2]);
    worker.stop().await;
}

#[tokio::test]
async fn one_that_fails_among_successes_is_set_aside_after_its_attempts() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(41).await.unwrap();
    reserve_many(&stock, "ann", 20).await;
    let bad = won(stock.reserve("bad", 1).await);
    reserve_many(&stock, "ann", 20).await;
    let database = Database::working();
    let worker = database.serve(stock.worker().max_attempts(3));
    drained(&stock).await;
    worker.stop().await;
    assert_eq!(stock.list_set_aside().await.unwrap(), [bad]);
    assert_eq!(database.failures.count(), 3);
    assert_eq!(units(&stock).await, [0, 1, 40]);
}

#[tokio::test]
async fn bad_reservations_in_a_row_let_good_ones_through_and_are_set_aside() {
    for (concurrency, bad) in [(1, 4), (8, 20)] {
        let redis = Redis::start();
        let stock = phone(&redis);
        stock.load(bad + 10).await.unwrap();
        reserve_many(&stock, "bad", bad).await;
        reserve_many(&stock, "ann", 10).await;
        let worker = stock.worker().concurrency(concurrency).max_attempts(2);
        let worker = Database::working().serve(worker);
        drained(&stock).await;
        worker.stop().await;
        assert_eq!(units(&stock).await, [0, bad, 10]);
        assert_eq!(set_aside(&stock).await, bad);
    }
}

#[tokio::test]
async fn bad_reservations_alone_stay_queued_until_later_orders_show_them_to_be_bad() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(4).await.unwrap();
    reserve_many(&stock, "bad", 2).await;
    let database = Database::working();
    let worker = database.serve(stock.worker().max_attempts(2));
    for _ in 0..2 {
        database.fails_again(2 * 3).await;
        assert_eq!(set_aside(&stock).await, 0);
        let good = won(stock.reserve("ann", 1).await);
        assert_eq!(ended(&stock, &good).await, Status::Confirmed);
    }
    drained(&stock).await;
    assert_eq!(set_aside(&stock).await, 2);
    worker.stop().await;
}

/// Giving an attempt back brings the count down to the number of the stalled attempt.
#[tokio::test]
async fn a_rejection_from_before_an_outage_returns_nothing() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let stock = phone(&redis);
    stock.load(3).await.unwrap();
    let reservation = won(stock.reserve("ann", 1).await);
    let cut_off = Stock::new(&cache_through(&proxy), "phone").worker();
    let reject = Ok(Decision::Reject("too late".into()));
    let (stalled, rejection, _) = gated(cut_off.concurrency(1), reject);
    rejection.reached_by(1).await;
    proxy.set_silent(true);
    drop(stalled.stop);

    // A worker takes it over, and fails. Then one with no room for it gives that attempt back.
    reserve_many(&stock, "bo", 1).await;
    let field = format!("r:{}", reservation.id());
    let has_attempts = |count: u8| {
        let record: String = redis.query(&["HGET", SALE, &field]);
        record.starts_with(&format!("pinned 0 1 0 {count} "))
    };
    let (failing, failure, _) = gated(stock.worker(), Err("no database"));
    failure.reached_by(2).await;
    assert!(has_attempts(2));
    failure.open();
    failing.stop().await;
    reserve_many(&stock, "cy", 1).await;
    let is_due = async || {
        let idle = ["XPENDING", "stock:{phone}:queue", "workers", "IDLE", "500"];
        let due: Vec<redis::Value> = redis.query(&[&idle[..], &["-", "+", "9"]].concat());
        due.len() == 2
    };
    eventually("both are due", is_due).await;
    let (busy, commit, _) = gated(stock.worker().concurrency(1), Ok(Decision::Confirm));
    commit.reached_by(1).await;
    assert!(has_attempts(1));

    proxy.set_silent(false);
    rejection.open();
    stalled.task.await.unwrap().unwrap();
    assert!(!proxy.requests_with("too late").is_empty());
    commit.open();
    assert_eq!(ended(&stock, &reservation).await, Status::Confirmed);
    busy.stop().await;
}

#[tokio::test]
async fn a_full_server_gives_attempts_back() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(2).await.unwrap();
    reserve_many(&stock, "ann", 2).await;
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    let database = Database::default();
    let worker = database.serve(stock.worker().max_attempts(1));
    database.fails_again(4).await;
    database.come_back();
    drained(&stock).await;
    assert_eq!(units(&stock).await, [0, 0, 2]);
    worker.stop().await;
}
