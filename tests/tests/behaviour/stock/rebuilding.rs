//! Going on from the database.

use std::{
    collections::BTreeMap,
    future::pending,
    sync::{Arc, Mutex},
    time::Duration,
};

use cache_runtime::{
    Error, ErrorKind,
    stock::{Decision, Reservation, Reserve, Sale, Stock},
};
use futures_util::future::join_all;
use tests::{Gate, Redis, Runs};

use super::{Running, drained, phone, units, won};

/// Each method is a transaction. It has no constraint on buyers or stock, which would hide a mistake.
#[derive(Default)]
struct Database {
    generation: u64,
    /// Buyers, by reservation.
    orders: BTreeMap<String, String>,
}

impl Database {
    fn next_sale(&mut self) -> Sale {
        self.generation += 1;
        let sale = Sale::new(self.generation, 20 - self.orders.len() as u64);
        let buyers = self.orders.values();
        buyers.fold(sale, |sale, buyer| sale.bought(buyer, 1))
    }

    fn write_order(&mut self, reservation: &Reservation) -> Decision {
        let (id, buyer) = (reservation.id(), reservation.buyer());
        if !self.orders.contains_key(id) && reservation.generation() != self.generation {
            return Decision::Reject("the sale was restarted".into());
        }
        self.orders.insert(id.into(), buyer.into());
        Decision::Confirm
    }
}

async fn given(sale: Sale) -> Result<Sale, Error> {
    std::future::ready(Ok(sale)).await
}

#[tokio::test]
async fn orders_in_flight_when_redis_is_emptied_neither_oversell_nor_repeat() {
    let redis = Redis::start();
    let database = Arc::<Mutex<Database>>::default();
    let instances = [(); 2].map(|()| phone(&redis).per_buyer(1));
    let buy = async |number: usize| {
        let stock = &instances[number % 2];
        let buyer = format!("buyer-{number}");
        if stock.reserve(&buyer, 1).await.unwrap() == Reserve::NotOnSale {
            let read = async { Ok::<_, Error>(database.lock().unwrap().next_sale()) };
            stock.rebuild(read).await.unwrap();
            stock.reserve(&buyer, 1).await.unwrap();
        }
    };
    // Five orders are written before the loss, three between it and the rebuild, and four try after.
    let (early, late) = (Gate::default(), Gate::default());
    let workers = instances.each_ref().map(|stock| {
        let shared = (Arc::clone(&database), early.clone(), late.clone());
        Running::start(stock.worker().concurrency(30), move |reservation| {
            let (database, early, late) = shared.clone();
            async move {
                match reservation.buyer()["buyer-".len()..].parse()? {
                    5..8 => early.pass().await,
                    8..12 => late.pass().await,
                    _ => {}
                }
                Ok(database.lock().unwrap().write_order(&reservation))
            }
        })
    });
    let orders = || database.lock().unwrap().orders.len();

    join_all((0..12).map(buy)).await;
    tokio::join!(early.reached_by(3), late.reached_by(4));
    tests::eventually("five are written", async || orders() == 5).await;
    redis.run(&["FLUSHALL"]);
    early.open();
    tests::eventually("eight are written", async || orders() == 8).await;
    join_all((0..12).map(buy)).await;
    join_all((12..200).map(buy)).await;
    late.open();
    drained(&instances[0]).await;
    join_all(workers.map(Running::stop)).await;

    assert_eq!(units(&instances[0]).await, [0, 0, 20]);
    let database = database.lock().unwrap();
    let buyers: std::collections::BTreeSet<_> = database.orders.values().collect();
    assert_eq!((database.orders.len(), buyers.len()), (20, 20));
    assert_eq!(database.generation, 2, "each loss is rebuilt once");
}

