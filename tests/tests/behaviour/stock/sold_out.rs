//! Answering from memory.

use std::time::{Duration, Instant};

use cache_runtime::stock::{Reserve, Stock};
use tests::{Proxy, Redis};
use tokio::time::sleep;

use super::{phone, won};
use crate::support::cache_through;

#[tokio::test]
async fn a_late_crowd_doesnt_reach_redis_even_through_fresh_handles() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let cache = cache_through(&proxy);
    Stock::new(&cache, "phone").load(0).await.unwrap();
    let began = Instant::now();
    for _ in 0..5000 {
        let answer = Stock::new(&cache, "phone").reserve("latecomer", 1).await;
        assert_eq!(answer.unwrap(), Reserve::SoldOut);
    }
    // Two for the first, which loads the script, and one recheck in each half second.
    let allowed = 2 + began.elapsed().as_millis() / 500;
    assert!(proxy.requests_with("latecomer").len() as u128 <= allowed);

    let other = Stock::new(&cache, "tablet");
    other.load(1).await.unwrap();
    won(other.reserve("latecomer", 1).await);
}

#[tokio::test]
async fn units_from_another_process_are_on_sale_a_second_later() {
    let redis = Redis::start();
    let (here, there) = (phone(&redis), phone(&redis));
    here.load(0).await.unwrap();
    assert_eq!(here.reserve("ann", 1).await.unwrap(), Reserve::SoldOut);
    there.restock(1).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let reservation = won(here.reserve("ann", 1).await);

    assert_eq!(here.reserve("bo", 1).await.unwrap(), Reserve::SoldOut);
    _ = there.release(reservation.id()).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    won(here.reserve("bo", 1).await);
}

#[tokio::test]
async fn a_slow_sold_out_reply_doesnt_outlive_a_restock() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let (here, there) = (Stock::new(&cache_through(&proxy), "phone"), phone(&redis));
    there.load(0).await.unwrap();
    assert_eq!(there.reserve("bo", 1).await.unwrap(), Reserve::SoldOut);
    here.remaining().await.unwrap();
    let reply = proxy.hold_reply_to("slow-buyer");
    let (slow, ()) = tokio::join!(here.reserve("slow-buyer", 1), async {
        reply.reached_by(1).await;
        there.restock(1).await.unwrap();
        sleep(Duration::from_secs(1)).await;
        reply.open();
    });
    assert_eq!(slow.unwrap(), Reserve::SoldOut);
    won(here.reserve("ann", 1).await);
}

#[tokio::test]
async fn this_processs_own_changes_show_at_once() {
    let redis = Redis::start();
    let cache = redis.cache();
    let (stock, admin) = (Stock::new(&cache, "phone"), Stock::new(&cache, "phone"));
    let refusal = async || stock.reserve("bo", 1).await.unwrap();
    admin.load(0).await.unwrap();
    assert_eq!(refusal().await, Reserve::SoldOut);
    admin.restock(1).await.unwrap();
    let reservation = won(stock.reserve("ann", 1).await);
    assert_eq!(refusal().await, Reserve::SoldOut);
    _ = admin.release(reservation.id()).await.unwrap();
    won(stock.reserve("ann", 1).await);
    assert_eq!(refusal().await, Reserve::SoldOut);
    admin.replace(1).await.unwrap();
    won(stock.reserve("ann", 1).await);
    assert_eq!(refusal().await, Reserve::SoldOut);
    admin.close().await.unwrap();
    assert_eq!(refusal().await, Reserve::NotOnSale);
}
