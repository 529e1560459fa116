//! Redis URLs. The scheme gives the topology, and a cluster or sentinels may have a list of hosts.

use super::{
    Access, Servers,
    url_parts::{self, DEFAULT_PORT},
};
use crate::{
    error::{Error, ErrorKind},
    transport::address::{Address, Endpoint, Role},
};

const TLS_TRANSPORTS: [&str; 2] = ["rediss", "valkeys"];

const SENTINEL_PORT: u16 = 26379;

const FEATURES: &[&str] = &[
    #[cfg(feature = "cluster")]
    "cluster",
    #[cfg(feature = "sentinel")]
    "sentinel",
    #[cfg(feature = "tls")]
    "tls",
];

pub(super) fn parse(text: &str, access: &Access) -> Result<Servers, Error> {
    let text = text.trim();
    if text.starts_with(['"', '\'', '`', '“', '‘']) {
        let cause =
            "remove the quotes around it: it must start with redis:// or another Redis scheme";
        return Err(invalid(Role::Standalone, cause));
    }
    let (scheme, rest) = text.split_once(':').unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let (transport, suffix) = scheme.split_once('+').unwrap_or((&scheme, ""));
    let is_tls = TLS_TRANSPORTS.contains(&transport);
    let is_known = is_tls || matches!(transport, "redis" | "valkey");
    let role = match suffix {
        "" if is_known || transport == "unix" => Role::Standalone,
        "unix" if is_known && !is_tls => Role::Standalone,
        "cluster" if is_known => Role::ClusterNode,
        "sentinel" if is_known => Role::Sentinel,
        _ => {
            let cause = "it must start with redis://, rediss:// (TLS), redis+unix://, \
                         redis+cluster:// or redis+sentinel://";
            return Err(invalid(Role::Standalone, cause));
        }
    };
    check_features(&scheme, |name| FEATURES.contains(&name))?;
    if transport == "unix" || suffix == "unix" {
        let socket = url_parts::unix_socket(rest).map_err(|cause| invalid(role, cause))?;
        return Ok(Servers::One(socket));
    }
    let parts = Parts::of(transport, rest, role, access)?;
    match role {
        #[cfg(feature = "cluster")]
        Role::ClusterNode => parts.cluster(),
        #[cfg(feature = "sentinel")]
        Role::Sentinel => parts.sentinel(),
        _ => parts.standalone(),
    }
}

pub(super) fn check_features(scheme: &str, is_on: impl Fn(&str) -> bool) -> Result<(), Error> {
    let (transport, suffix) = scheme.split_once('+').unwrap_or((scheme, ""));
    let needs = [
        matches!(suffix, "cluster" | "sentinel").then_some(suffix),
        TLS_TRANSPORTS.contains(&transport).then_some("tls"),
    ];
    let missing: Vec<_> = needs.into_iter().flatten().filter(|f| !is_on(f)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let message =
        format!("a {scheme}:// URL needs `features = {missing:?}` on cache-runtime in Cargo.toml");
    Err(Error::new(ErrorKind::InvalidUrl, message))
}

/// `<transport>://<login>@<hosts>/<path>`.
struct Parts<'a> {
    transport: &'a str,
    login: &'a str,
    hosts: Vec<&'a str>,
    path: &'a str,
    role: Role,
    access: &'a Access,
}

impl<'a> Parts<'a> {
    fn of(
        transport: &'a str,
        rest: &'a str,
        role: Role,
        access: &'a Access,
    ) -> Result<Self, Error> {
        let rest = rest.strip_prefix("//");
        let rest = rest.ok_or_else(|| invalid(role, "`//` must follow the scheme"))?;
        if rest.contains("://") {
            let cause =
                "write the scheme once, before the first host, and a / in a password as %2F";
            return Err(invalid(role, cause));
        }
        let cut = |text: &'a str, at: &[char]| text.split_at(text.find(at).unwrap_or(text.len()));
        let (authority, rest) = cut(rest, &['/', '?', '#']);
        // Part of the password would otherwise pass for a host or a service, which errors quote.
        if rest.contains('@') {
            let cause = "in a user name or password, write / as %2F, ? as %3F and # as %23";
            return Err(invalid(role, cause));
        }
        let (path, options) = cut(rest, &['?', '#']);
        check_options(options).map_err(|cause| invalid(role, cause))?;
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let hosts = hosts.split(',').map(str::trim).filter(|h| !h.is_empty());
        let hosts: Vec<_> = hosts.collect();
        if hosts.is_empty() {
            return Err(invalid(role, "it names no host"));
        }
        if hosts
            .iter()
            .any(|h| !h.starts_with('[') && h.matches(':').count() > 1)
        {
            let cause =
                "put an IPv6 address in [brackets], `@` after a password, and `,` between hosts";
            return Err(invalid(role, cause));
        }
        Ok(Self {
            transport,
            login,
            hosts,
            path: path.trim_matches('/'),
            role,
            access,
        })
    }

