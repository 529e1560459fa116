//! What `local` allocates. This is a program of its own, because it replaces the allocator.

use std::{collections::HashMap, hint::black_box, sync::Arc, time::Duration};

use cache_runtime::{Cacheable, Options, key, redis_cache};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tests::{Redis, until_local};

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
    until_local(&cache, "product", call).await.unwrap();

    let hits = allocation_counter::measure(|| {
        for _ in 0..100 {
            assert!(black_box(call().now_or_never()).is_some());
        }
    });
    assert_eq!(hits.count_total, 0);
    assert!(allocation_counter::measure(|| _ = product(1, "other").now_or_never()).count_total > 0);
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Line {
    sku: String,
    quantity: u32,
    note: Option<String>,
}

/// The bytes that the kept copies of this JSON take as `T`s, as a share of `local_capacity`.
async fn share_of_capacity<T: Cacheable + PartialEq + Send + Sync + 'static>(json: &Value) -> f64 {
    const CAPACITY: u32 = 2 << 20;
    let (redis, text) = (Redis::start(), json.to_string());
    let cache = redis.builder().local_capacity(CAPACITY as usize);
    let cache = cache.build().unwrap();
    let decode = || serde_json::from_str::<Arc<T>>(&text);
    let one = allocation_counter::measure(|| std::mem::forget(decode())).bytes_current;
    let one = u32::try_from(one).unwrap();

    let mut copies = Vec::new();
    for id in 0..3 * CAPACITY / one {
        let options = || Options::new().local(Duration::from_mins(1));
        let read = || cache.get_or_load("list", key!(id), options(), async || decode());
        read().await.unwrap();
        copies.push(Arc::downgrade(&read().await.unwrap()));
    }
    let kept = copies.iter().filter(|copy| copy.strong_count() > 0);
    kept.map(|_| f64::from(one)).sum::<f64>() / f64::from(CAPACITY)
}

#[tokio::test]
async fn copies_take_at_most_twice_the_capacity_whatever_their_type() {
    let line = |n| json!({"sku": format!("TEA-{n}"), "quantity": n, "note": null});
    let (lines, numbers): (Value, Value) = ((0..100).map(line).collect(), (0..1000).collect());
    let table: Value = (0..300).map(|n| (format!("k{n}"), n)).collect();
    let shares = [
        share_of_capacity::<Vec<Line>>(&lines).await,
        share_of_capacity::<Value>(&lines).await,
        share_of_capacity::<Vec<u64>>(&numbers).await,
        share_of_capacity::<Value>(&numbers).await,
        share_of_capacity::<HashMap<String, u32>>(&table).await,
        share_of_capacity::<Value>(&table).await,
    ];
    assert!(
        shares.iter().all(|share| (0.33..=2.0).contains(share)),
        "{shares:?}"
    );
}
