#![allow(unused)]

use cache_runtime::{redis_cache, redis_evict, redis_put};

#[redis_cache(prefx = "user")]
async fn f1(id: u64) {}

#[redis_cache(time = 60)]
async fn f2(id: u64) {}

#[redis_cache(ttl = 60, ttl = 90)]
async fn f3(id: u64) {}

#[redis_cache("user")]
async fn f4(id: u64) {}

#[redis_cache(ttl)]
async fn f5(id: u64) {}

#[redis_cache(prefix = "app:user")]
async fn f6(id: u64) {}

#[redis_cache(prefix = "")]
async fn f7(id: u64) {}

#[redis_cache(prefix = "user.{id}")]
async fn f8(id: u64) {}

#[redis_cache(condition = "#id > 0")]
async fn f9(id: u64) {}

#[redis_cache(unless = id == 0)]
async fn f10(id: u64) {}

#[redis_cache(version = "2")]
async fn f11(id: u64) {}

#[redis_cache(tags = (id, "users"))]
async fn f12(id: u64) {}

#[redis_put(prefix = "user")]
async fn f13(id: u64) {}

#[redis_put(prefix = "user", key = id, local = "1m")]
async fn f14(id: u64) {}

#[redis_evict]
async fn f15(id: u64) {}

#[redis_evict(prefix = "user")]
async fn f16(id: u64) {}

#[redis_evict(key = "{id}")]
async fn f17(id: u64) {}

#[redis_evict(prefix = "user", key = "{id}", all)]
async fn f18(id: u64) {}

#[redis_evict(prefix = "user", all = true)]
async fn f19(id: u64) {}

#[redis_cache(tti = "5m")]
async fn idle_expiry() {}

#[redis_cache(stale_if = |_| true)]
async fn stale_if_alone() -> Result<u8, ()> {
    Ok(0)
}

#[redis_cache(value_tags = ["users"])]
async fn value_tags_without_a_closure() {}

#[redis_cache(tags = |user| [user.shop])]
async fn tags_with_a_closure() {}

#[redis_cache(tags = shop.map(|shop| format!("shop:{shop}")))]
async fn text_as_a_computed_tag(shop: Option<u64>) {}

fn main() {}
