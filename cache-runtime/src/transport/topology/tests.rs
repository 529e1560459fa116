//! The URL parser, which connects to nothing.

use std::fmt::Write;

use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};

use super::{Access, Servers, Topology, url::check_features};
use crate::{
    error::{Error, ErrorKind},
    transport::address::Endpoint,
};

/// What a URL means.
#[derive(Clone, Debug, PartialEq)]
struct Meaning {
    is_tls: bool,
    suffix: &'static str,
    user: Option<String>,
    password: Option<String>,
    hosts: Vec<(String, u16)>,
    service: Option<String>,
    database: i64,
}

fn read(url: &str) -> Result<Meaning, Error> {
    let Topology(servers) = Topology::new(url, &Access::default())?;
    let (suffix, primary, listed, service) = match servers {
        Servers::One(address) => ("", address.clone(), vec![address], None),
        #[cfg(feature = "cluster")]
        Servers::Cluster(seeds) => ("+cluster", seeds[0].clone(), seeds, None),
        #[cfg(feature = "sentinel")]
        Servers::Sentinel(service) => {
            for sentinel in &service.sentinels {
                assert_eq!(sentinel.password, None);
            }
            (
                "+sentinel",
                service.primary,
                service.sentinels,
                Some(service.name),
            )
        }
    };
    let hosts = listed.iter().map(|address| match &address.endpoint {
        Endpoint::Tcp(host, port) | Endpoint::Tls(host, port) => (host.clone(), *port),
        #[cfg(unix)]
        Endpoint::Unix(_) => (address.to_string(), 0),
    });
    Ok(Meaning {
        is_tls: matches!(primary.endpoint, Endpoint::Tls(..)),
        suffix,
        user: primary.user,
        password: primary.password,
        hosts: hosts.collect(),
        service,
        database: primary.database,
    })
}

impl Meaning {
    /// With default ports left out.
    fn url(&self, spell: impl Fn(&str) -> String, comma: &str) -> String {
        let spelled = |text: &Option<String>| text.as_deref().map(&spell).unwrap_or_default();
        let default_port = if self.service.is_some() { 26379 } else { 6379 };
        let host = |(host, port): &(String, u16)| {
            let host = if host.contains(':') {
                format!("[{host}]")
            } else {
                host.clone()
            };
            if *port == default_port {
                host
            } else {
                format!("{host}:{port}")
            }
        };
        let transport = if self.is_tls { "rediss" } else { "redis" };
        let mut url = format!("{transport}{}://", self.suffix);
        if self.password.is_some() {
            _ = write!(url, "{}:{}@", spelled(&self.user), spelled(&self.password));
        }
        url += &self.hosts.iter().map(host).collect::<Vec<_>>().join(comma);
        if let Some(service) = &self.service {
            _ = write!(url, "/{}", encoded(service));
        }
        if self.database != 0 {
            _ = write!(url, "/{}", self.database);
        }
        url
    }
}

fn encoded(text: &str) -> String {
    text.bytes().fold(String::new(), |mut all, byte| {
        _ = write!(all, "%{byte:02X}");
        all
    })
}

