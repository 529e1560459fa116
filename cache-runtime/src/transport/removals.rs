//! Telling whether any key was deleted, expired or evicted between two moments.

use futures_util::future::try_join_all;

use super::{failure, info, server::RemoteServer, wire::Command};
use crate::error::{Error, ErrorKind};

/// `SCAN` is among them because clearing a prefix that has no keys sends nothing else.
const DELETING_COMMANDS: [&str; 6] = ["del", "unlink", "getdel", "flushdb", "flushall", "scan"];

/// What every primary has removed so far.
///
/// If two snapshots are equal, no key expired or was evicted between them, and no client or script tried to
/// delete one, even an absent one. They don't show a key that was overwritten, renamed or given an expiry in
/// the past, and `CONFIG RESETSTAT` can bring the counts back to what they were.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Removals(Vec<RemovalCounts>);

/// Those of one primary.
#[derive(Debug, PartialEq, Eq)]
struct RemovalCounts {
    /// Another process has other counts, which may be equal by chance.
    run_id: String,
    expired: u64,
    evicted: u64,
    /// For each of [`DELETING_COMMANDS`].
    calls: Vec<u64>,
}

impl Removals {
    pub(super) async fn of(
        primaries: impl IntoIterator<Item = &RemoteServer>,
    ) -> Result<Self, Error> {
        let counts = try_join_all(primaries.into_iter().map(RemovalCounts::ask));
        counts.await.map(Self)
    }
}

impl RemovalCounts {
    async fn ask(server: &RemoteServer) -> Result<Self, Error> {
        let question = Command::new("INFO").arg(("server", "stats", "commandstats"));
        let (_, mut replies) = server.send(vec![question]).await;
        // Only now, because a server isn't known to be a proxy until it is connected.
        if server.is_proxy() {
            return Err(unknown(
                "this address is a proxy's, so it may have several servers behind it",
            ));
        }
        let reply = replies.pop().ok_or_else(failure::missing_reply)??;
        let is_denied = matches!(reply.refusal(), Some(("ERR" | "NOPERM", _)));
        match failure::accepted(reply) {
            Err(refusal) if is_denied && refusal.kind() == ErrorKind::Refused => {
                Err(unknown(&refusal.to_string()))
            }
            reply => Self::read(&failure::parse::<String>(reply?)?),
        }
    }

    fn read(reply: &str) -> Result<Self, Error> {
        let missing = |what: &str| unknown(&format!("this server doesn't show {what}"));
        let field = |name| info::field(reply, name).ok_or_else(|| missing(name));
        let count = |name| field(name)?.parse().map_err(|_| missing(name));
        // A command has no line until it is first called, but connecting has called some.
        if !reply.lines().any(|line| line.starts_with("cmdstat_")) {
            return Err(missing("command statistics"));
        }
        let calls = DELETING_COMMANDS.iter().map(|command| {
            let line = info::field(reply, &format!("cmdstat_{command}")).unwrap_or("calls=0");
            let calls = line.split(',').find_map(|item| item.strip_prefix("calls="));
            let calls = calls.and_then(|calls| calls.parse().ok());
            calls.ok_or_else(|| missing("command statistics"))
        });
        Ok(Self {
            run_id: field("run_id")?.to_owned(),
            expired: count("expired_keys")?,
            evicted: count("evicted_keys")?,
            calls: calls.collect::<Result<_, _>>()?,
        })
    }
}

fn unknown(cause: &str) -> Error {
    let message = format!("can't tell from `INFO` whether keys were removed: {cause}");
    Error::new(ErrorKind::Unsupported, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_lacks_a_count_names_it() {
        let whole =
            "run_id:a1\r\nexpired_keys:1\r\nevicted_keys:2\r\ncmdstat_del:calls=3,usec=9\r\n";
        assert_eq!(
            RemovalCounts::read(whole).unwrap().calls,
            [3, 0, 0, 0, 0, 0]
        );
        for (left_out, named) in [
            ("run_id", "run_id"),
            ("evicted_keys", "evicted_keys"),
            ("cmdstat_", "command statistics"),
            ("calls=", "command statistics"),
        ] {
            let error = RemovalCounts::read(&whole.replace(left_out, "")).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            assert!(error.to_string().contains(named), "{error}");
        }
    }
}
