//! The data folder, which several instances can share.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use anyhow::Context;
use tokio::task;

/// Creates the folder, and waits until no other instance is setting it up. The turn ends when the
/// file is dropped, or the process dies.
pub async fn wait_for_turn(folder: &Path) -> anyhow::Result<File> {
    let turn = async {
        fs::create_dir_all(folder)?;
        let file = File::create(folder.join("start.lock"))?;
        task::spawn_blocking(move || file.lock().map(|()| file)).await?
    };
    let turn: io::Result<_> = turn.await;
    turn.with_context(|| format!("can't use the data folder {}", folder.display()))
}
