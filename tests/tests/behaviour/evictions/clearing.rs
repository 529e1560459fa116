//! Clearing a prefix, even on a server that stalls.

use std::time::Duration;

use cache_runtime::{Cache, Eviction};
use tests::{Gate, Proxy, Redis};

use crate::support::{connected, fill, key_count};

#[tokio::test]
async fn a_clear_goes_on_from_its_cursor_after_each_stall() {
    let redis = Redis::start();
    fill(&redis, "other", 20_000);
    fill(&redis, "row", 1000);
    let proxy = Proxy::to(&redis).await;
    let cache = connected(Cache::builder(proxy.url())).await;

    // Each rule takes one page's request. Every fourth is held until the cache gives Redis up.
    let pages: Vec<_> = (0..12).map(|_| proxy.hold_request("SCAN")).collect();
    let stalls = async {
        for pages in pages.chunks(4) {
            pages[..3].iter().for_each(Gate::open);
            pages[3].reached_by(1).await;
        }
    };
    let (eviction, ()) = tokio::join!(cache.clear("row"), stalls);
    assert_eq!(eviction.unwrap(), Eviction::Queued);
    let shutdown = cache.shutdown(Duration::from_secs(30)).await;
    assert_eq!((shutdown.undelivered.len(), key_count(&redis)), (0, 20_000));
    assert_eq!(proxy.requests_with("SCAN\r\n$1\r\n0\r\n").len(), 1);
}

#[tokio::test]
async fn queued_clears_are_scanned_side_by_side() {
    let prefixes = ["first", "second", "third"];
    let redis = Redis::start();
    fill(&redis, "other", 20_000);
    for prefix in prefixes {
        fill(&redis, prefix, 10);
    }
    let proxy = Proxy::to(&redis).await;
    let cache = connected(Cache::builder(proxy.url())).await;

    let mut guard = cache.eviction_guard();
    for prefix in prefixes {
        guard.clear(prefix);
    }
    drop(guard);
    let shutdown = cache.shutdown(Duration::from_secs(30)).await;
    assert_eq!((shutdown.undelivered.len(), key_count(&redis)), (0, 20_000));

    // Each scan takes some twenty pages.
    let early_pages = proxy.requests_with("SCAN")[..10].concat();
    let early_pages = String::from_utf8_lossy(&early_pages);
    for prefix in prefixes {
        assert!(early_pages.contains(prefix), "{prefix} had to wait");
    }
}

#[tokio::test]
async fn clear_removes_one_prefix_of_one_namespace_without_the_keys_command() {
    let redis = Redis::start();
    let fill = "for i = 1, 5000 do redis.call('SET', 'shop:cache:user:' .. i, 'x') end";
    redis.run(&["EVAL", fill, "0"]);
    let others = [
        "cache:user:1",
        "shop:cache:user.name:1",
        "shop:cache:users:1",
        "shop:stock:{user}",
    ];
    for key in others {
        redis.run(&["SET", key, "x"]);
    }
    let cache = redis.builder().namespace("shop").build().unwrap();
    assert_eq!(cache.clear("user").await.unwrap(), Eviction::Delivered);
    assert_eq!(redis.calls("keys"), 0);
    assert_eq!(redis.keys(), others);
}
