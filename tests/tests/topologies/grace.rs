//! After an outage, other processes' queued evictions get to Redis first.

use std::time::Duration;

use cache_runtime::{Cache, ConnectionState, Eviction, key, refresh};
use tests::{Proxy, Redis, eventually, within};

use crate::{shop::Shop, tour::connect};

/// Updates the price while a durable server is down. Gives the first price that another process reads once
/// it is connected again, while the writer isn't yet, and how many bodies that took.
async fn first_read_after_an_outage(grace: Duration) -> (u32, usize) {
    let mut redis = Redis::with_config(&[("appendonly", "yes"), ("appendfsync", "always")]);
    let (link, shop) = (Proxy::to(&redis).await, Shop::default());
    let writer = Cache::new(link.url()).unwrap();
    // A strict cache would miss after any restart.
    let reader = redis.builder().strict(false).grace(grace).build().unwrap();
    shop.until_hit(&reader, 1).await;
    redis.kill();
    link.set_silent(true);
    shop.write(2);
    assert_eq!(
        writer.evict("price", key!(1)).await.unwrap(),
        Eviction::Queued
    );
    reader.ping().await.unwrap_err();

    redis.restart();
    eventually("the reader is back", async || {
        matches!(reader.connection_state(), ConnectionState::Connected)
    })
    .await;
    (shop.price(&reader, 1).await, shop.new_reads())
}

#[tokio::test]
async fn an_entry_is_not_believed_during_the_grace() {
    assert_eq!(
        first_read_after_an_outage(Duration::from_mins(1)).await,
        (2, 1)
    );
    assert_eq!(first_read_after_an_outage(Duration::ZERO).await, (0, 0));
}

#[tokio::test]
async fn by_default_a_steady_reader_sees_no_old_value_and_soon_hits_again() {
    let mut redis = Redis::with_config(&[("appendonly", "yes"), ("appendfsync", "always")]);
    let ([writer, reader], shop) = (connect(|| redis.builder()).await, Shop::default());
    for price in 1..=3 {
        shop.until_hit(&reader, 1).await;
        redis.kill();
        shop.write(price);
        writer.evict("price", key!(1)).await.unwrap();
        redis.restart();
        let steady_reads = eventually("a call hits", async || {
            shop.new_reads();
            assert_eq!(shop.price(&reader, 1).await, price);
            shop.new_reads() == 0
        });
        within(Duration::from_secs(2), steady_reads).await;
    }
}

#[tokio::test]
async fn neither_a_first_connection_nor_a_routine_reconnect_waits() {
    let (redis, shop) = (Redis::start(), Shop::default());
    shop.until_hit(&redis.cache(), 1).await;
    let cache = redis
        .builder()
        .grace(Duration::from_mins(1))
        .build()
        .unwrap();
    shop.price(&cache, 1).await;
    tokio::time::sleep(Duration::from_millis(50)).await;
    redis.run(&["CLIENT", "KILL", "TYPE", "normal"]);
    shop.price(&cache, 1).await;
    assert_eq!(shop.new_reads(), 0);
}

#[tokio::test]
async fn a_refresh_during_the_grace_replaces_the_entry() {
    let (redis, shop) = (Redis::start(), Shop::default());
    let cache = in_its_grace(&redis, &shop).await;
    redis.run(&["CONFIG", "SET", "min-replicas-to-write", "0"]);
    shop.write(2);
    refresh(shop.price(&cache, 1)).await;
    shop.new_reads();
    assert_eq!(
        (shop.price(&redis.cache(), 1).await, shop.new_reads()),
        (2, 0)
    );
}

#[tokio::test]
async fn a_server_that_refuses_evictions_is_not_believed() {
    let (redis, shop) = (Redis::start(), Shop::default());
    shop.price(&in_its_grace(&redis, &shop).await, 1).await;
    assert_eq!(shop.new_reads(), 1);
}

#[tokio::test]
async fn a_refused_eviction_of_a_tag_starts_the_grace() {
    let (redis, shop) = (Redis::start(), Shop::default());
    let cache = redis
        .builder()
        .grace(Duration::from_mins(1))
        .build()
        .unwrap();
    shop.until_hit(&cache, 1).await;
    redis.run(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    assert_eq!(
        cache.evict_tag(key!("other")).await.unwrap(),
        Eviction::Queued
    );
    shop.price(&cache, 1).await;
    assert_eq!(shop.new_reads(), 1);
}

/// A cache that has stored price 1, and then had a write refused.
async fn in_its_grace(redis: &Redis, shop: &Shop) -> Cache {
    let cache = redis
        .builder()
        .grace(Duration::from_mins(1))
        .build()
        .unwrap();
    shop.until_hit(&cache, 1).await;
    redis.run(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    shop.price(&cache, 2).await;
    shop.new_reads();
    cache
}
