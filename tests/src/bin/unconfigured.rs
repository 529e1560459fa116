//! Calls a cached function three times. Its arguments say what it does first, in their order.

use std::time::Duration;

use cache_runtime::{Cache, redis_cache, redis_evict};

#[redis_cache(prefix = "cached", key = 1, tags = ["all"])]
async fn cached() {
    println!("body");
}

#[redis_evict(prefix = "cached", key = 1)]
async fn evict_key() {}

#[redis_evict(tags = ["all"])]
async fn evict_tag() {}

#[redis_evict(prefix = "cached", all)]
async fn evict_all() {}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    for step in std::env::args().skip(1) {
        match step.as_str() {
            "from-env" => Cache::from_env()?.install()?,
            "namespaced" => {
                let builder = Cache::builder(std::env::var("REDIS_URL")?);
                builder.namespace("shop").build()?.install()?;
            }
            "evict-key" => evict_key().await,
            "evict-tag" => evict_tag().await,
            "evict-all" => evict_all().await,
            _ => anyhow::bail!("unknown step `{step}`"),
        }
    }
    for _ in 0..3 {
        cached().await;
    }
    let _ = Cache::current().shutdown(Duration::from_secs(5)).await;
    Ok(())
}
