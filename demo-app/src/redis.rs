//! Which Redis the shop uses.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
};

use anyhow::Context;
use cache_runtime::embedded::Server;
use tokio::task;

use crate::folder;

pub enum Redis {
    /// Someone else's server, by its URL.
    Outside(String),
    /// Our own. The lock keeps a second server away from its files.
    Embedded { server: Server, _lock: File },
}

impl Redis {
    /// The server at `url` if there is one, else the data folder's.
    pub async fn choose(url: Option<&str>, data_dir: &Path) -> anyhow::Result<Self> {
        if let Some(url) = url {
            return Ok(Self::Outside(url.to_owned()));
        }
        let _turn = folder::wait_for_turn(data_dir).await?;
        task::block_in_place(|| Self::start_or_join(data_dir))
    }

    /// Starts the data folder's server, unless another instance runs it already.
    fn start_or_join(data_dir: &Path) -> anyhow::Result<Self> {
        let port_file = data_dir.join("redis.port");
        let last_port = fs::read_to_string(&port_file)
            .ok()
            .and_then(|port| port.parse::<u16>().ok());

        let lock = File::create(data_dir.join("redis.lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let port = last_port.context("the data folder's redis.port has no port")?;
                tracing::info!(port, "using another instance's Redis, until that stops");
                return Ok(Self::Outside(format!("redis://127.0.0.1:{port}")));
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }

        let durable = Server::builder()
            .data_dir(data_dir.join("redis"))
            .config("appendonly", "yes")
            .config("appendfsync", "always");
        // On the same port if possible, where the instances that joined it are still looking.
        let again = last_port.and_then(|port| durable.clone().port(port).start().ok());
        let server = again.map_or_else(|| durable.start(), Ok)?;
        fs::write(port_file, server.port().to_string())?;
        Ok(Self::Embedded {
            server,
            _lock: lock,
        })
    }

    pub fn url(&self) -> &str {
        match self {
            Self::Outside(url) => url,
            Self::Embedded { server, .. } => server.url(),
        }
    }
}