    fn server(&self, login: &str, host: &str, database: &str) -> Result<Address, Error> {
        let invalid = |cause| invalid(self.role, cause);
        let default_port = match self.role {
            Role::Sentinel => SENTINEL_PORT,
            _ => DEFAULT_PORT,
        };
        let (host, port) = url_parts::host_and_port(host, default_port).map_err(invalid)?;
        let endpoint = if TLS_TRANSPORTS.contains(&self.transport) {
            Endpoint::Tls(host, port)
        } else {
            Endpoint::Tcp(host, port)
        };
        url_parts::address(endpoint, login, database, self.role).map_err(invalid)
    }

    fn standalone(&self) -> Result<Servers, Error> {
        let [host] = self.hosts[..] else {
            let cause = "several hosts need redis+cluster:// or redis+sentinel://";
            return Err(invalid(self.role, cause));
        };
        self.server(self.login, host, self.path).map(Servers::One)
    }

    #[cfg(feature = "cluster")]
    fn cluster(&self) -> Result<Servers, Error> {
        if !matches!(self.path, "" | "0") {
            let cause = "a cluster has only database 0; use a namespace to keep applications apart";
            return Err(invalid(self.role, cause));
        }
        let seed = |host: &&str| self.server(self.login, host, "");
        let seeds = self.hosts.iter().map(seed).collect::<Result<_, Error>>()?;
        Ok(Servers::Cluster(seeds))
    }

    #[cfg(feature = "sentinel")]
    fn sentinel(&self) -> Result<Servers, Error> {
        let (name, database) = self.path.split_once('/').unwrap_or((self.path, ""));
        let name = percent_encoding::percent_decode_str(name).decode_utf8();
        let name = name.ok().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| invalid(self.role, "it names no service"))?;
        let sentinel = |host: &&str| {
            let mut sentinel = self.server("", host.trim_end_matches(':'), "")?;
            (sentinel.user, sentinel.password) = self.access.sentinel_login.clone().unzip();
            Ok(sentinel)
        };
        let mut primary = self.server(self.login, "primary.invalid", database)?;
        primary.role = Role::Primary;
        Ok(Servers::Sentinel(super::Service {
            name: name.into_owned(),
            sentinels: self
                .hosts
                .iter()
                .map(sentinel)
                .collect::<Result<_, Error>>()?,
            primary,
        }))
    }
}

/// Other clients' options are refused, because ignoring `?ssl=true` would send the password in the clear.
fn check_options(options: &str) -> Result<(), &'static str> {
    // The protocol is settled with the server.
    let is_harmless = |option: &str| option.is_empty() || option.starts_with("protocol=");
    if options.ends_with("#insecure") {
        Err(
            "certificates are checked unless the builder says otherwise: drop `#insecure`, and give a private CA to `tls_ca`",
        )
    } else if options.split(['?', '&', '#']).all(is_harmless) {
        Ok(())
    } else {
        Err(
            "it takes no options after `?` or `#`: TLS is rediss://, and settings go to `Cache::builder`",
        )
    }
}

/// The URL itself stays out of the message, because it may hold a password.
fn invalid(role: Role, cause: &str) -> Error {
    let form = match role {
        Role::Standalone => "redis://[user:password@]host[:port][/database]",
        Role::ClusterNode => "redis+cluster://[user:password@]host:port,host:port",
        Role::Sentinel | Role::Primary => {
            "redis+sentinel://[user:password@]host:port,host:port/service[/database]"
        }
    };
    let message = format!("invalid Redis URL: {cause}; the usual form is {form}");
    Error::new(ErrorKind::InvalidUrl, message)
}
