//! What kind of server is behind an address, and so which forms of a command it takes.

use parking_lot::Mutex;

use super::era::History;

/// What a server answered to the first commands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// RESP3 brings the pushes that tell of invalidations.
    Resp3,
    /// It takes RESP3, and says that it is a proxy, as newer Envoy does.
    Resp3Proxy,
    /// It refuses `HELLO` or RESP3, as older Envoy does.
    Resp2,
    /// It closes the connection on any command that it doesn't know, as twemproxy does.
    ClosingProxy,
}

/// Which keys may share a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grouping {
    Any,
    /// A cluster node refuses keys of different slots, and even keys of one slot while that is moving.
    /// So each key has an `MGET` of its own, and scripts are merged only within a slot.
    BySlot,
    /// A proxy may spread keys over servers, by a rule that we don't know. So each key has an `MGET` of
    /// its own, and scripts are merged only if they start with the same key.
    ByKey,
}

/// How a read gets the server's clock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ClockSource {
    TimeCommand,
    /// Slower, but it reaches the key's own server, and needs no `TIME`.
    Script,
}

/// How a value can replace its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storing {
    ByScript,
    /// With `SET … IFEQ` too. Its sender has to know the server's clock.
    BySet,
}

impl Storing {
    /// From the reply to `HELLO`. Trying the option isn't safe, because another kind of server might ignore it.
    pub fn of(server: &str, version: &str) -> Self {
        let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
        let version: [u32; 2] = [(); 2].map(|()| numbers.next().unwrap_or(0));
        match server {
            "redis" if version >= [8, 4] => Self::BySet,
            "valkey" if version >= [8, 1] => Self::BySet,
            _ => Self::ByScript,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Profile {
    pub dialect: Dialect,
    pub grouping: Grouping,
    pub clock: ClockSource,
    pub history: History,
    pub storing: Storing,
}

impl Profile {
    /// `grouping` is what the URL implies.
    pub fn new(dialect: Dialect, grouping: Grouping, history: History, storing: Storing) -> Self {
        let profile = Self {
            dialect,
            grouping,
            clock: ClockSource::TimeCommand,
            history,
            storing,
        };
        match dialect {
            Dialect::Resp3 => profile,
            Dialect::Resp3Proxy | Dialect::Resp2 | Dialect::ClosingProxy => {
                profile.with_keys_apart()
            }
        }
    }

    /// For an address that may have several servers behind it, each with its own clock.
    pub fn with_keys_apart(self) -> Self {
        match self.grouping {
            Grouping::BySlot => self,
            Grouping::Any | Grouping::ByKey => Self {
                grouping: Grouping::ByKey,
                storing: Storing::ByScript,
                ..self.without_time()
            },
        }
    }

    pub fn without_time(self) -> Self {
        Self {
            clock: ClockSource::Script,
            ..self
        }
    }
}

/// The profile of one server, which its pipes narrow when a command is refused. A new connection starts afresh.
pub(super) struct SharedProfile(Mutex<Profile>);

impl SharedProfile {
    pub fn new(profile: Profile) -> Self {
        Self(Mutex::new(profile))
    }

    pub fn get(&self) -> Profile {
        *self.0.lock()
    }

    pub fn change(&self, change: impl FnOnce(Profile) -> Profile) {
        let mut profile = self.0.lock();
        *profile = change(*profile);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_versions_that_have_it_get_a_comparing_set() {
        for (server, version, expected) in [
            ("redis", "7.4.2", Storing::ByScript),
            ("redis", "8.2.10", Storing::ByScript),
            ("redis", "8.4.0", Storing::BySet),
            ("redis", "8.10.1", Storing::BySet),
            ("redis", "10.0.0", Storing::BySet),
            ("redis", "unstable", Storing::ByScript),
            ("valkey", "8.0.4", Storing::ByScript),
            ("valkey", "8.1.0", Storing::BySet),
            ("dragonfly", "9.0.0", Storing::ByScript),
        ] {
            assert_eq!(Storing::of(server, version), expected, "{server} {version}");
        }
    }
}
