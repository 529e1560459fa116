//! The fixed start of an entry, which the scripts in `store/lua` read and write too.
//!
//! | Offset | Field |
//! |---|---|
//! | 0 | `1L` a bare lease, `2V` a value, `2R` a lease beside the old value. The digit is the format's number |
//! | 2 | the [`Token`] of the latest lease |
//! | 18, 24, 30 | busy, fresh and usable until: Redis's clock in milliseconds, 6 big-endian bytes each |

use std::time::Duration;

use super::token::{EraBits, ShortName, Token};

pub(crate) const HEAD_SIZE: usize = 36;

/// Milliseconds on a Redis server's clock. Never compared with this machine's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ServerTime(pub(crate) u64);

impl ServerTime {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    pub(crate) fn until(self, later: Self) -> Duration {
        Duration::from_millis(later.0.saturating_sub(self.0))
    }

    pub(super) fn minus(self, duration: Duration) -> Self {
        let millis = duration.as_millis().try_into().unwrap_or(u64::MAX);
        Self(self.0.saturating_sub(millis))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Value,
    Lease,
    Reloading,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Head {
    pub(crate) kind: Kind,
    pub(crate) token: Token,
    /// When the lease lapses or, on a value, when the pause after a failed reload ends.
    pub(crate) busy_until: ServerTime,
    pub(crate) fresh_until: ServerTime,
    pub(crate) usable_until: ServerTime,
}

/// The head of a value that is fresh and usable until these times.
pub(crate) fn value_head(token: Token, times: [ServerTime; 2]) -> [u8; HEAD_SIZE] {
    let mut head = [0; HEAD_SIZE];
    head[..2].copy_from_slice(b"\x02V");
    head[2..18].copy_from_slice(&token.0);
    for (field, time) in head[24..].chunks_mut(6).zip(times) {
        field.copy_from_slice(&time.0.to_be_bytes()[2..]);
    }
    head
}

impl Head {
    #[inline]
    pub(crate) fn parse(entry: &[u8]) -> Option<Self> {
        let head: &[u8; HEAD_SIZE] = entry.first_chunk()?;
        let time = |at: usize| {
            let mut bytes = [0; 8];
            bytes[2..].copy_from_slice(&head[at..at + 6]);
            ServerTime(u64::from_be_bytes(bytes))
        };
        Some(Self {
            kind: match head {
                [1, b'L', ..] => Kind::Lease,
                [2, b'V', ..] => Kind::Value,
                [2, b'R', ..] => Kind::Reloading,
                _ => return None,
            },
            token: Token(*head[2..].first_chunk()?),
            busy_until: time(18),
            fresh_until: time(24),
            usable_until: time(30),
        })
    }

    /// The token that a dependency on this value records. `None` for a value that isn't in Redis.
    pub(crate) fn value_name(self) -> Option<Token> {
        match self.kind {
            _ if self.token == Token::NONE => None,
            Kind::Value => Some(self.token),
            Kind::Reloading => Some(self.short_name().into()),
            Kind::Lease => None,
        }
    }

    pub(super) fn short_name(self) -> ShortName {
        match self.kind {
            Kind::Reloading => self.token.name_of_old_value(),
            Kind::Value | Kind::Lease => self.token.short_name(),
        }
    }

    /// Whether the value that had this name is still here. A takeover changes half of the token, and either load's
    /// value may be the stored one, so that half doesn't count.
    pub(crate) fn has_fresh_value(self, name: Token, now: ServerTime, era: EraBits) -> bool {
        let is_the_same = match self.kind {
            Kind::Value => self.token.has_origin_of(name),
            Kind::Reloading => self.short_name() == name.short_name(),
            Kind::Lease => false,
        };
        is_the_same && now < self.fresh_until && self.token.is_of(era)
    }
}
