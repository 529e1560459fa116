#![allow(unused)]

use cache_runtime::redis_evict;

#[redis_evict(prefix = "user", key = ids)]
async fn list_as_one_key(ids: Vec<u64>) {}

#[redis_evict(prefix = "user", key = |user| user.id)]
async fn closure_as_key(id: u64) {}

fn main() {}
