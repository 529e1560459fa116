//! The macros work under a renamed dependency.

#![cfg(test)]

use std::{cell::Cell, time::Duration};

use caching::{Cache, embedded::Server, key, redis_cache, redis_evict};

#[redis_cache(prefix = "count", key = "{id}", tags = ["all"], crate = caching)]
async fn count(runs: &Cell<u8>, id: u8) -> u8 {
    runs.replace(runs.get() + 1)
}

#[redis_evict(prefix = "count", key = "{id}", crate = ::caching)]
async fn reset(id: u8) {}

#[tokio::test]
async fn caching_and_evicting() {
    let (server, runs, id) = (Server::start().unwrap(), Cell::new(0), 7);
    let cache = Cache::builder(server.url())
        .timeout(Duration::from_secs(5))
        .build()
        .unwrap();
    cache.install().unwrap();
    assert_eq!((count(&runs, id).await, count(&runs, id).await), (0, 0));
    reset(id).await;
    assert_eq!(count(&runs, id).await, 1);
    cache.evict("count", key!("{id}")).await.unwrap();
    assert_eq!(count(&runs, id).await, 2);
}
