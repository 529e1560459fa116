//! A cache's settings.

use std::{fmt, time::Duration};

use crate::{
    Cache, Error,
    backend::Backend,
    connection::{Access, Connection, Topology},
    key::Keyspace,
};

/// The longest that any waiting time can be set to.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) timeout: Duration,
    pub(crate) max_wait: Duration,
    pub(crate) second_eviction_delay: Duration,
    pub(crate) max_value_size: usize,
    pub(crate) max_queued_evictions: usize,
    #[cfg(feature = "local")]
    pub(crate) local_capacity: usize,
}

/// The settings of a [`Cache`].
///
/// ```
/// # fn main() -> Result<(), cache_runtime::Error> {
/// # let server = cache_runtime::embedded::Server::start()?;
/// # let url = server.url();
/// use std::time::Duration;
///
/// let cache = cache_runtime::Cache::builder(url)
///     .namespace("shop")
///     .timeout(Duration::from_millis(200))
///     .build()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct CacheBuilder {
    url: String,
    access: Access,
    namespace: Option<String>,
    settings: Settings,
}

impl CacheBuilder {
    pub(crate) fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            access: Access::default(),
            namespace: None,
            settings: Settings {
                timeout: Duration::from_millis(500),
                max_wait: Duration::from_secs(10),
                second_eviction_delay: Duration::from_secs(2),
                max_value_size: 16 << 20,
                max_queued_evictions: 10_000,
                #[cfg(feature = "local")]
                local_capacity: 64 << 20,
            },
        }
    }

    /// Starts every key with `<namespace>:`, so that applications can share a server. None by default.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// How long Redis may take to answer before it counts as away. 500 ms by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How long a call waits for another's load before it takes the load over. 10 s by default.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.settings.max_wait = wait;
        self
    }

    /// How long after a failed or cancelled update its keys are evicted again, in case its commit was
    /// still on the way. 2 s by default.
    pub fn second_eviction_delay(mut self, delay: Duration) -> Self {
        self.settings.second_eviction_delay = delay;
        self
    }

    /// The largest encoded value that is stored, in bytes. Larger ones are returned uncached. 16 MiB by default.
    pub fn max_value_size(mut self, bytes: usize) -> Self {
        self.settings.max_value_size = bytes;
        self
    }

    /// How many undelivered evictions are remembered one by one. Past that they widen to clearing their
    /// prefixes. 10,000 by default.
    pub fn max_queued_evictions(mut self, evictions: usize) -> Self {
        self.settings.max_queued_evictions = evictions;
        self
    }

    /// How many bytes of `local` copies the process keeps, counted by their encoded size. 64 MiB by default.
    #[cfg(feature = "local")]
    pub fn local_capacity(mut self, bytes: usize) -> Self {
        self.settings.local_capacity = bytes;
        self
    }

    /// Trusts the certificate authorities in this PEM text, in place of the system's. For a `rediss` URL.
    #[cfg(feature = "tls")]
    pub fn tls_ca(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.access.tls.ca = Some(pem.into());
        self
    }

    /// Shows the servers this certificate chain, signing with this private key. Both are PEM text.
    /// For a `rediss` URL.
    #[cfg(feature = "tls")]
    pub fn tls_client_certificate(
        mut self,
        chain_pem: impl Into<Vec<u8>>,
        key_pem: impl Into<Vec<u8>>,
    ) -> Self {
        self.access.tls.client = Some((chain_pem.into(), key_pem.into()));
        self
    }

    /// Logs in to the sentinels. The login in the URL is the primary's, and they never get it. With
    /// `requirepass`, the user is `default`.
    #[cfg(feature = "sentinel")]
    pub fn sentinel_login(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.access.sentinel_login = Some((user.into(), password.into()));
        self
    }

    /// Makes the cache, which connects in the background.
    ///
    /// # Errors
    /// If the URL or a setting is invalid. Redis being away is no error: see [`Cache::ping`].
    pub fn build(self) -> Result<Cache, Error> {
        let settings = self.settings;
        let topology = Topology::new(&self.url, &self.access)?;
        let keyspace = self
            .namespace
            .as_deref()
            .map(Keyspace::within)
            .transpose()?;
        for (name, wait) in [
            ("timeout", settings.timeout),
            ("max_wait", settings.max_wait),
            ("second_eviction_delay", settings.second_eviction_delay),
        ] {
            if wait.is_zero() || wait > LONGEST_WAIT {
                let message =
                    format!("`{name}` is {wait:?}; it must be above zero and at most an hour");
                return Err(Error::invalid_input(message));
            }
        }
        let connection = Connection::open(topology, settings.timeout)?;
        let backend = Backend::start(connection, keyspace.unwrap_or_default(), settings);
        Ok(Cache::on(backend))
    }
}

/// Leaves out the URL, the logins and the keys.
impl fmt::Debug for CacheBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheBuilder")
            .field("namespace", &self.namespace)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
