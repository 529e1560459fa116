//! The handle that users hold.

use std::{fmt, sync::Arc};

use crate::{CacheBuilder, ConnectionState, Error, ErrorKind, Stats, backend::Backend};

/// A cheap handle to one Redis. Clones share everything; caches built separately share nothing, like
/// two processes.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), cache_runtime::Error> {
/// # let server = cache_runtime::embedded::Server::start()?;
/// # let url = server.url();
/// let cache = cache_runtime::Cache::new(url)?;
/// cache.ping().await?; // only if the program should fail without Redis
/// cache.install()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Cache(Option<Arc<Backend>>);

impl Cache {
    /// A cache with the default settings. It connects in the background, and needs no runtime.
    ///
    /// # Errors
    /// If the URL is invalid. Redis being away is no error: see [`ping`](Self::ping).
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        Self::builder(url).build()
    }

    /// A cache with other settings.
    pub fn builder(url: impl AsRef<str>) -> CacheBuilder {
        CacheBuilder::new(url.as_ref())
    }

    /// A cache that does nothing: every call runs its body.
    #[must_use]
    pub const fn disabled() -> Self {
        Self(None)
    }

    /// Waits for the connection, and for an answer over it.
    ///
    /// # Errors
    /// If Redis can't be reached or rejects the login, or the cache is disabled.
    pub async fn ping(&self) -> Result<(), Error> {
        self.backend()?.connection.ping().await
    }

    /// Whether Redis can be reached just now.
    #[must_use]
    pub fn connection_state(&self) -> ConnectionState {
        self.enabled().map_or(ConnectionState::Disabled, |backend| {
            backend.connection.state()
        })
    }

    /// Hits, misses and problems so far, for each prefix.
    #[must_use]
    pub fn stats(&self) -> Stats {
        self.enabled()
            .map(|backend| backend.meters.stats())
            .unwrap_or_default()
    }

    pub(crate) fn on(backend: Arc<Backend>) -> Self {
        Self(Some(backend))
    }

    #[inline]
    pub(crate) fn enabled(&self) -> Option<&Arc<Backend>> {
        self.0.as_ref()
    }

    /// For operations that mean nothing without Redis.
    pub(crate) fn backend(&self) -> Result<&Arc<Backend>, Error> {
        let disabled = || {
            Error::new(
                ErrorKind::Disabled,
                "this needs Redis, and the cache is disabled",
            )
        };
        self.enabled().ok_or_else(disabled)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.enabled().map(Arc::as_ptr) == other.enabled().map(Arc::as_ptr)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.enabled() {
            Some(backend) => write!(f, "Cache({})", backend.connection.address()),
            None => f.write_str("Cache(disabled)"),
        }
    }
}
