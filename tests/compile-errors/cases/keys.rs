#![allow(unused)]

use cache_runtime::{redis_cache, redis_evict, redis_put};

#[redis_cache(key = "{di}")]
async fn f1(shop: u64, id: u64) {}

#[redis_cache(key = "{self.id}")]
async fn f2(shop: u64, id: u64) {}

#[redis_cache(key = "{shop}{id}")]
async fn f3(shop: u64, id: u64) {}

#[redis_cache(key = "{shop}-{id}")]
async fn f4(shop: u64, id: u64) {}

#[redis_cache(key = "id")]
async fn f5(shop: u64, id: u64) {}

#[redis_cache(key = "#id")]
async fn f6(shop: u64, id: u64) {}

#[redis_cache(key = "'user:' + #p1")]
async fn f7(shop: u64, id: u64) {}

#[redis_cache(key = "{id")]
async fn f8(shop: u64, id: u64) {}

#[redis_cache(key = "{id:?}")]
async fn f9(shop: u64, id: u64) {}

#[redis_cache(key = "{}")]
async fn f10(shop: u64, id: u64) {}

#[redis_evict(tags = ["shop:#shop"])]
async fn f11(shop: u64, id: u64) {}

#[redis_cache(skip(pool))]
async fn skips_no_argument(db: &str, id: u64) {}

#[redis_cache(skip(db), key = id)]
async fn skip_and_key(db: &str, id: u64) {}

fn main() {}
