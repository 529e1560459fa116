//! The handle that users hold.

use std::{fmt, sync::Arc};

use crate::{
    CacheBuilder, ConnectionState, Error, ErrorKind, builder::Settings, connection::Connection,
    key::Keyspace,
};

/// A cheap handle to one Redis.
#[derive(Clone)]
pub struct Cache(Option<Arc<Backend>>);

pub(crate) struct Backend {
    pub(crate) connection: Connection,
    pub(crate) keyspace: Keyspace,
    pub(crate) settings: Settings,
}

impl Cache {
    /// A cache with the default settings. It connects in the background.
    ///
    /// # Errors
    /// If the URL is invalid.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        Self::builder(url).build()
    }

    /// A cache with other settings.
    pub fn builder(url: impl AsRef<str>) -> CacheBuilder {
        CacheBuilder::new(url.as_ref())
    }

    /// A cache that does nothing.
    #[must_use]
    pub const fn disabled() -> Self {
        Self(None)
    }

    pub(crate) fn assemble(connection: Connection, keyspace: Keyspace, settings: Settings) -> Self {
        Self(Some(Arc::new(Backend {
            connection,
            keyspace,
            settings,
        })))
    }

    /// For operations that mean nothing without Redis.
    pub(crate) fn backend(&self) -> Result<&Arc<Backend>, Error> {
        let disabled = || {
            Error::new(
                ErrorKind::Disabled,
                "this needs Redis, and the cache is disabled",
            )
        };
        self.0.as_ref().ok_or_else(disabled)
    }

    /// Waits for the connection, and for an answer over it.
    ///
    /// # Errors
    /// If Redis can't be reached.
    pub async fn ping(&self) -> Result<(), Error> {
        self.backend()?.connection.ping().await
    }

    /// Whether Redis can be reached just now.
    #[must_use]
    pub fn connection_state(&self) -> ConnectionState {
        self.0
            .as_ref()
            .map_or(ConnectionState::Disabled, |backend| {
                backend.connection.state()
            })
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(backend) => write!(f, "Cache({})", backend.connection.address()),
            None => f.write_str("Cache(disabled)"),
        }
    }
}
