//! One server: where it is, how to log in, and what it should turn out to be.

use std::fmt;

#[cfg(any(feature = "cluster", feature = "sentinel"))]
use redis::ConnectionAddr;
use redis::{ConnectionInfo, io::tcp::TcpSettings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Standalone,
    ClusterNode,
    Sentinel,
    /// The server that the sentinels name.
    Primary,
}

/// Prints without the credentials.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) info: ConnectionInfo,
    pub(super) role: Role,
}

impl Address {
    pub(super) fn new(info: ConnectionInfo, role: Role) -> Self {
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Self { info, role }
    }

    /// Another server, with the same login and TLS settings. An empty host means the same host.
    #[cfg(any(feature = "cluster", feature = "sentinel"))]
    pub(super) fn at(&self, other_host: &str, other_port: u16) -> Self {
        let mut addr = self.info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut addr
        {
            if !other_host.is_empty() {
                other_host.clone_into(host);
            }
            *port = other_port;
        }
        Self::new(self.info.clone().set_addr(addr), self.role)
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.info.addr() == other.info.addr()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.addr().fmt(f)
    }
}
