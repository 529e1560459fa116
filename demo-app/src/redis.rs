//! Which Redis the shop uses.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
};

use anyhow::Context;
use cache_runtime::embedded::Server;

pub enum Redis {
    /// Someone else's server, by its URL.
    Outside(String),
    /// Our own. The lock keeps a second server away from its files.
    Embedded { server: Server, _lock: File },
}

impl Redis {
    /// Starts the data folder's server, or joins it if another instance runs it already. Only one
    /// process at a time may be in here.
    pub fn for_folder(data_dir: &Path) -> anyhow::Result<Self> {
        let port_file = data_dir.join("redis.port");
        let last_port = fs::read_to_string(&port_file)
            .ok()
            .and_then(|port| port.parse::<u16>().ok());

        let lock = File::create(data_dir.join("redis.lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let port =
                    last_port.with_context(|| format!("no port in {}", port_file.display()))?;
                tracing::info!(
                    port,
                    "using the Redis of another instance, until that one stops"
                );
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
