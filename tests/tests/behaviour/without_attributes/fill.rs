//! Storing the rows of a list query.

use cache_runtime::{Cache, CacheEntry, bypass, key, redis_cache};
use serde::{Deserialize, Serialize};
use tests::{Cluster, Logs, Redis, Runs};

use crate::support::key_count;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Product {
    id: u32,
    cents: u32,
}

#[derive(CacheEntry)]
#[cache(prefix = "product", value = Option<Product>, tags = ["products"])]
struct ProductEntry(u32);

#[redis_cache(entry = ProductEntry(id), cache = cache)]
async fn product(cache: &Cache, runs: &Runs, id: u32) -> Option<Product> {
    runs.record();
    None
}

fn products() -> Vec<Product> {
    [3, 1, 2, 1].map(|id| Product { id, cents: 100 }).into()
}

/// `meanwhile` happens after the query has read its rows.
async fn fill(cache: &Cache, meanwhile: impl Future) {
    let query = async || {
        meanwhile.await;
        Ok::<_, ()>(products())
    };
    let entries = cache.entries(|product: &Product| ProductEntry(product.id));
    assert_eq!(entries.fill(query).await, Ok(products()));
}

/// The prices of products 1 and 2, and how often the body ran for them.
async fn prices(cache: &Cache) -> ([Option<u32>; 2], usize) {
    let runs = Runs::default();
    let price = async |id| Some(product(cache, &runs, id).await?.cents);
    ([price(1).await, price(2).await], runs.count())
}

#[tokio::test]
async fn each_row_becomes_a_hit_that_evictions_reach() {
    let (redis, cluster) = (Redis::start(), Cluster::start().await);
    for cache in [redis.cache(), cluster.cache()] {
        cache.ping().await.unwrap();
        fill(&cache, async {}).await;
        assert_eq!(prices(&cache).await, ([Some(100); 2], 0));
        cache.evict_tag(key!("products")).await.unwrap();
        assert_eq!(prices(&cache).await, ([None; 2], 2));
    }
}

#[tokio::test]
async fn rows_can_have_text_keys() {
    let redis = Redis::start();
    let cache = redis.cache();
    let keys = cache.keys::<_, _, Product, _>("product", |product: &Product| key!(product.id));
    keys.fill(async || Ok::<_, ()>(products())).await.unwrap();
    let found = cache.key("product", key!(3)).peek().await.unwrap();
    assert_eq!(found, Some(products()[0]));
}

#[tokio::test]
async fn an_eviction_during_the_query_keeps_the_rows_out() {
    let redis = Redis::start();
    let (cache, other) = (redis.cache(), redis.cache());
    let assert_loads = async || {
        assert_eq!(prices(&cache).await, ([None; 2], 2));
        redis.run(&["FLUSHALL"]);
    };
    fill(&cache, other.evict_entry(ProductEntry(1))).await;
    assert_loads().await;
    fill(&cache, other.evict_tag(key!("products"))).await;
    assert_loads().await;
    fill(&cache, other.clear("product")).await;
    assert_loads().await;
    fill(&cache, async { redis.run(&["DEL", "cache:product:1"]) }).await;
    assert_loads().await;
}

#[tokio::test]
async fn a_put_during_the_query_keeps_its_value() {
    let redis = Redis::start();
    let (cache, other) = (redis.cache(), redis.cache());
    let update = async || Ok::<_, ()>(Some(Product { id: 1, cents: 5 }));
    // In a task of its own, because the query runs under `bypass`.
    let put = other.entry(ProductEntry(1)).put(update);
    fill(&cache, async { tokio::spawn(put).await }).await;
    assert_eq!(prices(&cache).await, ([Some(5), Some(100)], 0));
}

#[tokio::test]
async fn the_query_is_given_no_cached_values() {
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    product(&cache, &runs, 9).await;
    fill(&cache, product(&cache, &runs, 9)).await;
    assert_eq!(runs.count(), 2);
}

#[tokio::test]
async fn the_rows_are_only_returned_if_they_cannot_be_stored_safely() {
    let (redis, blind, logs) = (
        Redis::start(),
        Redis::without_commands(&["INFO"]),
        Logs::capture(),
    );
    bypass(fill(&redis.cache(), async {})).await;
    fill(&Cache::disabled(), async {}).await;
    fill(&blind.cache(), async {}).await;
    assert_eq!((key_count(&redis), key_count(&blind)), (0, 0));
    assert_eq!(logs.warnings_with("whether keys were removed").len(), 1);
}
