//! Misses one key from many tasks at once. Arguments: the URL, the number of tasks, the load's milliseconds.

use std::time::Duration;

use cache_runtime::{Cache, redis_cache};

#[redis_cache(prefix = "row", key = "1")]
async fn load(takes: Duration) -> u32 {
    println!("loading");
    tokio::time::sleep(takes).await;
    42
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args: Vec<_> = std::env::args().collect();
    let (tasks, takes) = (args[2].parse()?, Duration::from_millis(args[3].parse()?));
    let cache = Cache::builder(&args[1]).timeout(tests::PATIENT).build()?;
    cache.ping().await?;
    cache.install()?;
    tests::await_go();
    let calls: Vec<_> = (0..tasks).map(|_| tokio::spawn(load(takes))).collect();
    for call in calls {
        println!("got {}", call.await?);
    }
    Ok(())
}
