//! Calls a cached function three times, having set up no cache.

#[cache_runtime::redis_cache]
async fn cached() {
    println!("body");
}

#[tokio::main]
async fn main() {
    tracing_subscriber::fmt().init();
    for _ in 0..3 {
        cached().await;
    }
}
