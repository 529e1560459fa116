//! Takes serial numbers and prints them: `serial-taker URL TASKS EACH next|for|CHECKPOINT_FILE`.

use std::{error::Error, fs::File, os::unix::fs::FileExt, path::PathBuf};

use cache_runtime::{
    Cache,
    serial::{Checkpoint, Serial},
};
use futures_util::future::try_join_all;

/// One counter, shared between processes under a file lock.
struct CheckpointFile(PathBuf);

#[async_trait::async_trait]
impl Checkpoint for CheckpointFile {
    async fn reserve(
        &self,
        _: &str,
        above: u64,
        count: u64,
    ) -> Result<u64, Box<dyn Error + Send + Sync>> {
        let file = File::options().read(true).write(true).open(&self.0)?;
        file.lock()?;
        let mut value = [0; 8];
        file.read_at(&mut value, 0)?;
        let reserved = u64::from_be_bytes(value).max(above) + count;
        file.write_all_at(&reserved.to_be_bytes(), 0)?;
        Ok(reserved)
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &[String]) -> anyhow::Result<()> {
    let [url, tasks, each, mode] = args else {
        anyhow::bail!("expected four arguments");
    };
    let (tasks, each): (usize, usize) = (tasks.parse()?, each.parse()?);
    let cache = Cache::builder(url).timeout(tests::PATIENT).build()?;
    let mut serial = Serial::new(&cache, "order", "{seq:6}")?;
    let checkpointed = !matches!(mode.as_str(), "next" | "for");
    if checkpointed {
        serial = serial.checkpoint(CheckpointFile(mode.into()), 50)?;
    }
    cache.ping().await?;
    tests::await_go();

    let take = async |turn: usize| match mode.as_str() {
        "for" => Ok(format!(
            "{} {turn}",
            serial.next_for(turn.to_string()).await?
        )),
        _ => serial.next().await,
    };
    let task = async |_| {
        for turn in 0..each {
            let mut taken = take(turn).await;
            // The tests of checkpoints break the server on purpose.
            while checkpointed && taken.is_err() {
                tests::eventually("Redis is back", async || cache.ping().await.is_ok()).await;
                taken = take(turn).await;
            }
            println!("{}", taken?);
        }
        anyhow::Ok(())
    };
    try_join_all((0..tasks).map(task)).await?;
    Ok(())
}
