#![allow(unused)]

use cache_runtime::{redis_cache, redis_evict, redis_put};

#[redis_cache(ttl = 0)]
async fn f1() {}

#[redis_cache(ttl = "0s")]
async fn f2() {}

#[redis_cache(ttl = "5 parsecs")]
async fn f3() {}

#[redis_cache(ttl = "soon")]
async fn f4() {}

#[redis_cache(ttl = -5)]
async fn f5() {}

#[redis_cache(ttl = 1.5)]
async fn f6() {}

#[redis_cache(ttl = "10us")]
async fn f7() {}

#[redis_cache(ttl = "999y")]
async fn f8() {}

#[redis_cache(ttl = "1m", jitter = "60s")]
async fn f9() {}

#[redis_cache(stale = 0)]
async fn f10() {}

#[redis_cache(ttl = "1M")]
async fn minute_or_month() {}

fn main() {}
