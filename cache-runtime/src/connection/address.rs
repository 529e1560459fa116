//! Redis URLs.

use std::fmt;

use redis::{ConnectionInfo, IntoConnectionInfo, io::tcp::TcpSettings};
use url::Url;

use crate::{Error, ErrorKind};

/// Where Redis is and how to log in. Prints without the credentials.
#[derive(Clone)]
pub(crate) struct Address(ConnectionInfo);

impl Address {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let url = Url::parse(text).map_err(invalid)?;
        match url.scheme() {
            "redis" | "valkey" | "redis+unix" | "valkey+unix" | "unix" => {}
            _ => return Err(invalid("it must start with redis:// or redis+unix://")),
        }
        let info = url.into_connection_info().map_err(invalid)?;
        let no_delay = TcpSettings::default().set_nodelay(true);
        Ok(Self(info.set_tcp_settings(no_delay)))
    }

    pub(super) fn info(&self) -> &ConnectionInfo {
        &self.0
    }
}

/// The URL itself stays out of the message, because it may hold a password.
fn invalid(cause: impl fmt::Display) -> Error {
    let example = "redis://[user:password@]host[:port][/database]";
    let message = format!("invalid Redis URL: {cause}; the usual form is {example}");
    Error::new(ErrorKind::InvalidUrl, message)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.addr().fmt(f)
    }
}
