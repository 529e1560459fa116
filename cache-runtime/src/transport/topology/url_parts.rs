//! One server's address, from the parts of a URL.
//!
//! Users share one URL with redis-rs, so each part means what it does there, by the WHATWG URL standard.
//! The `url` crate would bring Unicode tables that Redis's schemes never use, and the small parsers follow
//! RFC 3986, which refuses a password with `@` or `^`.
//!
//! An error is a fixed text, because any part may be a misplaced password.

use std::net::Ipv6Addr;

use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::transport::address::{Address, Endpoint, Role};

pub(super) const DEFAULT_PORT: u16 = 6379;

type Parsed<T> = Result<T, &'static str>;

/// `login` is `user:password`, and either may be missing.
pub(super) fn address(endpoint: Endpoint, login: &str, path: &str, role: Role) -> Parsed<Address> {
    let (login, path) = (without_breaks(login), without_breaks(path));
    let (user, password) = login.split_once(':').unwrap_or((&login, ""));
    let decoded = |text| match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok((!text.is_empty()).then(|| text.into_owned())),
        Err(_) => Err("in a user name or password, write % as %25"),
    };
    let mut address = Address::new(endpoint, role);
    (address.user, address.password) = (decoded(user)?, decoded(password)?);
    address.database = match without_dots(trim_end(&path)).trim_matches('/') {
        "" => 0,
        number => database(number)?,
    };
    Ok(address)
}

/// From `host`, `host:port`, `[IPv6 address]` or `[IPv6 address]:port`.
pub(super) fn host_and_port(text: &str, default_port: u16) -> Parsed<(String, u16)> {
    let text = without_breaks(text);
    let (host, rest) = if let Some(bracketed) = text.strip_prefix('[') {
        let invalid = "the IPv6 address in [brackets] is invalid";
        let (host, rest) = bracketed.split_once(']').ok_or(invalid)?;
        let host: Ipv6Addr = host.parse().map_err(|_| invalid)?;
        (host.to_string(), rest)
    } else {
        let (host, rest) = text.split_at(text.find(':').unwrap_or(text.len()));
        (host_name(host)?, rest)
    };
    if matches!(&*host, "0.0.0.0" | "::") {
        return Err("0.0.0.0 and [::] are for listening: for this machine, write localhost");
    }
    let port = match rest.strip_prefix(':') {
        _ if matches!(rest, "" | ":") => Some(default_port),
        Some(digits) if !digits.starts_with('+') => digits.parse().ok(),
        _ => None,
    };
    Ok((host, port.ok_or("the port must be a number up to 65535")?))
}

fn host_name(name: &str) -> Parsed<String> {
    if name.is_empty() {
        Err("it names no host")
    } else if name.contains(['\0', ' ', '<', '>', '[', '\\', ']', '^', '|']) {
        Err("the host has a space or another character that no host name has")
    } else {
        Ok(utf8_percent_encode(name, CONTROLS).to_string())
    }
}

/// From what follows the scheme's colon: `///path?db=1&user=name&pass=password`.
#[cfg(unix)]
pub(super) fn unix_socket(text: &str) -> Parsed<Address> {
    use std::{collections::HashMap, ffi::OsString, os::unix::ffi::OsStringExt};

    let text = without_breaks(trim_end(text));
    let text = text.split('#').next().unwrap_or_default();
    let (location, options) = text.split_once('?').unwrap_or((text, ""));
    let path = socket_path(location)
        .ok_or("give the socket's whole path, as in redis+unix:///run/redis.sock")?;
    let path = OsString::from_vec(percent_decode_str(&without_dots(path)).collect());

    let options: HashMap<_, _> = form_urlencoded::parse(options.as_bytes()).collect();
    let option = |name: &str| options.get(name).map(ToString::to_string);
    if !matches!(
        option("protocol").as_deref(),
        None | Some("2" | "3" | "resp2" | "resp3")
    ) {
        return Err("`protocol` must be resp2 or resp3, or be left out");
    }
    let mut address = Address::new(Endpoint::Unix(path.into()), Role::Standalone);
    (address.user, address.password) = (option("user"), option("pass"));
    address.database = option("db").map_or(Ok(0), |number| database(&number))?;
    Ok(address)
}

#[cfg(not(unix))]
pub(super) fn unix_socket(_: &str) -> Parsed<Address> {
    Err("this platform has no Unix sockets")
}

/// From `/path`, `///path` or `//localhost/path`.
#[cfg(unix)]
fn socket_path(location: &str) -> Option<&str> {
    let Some(rest) = location.strip_prefix("//") else {
        return location.strip_prefix('/');
    };
    let (authority, path) = rest.split_once('/')?;
    let host = host_and_port(authority.rsplit('@').next()?, DEFAULT_PORT);
    let is_local = authority.is_empty() || host.is_ok_and(|(host, _)| host == "localhost");
    is_local.then_some(path)
}

fn database(number: &str) -> Parsed<i64> {
    number.parse().map_err(|_| "the database must be a number")
}

/// A URL may be wrapped over several lines.
fn without_breaks(text: &str) -> String {
    text.replace(['\t', '\n', '\r'], "")
}

fn trim_end(text: &str) -> &str {
    text.trim_end_matches(|c| c <= ' ')
}

/// The path from the root, with `.` and `..` resolved.
fn without_dots(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/') {
        match &*percent_decode_str(segment).decode_utf8_lossy() {
            "." => {}
            ".." => _ = kept.pop(),
            _ => kept.push(segment),
        }
    }
    format!("/{}", kept.join("/"))
}
