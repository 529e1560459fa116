#![allow(unused)]

use std::rc::Rc;

use cache_runtime::{key, redis_cache, redis_evict};

struct Pool;
struct User;

#[redis_cache]
async fn argument_is_no_key(db: &Pool, id: u64) {}

#[redis_cache(key = "{db}")]
async fn placeholder_is_no_key(db: &Pool) {}

#[redis_cache]
async fn value_is_not_serialisable() -> Result<Option<User>, std::io::Error> {
    Ok(None)
}

#[redis_cache(none_ttl = 5)]
async fn never_none() -> u64 {
    0
}

#[redis_cache(local = 5)]
async fn not_for_sharing() -> Rc<u64> {
    Rc::new(0)
}

#[redis_cache(batch = id in ids)]
async fn batch_without_map(ids: Vec<u64>) -> Vec<u64> {
    ids
}

#[redis_cache]
async fn mistake_in_the_body() -> u64 {
    "seven"
}

#[redis_evict(prefix = "user", key = id, unless_err = |_| true)]
async fn cannot_fail(id: u64) {}

fn main() {
    key!("{missing}");
}
