//! A URL means to us what it means to redis-rs, and one that redis-rs refuses is refused.

use proptest::{prelude::*, string::string_regex, test_runner::RngSeed};
use redis::{ConnectionAddr, IntoConnectionInfo};

use super::{Access, Servers, Topology};
use crate::{error::ErrorKind, transport::address::Endpoint};

/// The endpoint, the user, the password and the database.
type Settings = (Endpoint, Option<String>, Option<String>, i64);

fn ours(url: &str) -> Option<Settings> {
    match Topology::new(url, &Access::default()) {
        Ok(Topology(Servers::One(one))) => {
            Some((one.endpoint, one.user, one.password, one.database))
        }
        other => {
            let error = other.err().expect("the URL names one server");
            assert_eq!(error.kind(), ErrorKind::InvalidUrl);
            assert!(!format!("{error} {error:?}").contains("hunter"), "{error}");
            None
        }
    }
}

fn theirs(url: &str) -> Option<Settings> {
    let info = url.into_connection_info().ok()?;
    let endpoint = match info.addr().clone() {
        ConnectionAddr::Tcp(host, port) => Endpoint::Tcp(host, port),
        #[cfg(unix)]
        ConnectionAddr::Unix(path) => Endpoint::Unix(path),
        other => panic!("no URL here names {other}"),
    };
    let settings = info.redis_settings();
    let user = settings.username().map(str::to_owned);
    let password = settings.password().map(str::to_owned);
    Some((endpoint, user, password, settings.db()))
}

/// A bare pattern would be compiled again for each case.
fn text(pattern: &str) -> impl Strategy<Value = String> + use<> {
    string_regex(pattern).unwrap()
}

/// Without `/`, `?` and `#`, which end the host.
const LOGIN: &str =
    "(([a-z]{0,3}:)?(hunter|[ -\"$-.0->@-~]|[:@%é密\t\n\x01]|%[2-7][0-9a-fA-F]|%C3%A9|%ff){0,5}@)?";

/// Without `,` and spaces at the ends, which we take for a list.
const HOST: &str = "localhost|Cache-1\\.Example\\.com\\.?|xn--bcher-kva\\.de|[01]\\.0\\.0\\.[01]|0x7f\\.1|\
                    [a-z]([ -\"$-+.0-9;->A-~\t][a-z])?|b[ü密\x00\x01\x7f]cher\\.de|\
                    \\[(::|::1|0::0|FD00:0:0::0A|::ffff:10\\.0\\.0\\.0?1|fe80::1%25eth0)\\]|\
                    \\[([0-9a-f]{1,5}:){0,7}:?(:[0-9a-f]{1,2}){0,3}\\]?|";
const PORT: &str = "(:(6379|0{0,6}[0-9]{1,5}|6553[56]|[-+x][0-9]|6\n3)?)?";
const DATABASE: &str = "(/{1,2}([0-9]{1,2}|[-+0][0-9]|9{19}|\\.|\\.\\.|%2e|%31|x|1\t2)?){0,2}";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2048,
        rng_seed: RngSeed::Fixed(6379),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_tcp_url_means_the_same(
        start in text("[ \n]?(redis|valkey|REDIS|Valkey)://"),
        (login, host, port, database) in (text(LOGIN), text(HOST), text(PORT), text(DATABASE)),
        end in text("(\\?(protocol=(resp)?[23])?)?[ \r\n]{0,2}"),
    ) {
        let url = format!("{start}{login}{host}{port}{database}{end}");
        // We refuse `host://`, as a scheme that is written twice.
        prop_assume!(url.matches("://").count() == 1);
        prop_assert_eq!(ours(&url), theirs(&url), "{:?}", url);
    }

    #[test]
    fn a_unix_url_means_the_same(
        start in text(" ?(unix|redis\\+unix|valkey\\+unix|Redis\\+UNIX):"),
        host in text("//|//|//|//((:hunter)?@)?(localhost|LOCALHOST|run)?(:1|:x)?|/|"),
        path in text("(/(run|r\\.sock|\\.|\\.\\.|%2e%2E|a b|é|%20|%2F|%ff|%|\\+|@|\\\\|\t)?){0,4}"),
        options in text("(\\?((db=(1|2|-1|%33|\\+1|x|)|protocol=(3|resp2|hunter)|(user|pass|p%61ss|other)(=(hunter|[ -~é\n]|%2[56B]|%ff){0,4})?)&{1,2}){0,3})?"),
        end in text("(db=4|pass=hunter)?(#[a-z?=]{0,3})?[ \n\x01]?"),
    ) {
        let url = format!("{start}{host}{path}{options}{end}");
        prop_assert_eq!(ours(&url), theirs(&url), "{:?}", url);
    }
}
