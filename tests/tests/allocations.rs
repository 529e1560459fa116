//! A local hit allocates nothing. This is a program of its own, because it replaces the allocator.

use std::{hint::black_box, sync::Arc};

use cache_runtime::redis_cache;
use futures_util::FutureExt;
use tests::{Redis, eventually};

#[redis_cache(prefix = "product", key = "{shop}:{id}", tags = ["shop:{shop}", "catalogue"], local = "1m")]
async fn product(shop: u64, id: &str) -> Result<Arc<String>, std::io::Error> {
    Ok(Arc::new(format!("{id} of {shop}")))
}

#[tokio::test]
async fn a_local_hit_neither_allocates_nor_waits() {
    let redis = Redis::start();
    let cache = redis.cache();
    cache.install().unwrap();
    let call = || product(12345, "67e55044-10b1-426f-9247-bb680e5fe0c8");
    eventually("a copy is kept", async || {
        call().await.is_ok() && cache.stats().prefix("product").local_hits > 0
    })
    .await;

    let hits = allocation_counter::measure(|| {
        for _ in 0..100 {
            assert!(black_box(call().now_or_never()).is_some());
        }
    });
    assert_eq!(hits.count_total, 0);
    assert!(allocation_counter::measure(|| _ = product(1, "other").now_or_never()).count_total > 0);
}
