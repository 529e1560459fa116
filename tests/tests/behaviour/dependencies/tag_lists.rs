//! Lists of tags that are expressions, and an eviction's tags from its body's value.

use cache_runtime::{Cache, CacheEntry, CacheTag, Key, key, redis_cache, redis_evict, redis_put};
use tests::{Redis, Runs};

#[derive(CacheTag)]
#[cache(name = "shop")]
struct Shop(u32);

#[redis_cache(prefix = "offer", skip(runs), tags = shop.map(Shop))]
async fn offer(runs: &Runs, shop: Option<u32>) {
    runs.record();
}

/// For the offer of no shop, and those of shops 1 and 2.
async fn which_load(cache: &Cache) -> [bool; 3] {
    let loads = async |shop| {
        let runs = Runs::default();
        cache.scope(offer(&runs, shop)).await;
        runs.count() > 0
    };
    [
        loads(None).await,
        loads(Some(1)).await,
        loads(Some(2)).await,
    ]
}

#[tokio::test]
async fn an_optional_tag_needs_no_dummy() {
    #[redis_put(prefix = "offer", key = shop, tags = shop.map(Shop))]
    async fn put(shop: Option<u32>) {}

    let redis = Redis::start();
    let cache = redis.cache();
    cache.scope(put(Some(1))).await;
    assert_eq!(which_load(&cache).await, [true, false, true]);
    let mut tags = redis.keys();
    tags.retain(|key| key.starts_with("tag:"));
    assert_eq!(tags, ["tag:shop:1", "tag:shop:2"]);
    cache.evict_tag(Shop(1)).await.unwrap();
    assert_eq!(which_load(&cache).await, [false, true, false]);
}

#[tokio::test]
async fn an_eviction_takes_computed_tags_and_those_of_its_value() {
    #[redis_evict(tags = shops.iter().map(|shop| Shop(*shop)))]
    async fn close(shops: &[u32]) {}
    #[redis_evict(tags = tags)]
    async fn forget(tags: Vec<Key>) -> Vec<Key> {
        tags
    }
    #[redis_evict(tags = |shop| ["shop:{shop}"])]
    async fn delete(found: Result<u32, ()>) -> Result<u32, ()> {
        found
    }
    #[redis_evict(tags = |shop| shop.map(Shop))]
    async fn delete_any(found: Option<u32>) -> Option<u32> {
        found
    }
    let redis = Redis::start();
    let cache = redis.cache();
    which_load(&cache).await;
    cache.scope(close(&[1, 2])).await;
    assert_eq!(which_load(&cache).await, [false, true, true]);
    cache.scope(forget(vec![key!("shop:2")])).await;
    assert_eq!(which_load(&cache).await, [false, false, true]);
    cache.scope(delete(Ok(1))).await.unwrap();
    assert_eq!(which_load(&cache).await, [false, true, false]);
    cache.scope(delete_any(Some(2))).await;
    assert_eq!(which_load(&cache).await, [false, false, true]);
    cache.scope(delete(Err(()))).await.unwrap_err();
    cache.scope(delete_any(None)).await;
    cache.scope(close(&[])).await;
    assert_eq!(which_load(&cache).await, [false; 3]);
}

#[tokio::test]
async fn a_typed_entry_can_compute_its_tags() {
    #[derive(CacheEntry)]
    #[cache(prefix = "basket", value = u32, tags = self.shops.iter().map(|shop| Shop(*shop)))]
    struct Basket {
        shops: Vec<u32>,
    }
    let redis = Redis::start();
    let (cache, basket) = (redis.cache(), Basket { shops: vec![1, 2] });
    cache
        .entry(&basket)
        .put(async || Ok::<_, ()>(7))
        .await
        .unwrap();
    assert_eq!(cache.peek(&basket).await.unwrap(), Some(7));
    cache.evict_tag(Shop(2)).await.unwrap();
    assert_eq!(cache.peek(&basket).await.unwrap(), None);
}
