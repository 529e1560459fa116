//! Which servers there are, as the URL and the builder describe them.

#[cfg(test)]
mod like_redis_rs;
#[cfg(test)]
mod tests;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "tls")]
mod unverified;
mod url;
mod url_parts;

use std::{fmt, sync::Arc};

use super::{
    address::{Address, Role},
    login::Provider,
};
use crate::error::Error;

/// Prints without the credentials.
#[derive(Clone)]
pub(crate) struct Topology(pub(super) Servers);

#[derive(Clone)]
pub(super) enum Servers {
    One(Address),
    /// The nodes to ask for the others.
    #[cfg(feature = "cluster")]
    Cluster(Vec<Address>),
    #[cfg(feature = "sentinel")]
    Sentinel(Service),
}

/// A primary that sentinels watch.
#[cfg(feature = "sentinel")]
#[derive(Clone)]
pub(super) struct Service {
    pub(super) name: String,
    pub(super) sentinels: Vec<Address>,
    /// Right but for its host and port.
    pub(super) primary: Address,
}

/// What a connection needs, and a URL has no place for.
#[derive(Clone, Default)]
pub(crate) struct Access {
    pub(crate) provider: Option<Arc<Provider>>,
    /// A key of the cache that is no entry's, for checking what the user may do.
    pub(crate) probe_key: Arc<[u8]>,
    #[cfg(feature = "tls")]
    pub(crate) tls: tls::Certificates,
    /// A user name and a password.
    #[cfg(feature = "sentinel")]
    pub(crate) sentinel_login: Option<(String, String)>,
}

impl Topology {
    pub(crate) fn new(url: &str, access: &Access) -> Result<Self, Error> {
        let mut servers = url::parse(url, access)?;
        #[cfg(feature = "tls")]
        let tls = access.tls.settings(
            servers
                .addresses()
                .iter()
                .any(|address| matches!(address.endpoint, super::address::Endpoint::Tls(..))),
        )?;
        for address in servers.addresses() {
            #[cfg(feature = "tls")]
            address.tls.clone_from(&tls);
            address.probe_key = Arc::clone(&access.probe_key);
            if address.role != Role::Sentinel {
                address.provider.clone_from(&access.provider);
                address.has_escapes = url.rsplit_once('@').is_some_and(|(s, _)| s.contains('%'));
            }
        }
        #[cfg(feature = "sentinel")]
        if access.sentinel_login.is_some() && !matches!(servers, Servers::Sentinel(_)) {
            let message =
                "`sentinel_login` is set, but the URL doesn't start with redis+sentinel://";
            return Err(Error::invalid_input(message));
        }
        Ok(Self(servers))
    }
}

impl Servers {
    fn addresses(&mut self) -> Vec<&mut Address> {
        match self {
            Self::One(address) => vec![address],
            #[cfg(feature = "cluster")]
            Self::Cluster(seeds) => seeds.iter_mut().collect(),
            #[cfg(feature = "sentinel")]
            Self::Sentinel(service) => {
                let sentinels = service.sentinels.iter_mut();
                sentinels.chain([&mut service.primary]).collect()
            }
        }
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Servers::One(address) => address.fmt(f),
            #[cfg(feature = "cluster")]
            Servers::Cluster(seeds) => f.write_str(&list(seeds)),
            #[cfg(feature = "sentinel")]
            Servers::Sentinel(service) => {
                write!(f, "{}/{}", list(&service.sentinels), service.name)
            }
        }
    }
}

#[cfg(any(feature = "cluster", feature = "sentinel"))]
fn list(addresses: &[Address]) -> String {
    let names: Vec<_> = addresses.iter().map(Address::to_string).collect();
    names.join(",")
}