/// Any that this build's features allow.
fn meanings(passwords: &'static str) -> impl Strategy<Value = Meaning> {
    let suffixes = select(vec![
        "",
        #[cfg(feature = "cluster")]
        "+cluster",
        #[cfg(feature = "sentinel")]
        "+sentinel",
    ]);
    let host = "[a-z]{1,6}(-[0-9])?(\\.[a-z]{2,4}){0,2}|10\\.0\\.0\\.[1-9]|::1|fd00::[1-9a-f]";
    let hosts = vec(
        (host, prop_oneof![Just(6379), Just(26379), 1..=u16::MAX]),
        1..4,
    );
    let login = option::weighted(0.8, (option::of("[a-z]{1,6}"), passwords));
    let parts = (any::<bool>(), suffixes, login, hosts, "\\PC{1,8}", 0..3_i64);
    parts.prop_map(|(is_tls, suffix, login, mut hosts, service, database)| {
        hosts.truncate(if suffix.is_empty() { 1 } else { 3 });
        let (user, password) = login.unzip();
        Meaning {
            is_tls: is_tls && cfg!(feature = "tls"),
            suffix,
            user: user.flatten(),
            password,
            hosts,
            service: (suffix == "+sentinel").then_some(service),
            database: if suffix == "+cluster" { 0 } else { database },
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(6379),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_url_reads_back_as_it_was_meant(meaning in meanings("\\PC{1,12}")) {
        prop_assert_eq!(read(&meaning.url(encoded, ",")).unwrap(), meaning);
    }

    #[test]
    fn spaces_capitals_and_a_last_slash_change_nothing(
        meaning in meanings("\\PC{1,12}"),
        (before, comma, after) in ("[ \t\n]{0,2}", " ?, ?", "/?[ \r\n]{0,2}"),
    ) {
        let url = meaning.url(encoded, &comma).replacen("redis", "Redis", 1);
        prop_assert_eq!(read(&format!("{before}{url}{after}")).unwrap(), meaning);
    }

    /// Without `%`, which starts an escape.
    #[test]
    fn an_unescaped_password_works_unless_it_could_end_the_host(meaning in meanings("[ -$&-~é]{1,12}")) {
        let is_ambiguous = meaning.password.as_ref().is_some_and(|p| p.contains(['/', '?', '#']));
        match read(&meaning.url(str::to_owned, ",")) {
            Ok(read) => prop_assert_eq!(read, meaning),
            Err(error) => prop_assert!(is_ambiguous && error.to_string().contains("%2F"), "{error}"),
        }
    }

    #[test]
    fn nothing_printed_shows_a_password(
        meaning in meanings("(hunter)?[:/?#@,%\\[\\] 0-9]{0,3}hunter[:/?#@,%\\[\\] 0-9]{0,3}"),
        tail in "[:/?#@,%=&a-z0-9]{0,6}",
    ) {
        let url = meaning.url(str::to_owned, ",") + &tail;
        let printed = match Topology::new(&url, &Access::default()) {
            Ok(topology) => topology.to_string(),
            Err(error) => format!("{error} {error:?}"),
        };
        prop_assert!(!printed.contains("hunter"), "{printed}");
    }

    #[test]
    fn any_text_is_a_url_or_an_error_about_one(
        text in "((rediss?|valkey|unix)(\\+(cluster|sentinel|unix))?:/{0,3})?([:/?#@,%\\[\\]. a0]|\\PC){0,16}",
    ) {
        if let Err(error) = read(&text) {
            prop_assert_eq!(error.kind(), ErrorKind::InvalidUrl);
        }
    }
}

#[test]
fn mistakes_get_their_fix() {
    let mistakes = [
        ("localhost:6379", "must start with redis://"),
        ("\"redis://localhost\"", "must start with redis://"),
        ("redis:localhost", "`//`"),
        ("redis://:secret@", "no host"),
        ("redis://::1:6379", "[brackets]"),
        ("redis://a:1,b:2", "redis+cluster://"),
        ("redis://a:99999", "port"),
        ("redis://0.0.0.0", "localhost"),
        ("redis://:%ff@a", "%25"),
        #[cfg(unix)]
        ("redis+unix://run/r.sock", "whole path"),
        ("redis://a/zero", "database"),
        ("redis://a?ssl=true", "rediss://"),
        ("redis://a#insecure", "tls_ca"),
        #[cfg(feature = "cluster")]
        ("redis+cluster://a:1,redis://b:2", "scheme once"),
        #[cfg(feature = "cluster")]
        ("redis+cluster://a:1 b:2", "`,` between hosts"),
        #[cfg(feature = "cluster")]
        ("redis+cluster://a:1/3", "namespace"),
        #[cfg(feature = "sentinel")]
        ("redis+sentinel://a:1", "no service"),
        #[cfg(not(feature = "cluster"))]
        ("redis+cluster://a:1", r#"features = ["cluster"]"#),
        #[cfg(not(feature = "sentinel"))]
        ("redis+sentinel://a:1/s", r#"features = ["sentinel"]"#),
        #[cfg(not(feature = "tls"))]
        ("rediss://a", r#"features = ["tls"]"#),
    ];
    for (url, fix) in mistakes {
        let error = read(url).unwrap_err();
        assert!(error.to_string().contains(fix), "{url}: {error}");
    }
}

#[test]
fn only_the_missing_features_are_named() {
    for (scheme, on, missing) in [
        ("rediss+cluster", "", r#"["cluster", "tls"]"#),
        ("rediss+cluster", "tls", r#"["cluster"]"#),
        ("redis+sentinel", "cluster", r#"["sentinel"]"#),
        ("valkeys", "", r#"["tls"]"#),
    ] {
        let error = check_features(scheme, |name| name == on).unwrap_err();
        assert!(error.to_string().contains(missing), "{error}");
    }
}

#[test]
fn redis_rs_urls_keep_their_meaning() {
    assert_eq!(
        read("valkey://a/?protocol=resp3").unwrap(),
        read("redis://a:6379/0").unwrap()
    );
    if cfg!(unix) {
        let socket = read("redis+unix:///run/r.sock?db=2&pass=a@b").unwrap();
        assert_eq!(socket.hosts[0].0, "/run/r.sock");
        assert_eq!(
            (socket.database, socket.password.as_deref()),
            (2, Some("a@b"))
        );
    }
}
