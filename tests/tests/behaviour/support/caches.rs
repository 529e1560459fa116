//! Making caches, and checking on them.

use cache_runtime::{Cache, CacheBuilder};
use tests::{PATIENT, Proxy};

pub async fn connected(builder: CacheBuilder) -> Cache {
    let cache = builder.build().unwrap();
    cache.ping().await.unwrap();
    cache
}

/// No call has found Redis away.
#[track_caller]
pub fn assert_no_outage(cache: &Cache) {
    for (prefix, stats) in cache.stats().prefixes() {
        assert_eq!(stats.errors.redis + stats.errors.eviction, 0, "{prefix}");
    }
}

pub fn cache_through(proxy: &Proxy) -> Cache {
    let builder = Cache::builder(proxy.url());
    builder.timeout(PATIENT).build().unwrap()
}
