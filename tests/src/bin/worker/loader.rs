//! Misses one key from many tasks at once: `loader URL TASKS LOAD_MILLISECONDS`.

use std::time::Duration;

use cache_runtime::{Cache, redis_cache};

#[redis_cache(prefix = "row", key = "1")]
async fn load(takes: Duration) -> u32 {
    println!("loading");
    tokio::time::sleep(takes).await;
    42
}

#[tokio::main]
pub async fn run(args: &[String]) -> anyhow::Result<()> {
    let [url, tasks, millis] = args else {
        anyhow::bail!("expected three arguments");
    };
    let (tasks, takes) = (tasks.parse()?, Duration::from_millis(millis.parse()?));
    let cache = Cache::builder(url).timeout(tests::PATIENT).build()?;
    cache.ping().await?;
    cache.install()?;
    tests::await_go();
    let calls: Vec<_> = (0..tasks).map(|_| tokio::spawn(load(takes))).collect();
    for call in calls {
        println!("got {}", call.await?);
    }
    Ok(())
}