#[tokio::test]
async fn a_decision_about_a_lost_reservation_leaves_its_repeat_to_the_handler() {
    let redis = Redis::start();
    let stock = phone(&redis);
    let (gate, runs) = (Gate::default(), Runs::default());
    let shared = (gate.clone(), runs.clone());
    // One at a time, so the first decision reaches Redis before the repeat is taken.
    let worker = Running::start(stock.worker().concurrency(1), move |reservation| {
        let (gate, runs) = shared.clone();
        async move {
            runs.record();
            gate.pass().await;
            Ok(match reservation.generation() {
                1 => Decision::Confirm,
                _ => Decision::Reject("the order is from the earlier sale".into()),
            })
        }
    });
    stock.open(&Sale::new(1, 20)).await.unwrap();
    let lost = won(stock.reserve_once("ann", 3, "form-1").await);
    gate.reached_by(1).await;

    redis.run(&["FLUSHALL"]);
    stock.open(&Sale::new(2, 17)).await.unwrap();
    let repeat = won(stock.reserve_once("ann", 3, "form-1").await);
    assert_eq!(repeat.id(), lost.id());
    gate.open();

    drained(&stock).await;
    assert_eq!((units(&stock).await, runs.count()), ([17, 0, 0], 2));
    worker.stop().await;
}

#[tokio::test]
async fn only_a_later_generation_opens_and_it_brings_every_earlier_buyer() {
    let redis = Redis::start();
    let stock = phone(&redis).per_buyer(2);
    let earlier = (0..2500).map(|number| format!("buyer-{number}"));
    let sale = earlier.fold(Sale::new(7, 10), |sale, buyer| sale.bought(buyer, 1));
    assert!(stock.open(&sale.bought("buyer-999", 2)).await.unwrap());
    for stale in [6, 7] {
        assert!(!stock.open(&Sale::new(stale, 99)).await.unwrap());
    }
    assert_eq!(units(&stock).await, [10, 0, 2502]);
    for (buyer, allowed) in [("buyer-0", 1), ("buyer-2499", 1), ("buyer-999", 0)] {
        let refusal = stock.reserve(buyer, 2).await.unwrap();
        assert_eq!(refusal, Reserve::LimitReached { allowed });
    }
    assert_eq!(redis.query::<i64>(&["TTL", "stock:{phone}:buyers"]), -1);

    assert!(stock.open(&Sale::new(8, 3)).await.unwrap());
    assert_eq!(won(stock.reserve("buyer-999", 2).await).generation(), 8);
}

#[tokio::test]
async fn a_slow_rebuild_keeps_its_turn_and_others_wait_for_it() {
    let redis = Redis::start();
    let runs = Runs::default();
    let rebuild = async |_| {
        let stock = phone(&redis);
        let read = async {
            runs.record();
            tokio::time::sleep(Duration::from_secs(4)).await;
            given(Sale::new(1, 5)).await
        };
        let opened = stock.rebuild(read).await.unwrap();
        won(stock.reserve("ann", 1).await);
        usize::from(opened)
    };
    let opened: usize = join_all((0..3).map(rebuild)).await.iter().sum();
    assert_eq!((opened, runs.count()), (1, 1));
}

#[tokio::test]
async fn a_failed_or_abandoned_rebuild_passes_to_the_next_caller() {
    let redis = Redis::start();
    let stock = phone(&redis);
    let failed = stock.rebuild(async { anyhow::bail!("no database") }).await;
    assert_eq!(failed.unwrap_err().to_string(), "no database");

    let gate = Gate::opened();
    let abandoned = stock.rebuild::<Error>(async {
        gate.pass().await;
        pending().await
    });
    tokio::select! {
        _ = abandoned => unreachable!(),
        () = gate.reached_by(1) => {}
    }
    let hasty = redis.builder().max_wait(Duration::from_millis(1));
    let hasty = Stock::new(&hasty.build().unwrap(), "phone");
    let error = hasty.rebuild(given(Sale::new(1, 5))).await.unwrap_err();
    assert!(error.to_string().contains("still rebuilding"), "{error}");
    assert!(stock.rebuild(given(Sale::new(1, 5))).await.unwrap());
}

#[tokio::test]
async fn a_reading_from_before_a_second_loss_isnt_opened() {
    let redis = Redis::start();
    let stock = phone(&redis);
    let read = async {
        redis.run(&["FLUSHALL"]);
        given(Sale::new(1, 5)).await
    };
    let error = stock.rebuild(read).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_eq!(stock.counts().await.unwrap(), None);
}
