//! Outcomes, limits and a sale's life.

use std::time::Duration;

use cache_runtime::{
    Cache, Error, ErrorKind,
    stock::{Failure, Reserve, Sale, Status, Stock},
};
use futures_util::future::join_all;
use tests::{Proxy, Redis};

use super::{phone, units, won};
use crate::support::cache_through;

#[tokio::test]
async fn each_refusal_says_why_and_takes_nothing() {
    let redis = Redis::start();
    let stock = phone(&redis).per_buyer(3);
    assert_eq!(stock.reserve("ann", 1).await.unwrap(), Reserve::NotOnSale);
    assert_eq!(stock.remaining().await.unwrap(), 0);
    assert!(stock.counts().await.unwrap().is_none() && redis.keys().is_empty());

    stock.load(4).await.unwrap();
    let first = won(stock.reserve("ann", 2).await);
    assert_eq!((first.buyer(), first.quantity()), ("ann", 2));
    let refusal = stock.reserve("ann", 2).await.unwrap();
    assert_eq!(refusal, Reserve::LimitReached { allowed: 1 });
    let refusal = stock.reserve("bo", 3).await.unwrap();
    assert_eq!(refusal, Reserve::FewerLeft { remaining: 2 });
    won(stock.reserve("bo", 2).await);

    let limit_comes_first = stock.reserve("ann", 2).await.unwrap();
    assert_eq!(limit_comes_first, Reserve::LimitReached { allowed: 1 });
    assert_eq!(stock.reserve("cy", 1).await.unwrap(), Reserve::SoldOut);
    assert_eq!(units(&stock).await, [0, 4, 0]);
}

#[tokio::test]
async fn of_many_loads_one_counts_and_its_limit_binds_every_handle() {
    let redis = Redis::start();
    let load = async |_| phone(&redis).per_buyer(1).load(20).await.unwrap();
    let loaded = join_all((0..8).map(load)).await;
    assert_eq!(loaded.iter().filter(|loaded| **loaded).count(), 1);

    let other = phone(&redis);
    won(other.reserve("ann", 1).await);
    assert!(!other.load(99).await.unwrap());
    let refusal = other.reserve("ann", 1).await.unwrap();
    assert_eq!(refusal, Reserve::LimitReached { allowed: 0 });
    assert_eq!(units(&other).await, [19, 1, 0]);
}

#[tokio::test]
async fn a_winner_who_asks_again_gets_the_same_reservation() {
    let redis = Redis::start();
    let stock = phone(&redis).per_buyer(1);
    stock.load(1).await.unwrap();
    let first = won(stock.reserve_once("ann", 1, "cart-1").await);
    let other_buyer = stock.reserve_once("bo", 1, "cart-1").await;
    assert_eq!(other_buyer.unwrap(), Reserve::SoldOut);
    assert_eq!(won(stock.reserve_once("ann", 1, "cart-1").await), first);
    let error = stock.reserve_once("ann", 2, "cart-1").await.unwrap_err();
    assert!(error.to_string().contains("quantity of 1"), "{error}");

    stock.replace(5).await.unwrap();
    assert_eq!(won(stock.reserve_once("ann", 1, "cart-1").await), first);
    won(stock.reserve_once("bo", 1, "cart-1").await);
    _ = stock.release(first.id()).await.unwrap();
    let again = stock.reserve_once("ann", 1, "cart-1").await.unwrap();
    assert_eq!(again, Reserve::Failed(Failure::Released));
    assert_eq!(units(&stock).await, [4, 1, 0]);
}

#[tokio::test]
async fn a_restock_under_one_request_id_adds_once() {
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(0).await.unwrap();
    for _ in 0..2 {
        stock.restock_once(5, "delivery-1").await.unwrap();
    }
    let error = stock.restock_once(6, "delivery-1").await.unwrap_err();
    assert!(error.to_string().contains("quantity of 5"), "{error}");
    assert_eq!(units(&stock).await, [5, 0, 0]);
}

#[tokio::test]
async fn a_closed_sale_stays_closed_until_it_is_replaced_or_removed() {
    let redis = Redis::start();
    let stock = phone(&redis).per_buyer(1);
    stock.load(5).await.unwrap();
    let reservation = won(stock.reserve("ann", 1).await);
    let error = stock.remove().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SaleState);

    stock.close().await.unwrap();
    assert!(!stock.load(5).await.unwrap());
    assert_eq!(stock.reserve("bo", 1).await.unwrap(), Reserve::NotOnSale);
    let error = stock.restock(1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::SaleState);
    let status = stock.confirm(reservation.id()).await.unwrap();
    assert_eq!(
        (status, units(&stock).await),
        (Status::Confirmed, [4, 0, 1])
    );

    stock.remove().await.unwrap();
    let [marker] = &redis.keys()[..] else {
        panic!("{:?}", redis.keys())
    };
    assert!(marker.contains(":resent:") && redis.query::<i64>(&["PTTL", marker]) > 0);
}

