//! Keeps a `local` copy: `copy-reader URL`. Each line of input is the row's present value, and is answered with a read.

use cache_runtime::{Cache, redis_cache};

#[redis_cache(prefix = "row", key = "1", local = "1m")]
async fn read(row: &str) -> String {
    row.to_owned()
}

#[tokio::main]
pub async fn run(args: &[String]) -> anyhow::Result<()> {
    let cache = Cache::builder(args.concat())
        .timeout(tests::PATIENT)
        .build()?;
    cache.install()?;
    tests::await_go();
    for row in std::io::stdin().lines() {
        let row = row?;
        let first = read(&row).await;
        tests::until_local(&cache, "row", || read(&row)).await;
        println!("{first}");
    }
    Ok(())
}
