#![allow(unused)]

use cache_runtime::{redis_cache, redis_evict, redis_put};

#[redis_cache(batch = ids)]
async fn f1(ids: Vec<u64>, shop: u64) {}

#[redis_cache(batch = id in list)]
async fn f2(ids: Vec<u64>, shop: u64) {}

#[redis_cache(batch = shop in ids)]
async fn f3(ids: Vec<u64>, shop: u64) {}

#[redis_cache(batch = id in ids, key = "{shop}")]
async fn f4(ids: Vec<u64>, shop: u64) {}

#[redis_cache(batch = id in ids, key = (id, &ids))]
async fn f5(ids: Vec<u64>, shop: u64) {}

#[redis_evict(prefix = "user", key = shop, batch = id in ids)]
async fn unused_element(shop: u64, ids: &[u64]) {}

fn main() {}