#[tokio::test]
async fn a_replaced_sales_reservations_end_without_touching_the_new_one() {
    let redis = Redis::start();
    let stock = phone(&redis).per_buyer(1);
    stock.load(2).await.unwrap();
    let ann = won(stock.reserve("ann", 1).await);
    let bo = won(stock.reserve("bo", 1).await);
    stock.replace(10).await.unwrap();
    assert_eq!(won(stock.reserve("ann", 1).await).generation(), 1);
    assert_eq!(stock.counts().await.unwrap().unwrap().queued, 3);

    let released = stock.release(ann.id()).await.unwrap();
    assert_eq!(released, Status::Failed(Failure::Released));
    assert_eq!(stock.confirm(bo.id()).await.unwrap(), Status::Confirmed);
    assert_eq!(units(&stock).await, [9, 1, 0]);
    let refusal = stock.reserve("ann", 1).await.unwrap();
    assert_eq!(refusal, Reserve::LimitReached { allowed: 0 });
}

#[tokio::test]
async fn any_text_is_a_name_a_buyer_or_a_request_id() {
    let redis = Redis::start();
    let cache = redis.cache();
    let long = "é".repeat(128);
    let texts = [
        "a", "a ", " ", "a:b", "a%3Ab", "}{*", "1 2\r\n", "a\0b", "%s'", &long,
    ];
    for name in texts {
        let stock = Stock::new(&cache, name).per_buyer(1);
        assert!(stock.load(100).await.unwrap(), "{name:?}");
        for buyer in texts {
            let first = won(stock.reserve_once(buyer, 1, name).await);
            _ = stock.release(first.id()).await.unwrap();
            won(stock.reserve(buyer, 1).await);
        }
        assert_eq!(units(&stock).await, [90, 10, 0]);
    }
}

#[tokio::test]
async fn bad_input_is_named_and_changes_nothing() {
    #[track_caller]
    fn refused<T: std::fmt::Debug>(result: Result<T, Error>, cause: &str) {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(cause), "{error}");
    }
    const MOST: u64 = 1_000_000_000_000;
    let redis = Redis::start();
    let stock = phone(&redis);
    stock.load(MOST).await.unwrap();
    let long = "x".repeat(257);

    refused(
        Stock::new(&redis.cache(), "").load(1).await,
        "name is empty",
    );
    refused(stock.reserve("", 1).await, "buyer is empty");
    refused(stock.reserve(&long, 1).await, "257 bytes");
    refused(stock.reserve("ann", 0).await, "quantity is 0");
    refused(stock.reserve("ann", u64::MAX).await, "quantity");
    refused(stock.reserve_once("ann", 1, "").await, "request id");
    refused(stock.status("").await, "reservation id");
    refused(stock.restock(0).await, "quantity is 0");
    refused(stock.restock(1).await, "above its limit");
    refused(stock.replace(MOST + 1).await, "quantity");
    refused(stock.open(&Sale::new(u64::MAX, 1)).await, "generation");
    refused(stock.open(&Sale::new(1, 1).bought("", 1)).await, "buyer");
    refused(stock.clone().per_buyer(0).replace(1).await, "per_buyer");
    let no_time = stock.clone().hold_for(Duration::ZERO);
    refused(no_time.replace(1).await, "hold_for");
    let idle = stock.worker().concurrency(0);
    let handler = async |_| Err("unreachable");
    refused(idle.run(handler, async {}).await, "concurrency");
    let disabled = Stock::new(&Cache::disabled(), "phone").remaining().await;
    assert_eq!(disabled.unwrap_err().kind(), ErrorKind::Disabled);

    assert_eq!(stock.status("generation").await.unwrap(), Status::Unknown);
    won(stock.reserve("ann", MOST - 1).await);
    assert_eq!(units(&stock).await, [1, MOST - 1, 0]);
}

#[tokio::test]
async fn a_reservation_takes_one_round_trip() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let stock = Stock::new(&cache_through(&proxy), "phone").per_buyer(1);
    stock.load(5).await.unwrap();
    won(stock.reserve("loads-the-script", 1).await);
    let before = proxy.requests_with("}:queue").len();
    won(stock.reserve("ann", 1).await);
    assert_eq!(proxy.requests_with("}:queue").len(), before + 1);
}

#[tokio::test]
async fn handles_and_futures_cross_threads() {
    fn shared<T: Clone + Send + Sync + 'static>(handle: &T) -> T {
        handle.clone()
    }
    let redis = Redis::start();
    let stock = shared(&phone(&redis));
    let task = tokio::spawn(async move {
        let sale = async { Ok::<_, Error>(Sale::new(1, 1)) };
        stock.rebuild(sale).await?;
        stock.restock(1).await?;
        let reservation = won(stock.reserve("ann", 1).await);
        _ = stock.release(reservation.id()).await?;
        stock.remaining().await
    });
    assert_eq!(task.await.unwrap().unwrap(), 2);
}
