//! Crowds of buyers, in one process or in four.

use std::collections::HashSet;

use cache_runtime::stock::{Reserve, Stock};
use tests::{Redis, Worker};

use super::{Running, drained, phone, units};
use crate::support::{WORKER, at_once};

/// Who bought.
async fn crowd(redis: &Redis, method: &str, buyers: [&str; 4], clicks: &str) -> Vec<String> {
    let url = redis.url();
    let args = buyers.map(|buyer| ["stock-buyers", &url, method, buyer, clicks]);
    let each = args.each_ref().map(|args| &args[..]);
    Worker::run_together(WORKER, &each).await
}

/// The units that 2,000 buyers get from a stock, and the units left. A right sale gives `(stock, 0)`.
async fn sell(method: &str, stock: i64) -> (i64, i64) {
    let redis = Redis::start();
    let phone = phone(&redis).per_buyer(1);
    phone.load(stock.cast_unsigned()).await.unwrap();
    redis.run(&["SET", "left", &stock.to_string()]);
    let winners = crowd(&redis, method, ["a#", "b#", "c#", "d#"], "500").await;
    assert_eq!(winners.iter().collect::<HashSet<_>>().len(), winners.len());
    let left = match method {
        "stock" => phone.remaining().await.unwrap().cast_signed(),
        _ => redis.query(&["GET", "left"]),
    };
    (winners.len().try_into().unwrap(), left)
}

#[tokio::test]
async fn two_thousand_buyers_get_exactly_the_stock() {
    assert_eq!(sell("stock", 20).await, (20, 0));
    assert_eq!(sell("stock", 500).await, (500, 0));
}

#[tokio::test]
async fn the_same_check_catches_read_then_decr_overselling() {
    let (bought, left) = sell("read-then-decr", 20).await;
    println!("read, then DECR: {bought} bought of 20");
    assert!(bought > 20 && left < 0, "{bought} bought, {left} left");
}

#[tokio::test]
async fn the_same_check_catches_watch_and_multi_stranding_stock() {
    let (bought, left) = sell("watch-multi", 500).await;
    println!("WATCH and MULTI: {bought} bought of 500");
    assert!(bought < 500 && left > 0, "{bought} bought, {left} left");
}

#[tokio::test]
async fn one_buyer_clicking_two_hundred_times_buys_one() {
    let redis = Redis::start();
    let stock = phone(&redis).per_buyer(1);
    stock.load(20).await.unwrap();
    assert_eq!(crowd(&redis, "stock", ["ann"; 4], "50").await, ["ann"]);
    assert_eq!(units(&stock).await, [19, 1, 0]);
}

#[tokio::test]
async fn two_workers_confirm_all_that_a_crowd_reserves() {
    let redis = Redis::start();
    let stock = phone(&redis);
    let workers = [(); 2].map(|()| Running::confirming(&phone(&redis)));
    stock.load(500).await.unwrap();
    let winners = crowd(&redis, "stock", ["a#", "b#", "c#", "d#"], "500").await;
    drained(&stock).await;
    assert_eq!((winners.len(), units(&stock).await), (500, [0, 0, 500]));
    for worker in workers {
        worker.stop().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_buys_exactly_the_stock_from_a_server_that_lost_its_scripts() {
    let redis = Redis::start();
    let stock = Stock::new(&redis.cache(), "phone");
    stock.load(2000).await.unwrap();
    // The connection now takes the script for known.
    stock.reserve("first", 1).await.unwrap();
    redis.run(&["SCRIPT", "FLUSH"]);
    let answers = at_once(5000, |buyer| {
        let stock = stock.clone();
        async move { stock.reserve(buyer.to_string(), 1).await.unwrap() }
    });
    let answers = answers.await;
    let count = |test: fn(&&Reserve) -> bool| answers.iter().filter(test).count();
    assert_eq!(count(|answer| matches!(answer, Reserve::Reserved(_))), 1999);
    assert_eq!(count(|answer| matches!(answer, Reserve::SoldOut)), 3001);
    assert_eq!(stock.remaining().await.unwrap(), 0);
    assert!(redis.info("errorstat_NOSCRIPT").is_some());
}
