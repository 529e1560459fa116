//! Hits that read their dependencies beside the entry, because the process has seen them before.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use cache_runtime::{Cache, Key, depends_on, key, redis_cache};
use tests::{Proxy, Redis, Runs, eventually};

use crate::support::cache_through;

#[derive(Default)]
struct Shop {
    shelf: AtomicU32,
    runs: Runs,
}

#[redis_cache(prefix = "part", key = "{id}", cache = cache)]
async fn part(cache: &Cache, id: u32) -> u32 {
    id
}

#[redis_cache(prefix = "page", key = "1", cache = cache)]
async fn page(cache: &Cache, shop: &Shop) -> u32 {
    shop.runs.record();
    let shelf = shop.shelf.load(SeqCst);
    depends_on(key!("shelf:{shelf}"));
    part(cache, shelf).await
}

/// The hit shows the process what the page depends on.
async fn until_hit(cache: &Cache, shop: &Shop) {
    eventually("the page hits", async || !runs_body(cache, shop).await).await;
}

async fn runs_body(cache: &Cache, shop: &Shop) -> bool {
    let before = shop.runs.count();
    assert_eq!(page(cache, shop).await, shop.shelf.load(SeqCst));
    shop.runs.count() > before
}

/// Two reads can leave in one write only if neither waits for the other's reply. The background thread may
/// send the first alone, so it can take several tries.
async fn assert_one_round_trip(proxy: &Proxy, entry: &str, tag: &str, hit: impl AsyncFn() -> bool) {
    eventually("the entry and the tag are read together", async || {
        let before = proxy.requests_with(tag).len();
        assert!(hit().await);
        let reads = proxy.requests_with(tag).split_off(before);
        assert_eq!(reads.len(), 1);
        String::from_utf8_lossy(&reads[0]).contains(entry)
    })
    .await;
}

#[tokio::test]
async fn a_later_hit_takes_one_round_trip() {
    let (redis, shop) = (Redis::start(), Shop::default());
    let proxy = Proxy::to(&redis).await;
    let cache = cache_through(&proxy);
    until_hit(&cache, &shop).await;
    let hit = async || !runs_body(&cache, &shop).await;
    assert_one_round_trip(&proxy, "cache:page:1", "tag:shelf:0", hit).await;
}

#[tokio::test]
async fn so_does_one_with_value_tags() {
    #[redis_cache(prefix = "label", key = "1", cache = cache, value_tags = |_| Vec::<Key>::from([key!("labels")]))]
    async fn label(cache: &Cache, runs: &Runs) -> usize {
        runs.record()
    }

    let (redis, runs) = (Redis::start(), Runs::default());
    let proxy = Proxy::to(&redis).await;
    let cache = cache_through(&proxy);
    let is_hit = async || runs.count() == label(&cache, &runs).await;
    eventually("it hits", async || is_hit().await).await;
    assert_one_round_trip(&proxy, "cache:label:1", "tag:labels", is_hit).await;
}

#[tokio::test]
async fn an_eviction_of_either_dependency_is_seen() {
    let (redis, shop) = (Redis::start(), Shop::default());
    let cache = redis.cache();
    for dependency in ["tag:shelf:0", "cache:part:0"] {
        until_hit(&cache, &shop).await;
        redis.run(&["DEL", dependency]);
        assert!(runs_body(&cache, &shop).await, "{dependency}");
    }
}

#[tokio::test]
async fn a_value_that_another_process_built_from_other_things_is_checked_for_those() {
    let (redis, shop) = (Redis::start(), Shop::default());
    let (cache, other) = (redis.cache(), redis.cache());
    until_hit(&cache, &shop).await;
    for (shelf, is_evicted) in [(1, false), (2, true)] {
        // What the first process expects still holds, but is no longer what counts.
        shop.shelf.store(shelf, SeqCst);
        other.evict("page", key!(1)).await.unwrap();
        until_hit(&other, &shop).await;
        if is_evicted {
            other.evict_tag(key!("shelf:{shelf}")).await.unwrap();
        }
        assert_eq!(runs_body(&cache, &shop).await, is_evicted);
    }
}

#[tokio::test]
async fn a_dependency_that_cannot_be_read_is_not_waited_for_twice() {
    let (redis, shop) = (Redis::start(), Shop::default());
    let proxy = Proxy::to(&redis).await;
    let cache = cache_through(&proxy);
    until_hit(&cache, &shop).await;
    let reads = || proxy.requests_with("tag:shelf:0").len();
    let before = reads();
    let names_the_tag = |words: &[String]| words.iter().any(|word| word == "tag:shelf:0");
    proxy.forbid(names_the_tag, "NOPERM no permissions to access a key");
    assert!(runs_body(&cache, &shop).await);
    assert_eq!(reads(), before + 1);
}
