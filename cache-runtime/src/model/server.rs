//! What the commands in `store::commands` do to a key.

use super::{
    entry::{Held, ModelEntry, ModelValue, TagLife},
    scenario::Guard,
};
use crate::protocol::{Claim, Kind, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Acquire {
        claim: Claim,
        seen: Option<[u8; 18]>,
        /// With the value of another deploy that is to stay, if there is one.
        lease: ModelEntry,
    },
    Renew(Token),
    Store {
        value: ModelValue,
        older: Option<ModelValue>,
    },
    Release {
        token: Token,
        pauses: bool,
    },
    Discard(Token),
    Restore(Token, ModelValue),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Response {
    Ok,
    Nil,
    Number(i64),
    /// What `SET … GET` found.
    Found(Held),
    Error,
}

impl Operation {
    /// Runs it on a key, without the guard that is `missing`.
    pub(super) fn run(self, held: &mut Held, missing: Option<Guard>) -> Response {
        let (lease, before) = (held.lease(), *held);
        let own = |token| lease.filter(|lease| lease.token == token);
        let (after, number) = match self {
            Self::Acquire { claim, seen, lease } => {
                return acquire(held, claim, seen, lease, missing);
            }
            Self::Renew(token) => match own(token) {
                Some(lease) => (
                    Held::Entry(ModelEntry {
                        is_busy: true,
                        ..lease
                    }),
                    1,
                ),
                None => (before, 0),
            },
            Self::Store { value, older } => {
                let holder = lease
                    .map(|lease| lease.token)
                    .filter(|holder| holder.has_origin_of(value.token));
                let unchecked = (missing == Some(Guard::StoreChecksToken)).then_some(value.token);
                holder.or(unchecked).map_or((before, 0), |token| {
                    (Held::Entry(ModelValue { token, ..value }.entry(older)), 1)
                })
            }
            Self::Release { token, pauses } => match own(token) {
                Some(lease) if lease.is_usable() => (
                    Held::Entry(ModelEntry {
                        kind: Kind::Value,
                        is_busy: pauses,
                        ..lease
                    }),
                    1,
                ),
                Some(_) => (Held::Nothing, 0),
                None => (before, 0),
            },
            Self::Restore(token, value) => (
                own(token).map_or(before, |_| Held::Entry(value.entry(None))),
                0,
            ),
            Self::Discard(token) => (own(token).map_or(before, |_| Held::Nothing), 0),
        };
        *held = after;
        Response::Number(number)
    }
}

fn acquire(
    held: &mut Held,
    claim: Claim,
    seen: Option<[u8; 18]>,
    new: ModelEntry,
    missing: Option<Guard>,
) -> Response {
    let is_free = *held == Held::Nothing || missing == Some(Guard::CreateOnlyIfAbsent);
    let is_as_seen = || held.start() == seen;
    let moved = |kind, old| ModelEntry {
        kind,
        token: new.token,
        is_busy: true,
        ..old
    };
    let (entry, response) = match (claim, *held) {
        (Claim::Create, _) if is_free => (new, Response::Ok),
        (Claim::Create, _) => return Response::Nil,
        (Claim::CreateOrRead, _) if is_free => (new, Response::Nil),
        (Claim::CreateOrRead | Claim::Swap, Held::OtherType) => return Response::Error,
        (Claim::Swap, Held::Nothing) => (new, Response::Nil),
        (Claim::Swap, found) => (new, Response::Found(found)),
        (Claim::CreateOrRead, found) => return Response::Found(found),
        (Claim::TakeOver(slow), _) => match held.lease() {
            Some(old) if old.token == slow => (moved(old.kind, old), Response::Number(1)),
            _ if missing == Some(Guard::TakeoverNeedsSlowLease) => (new, Response::Number(1)),
            _ => return Response::Number(0),
        },
        (Claim::Beside(_), Held::Entry(old)) if is_as_seen() => {
            (moved(Kind::Reloading, old), Response::Number(1))
        }
        _ if new.older.is_some()
            && !is_as_seen()
            && missing != Some(Guard::KeepingNeedsUnchangedKey) =>
        {
            return Response::Number(0);
        }
        (_, Held::OtherType) => (new, Response::Number(2)),
        (_, found) if found == Held::Nothing || is_as_seen() => (new, Response::Number(1)),
        _ => return Response::Number(0),
    };
    *held = Held::Entry(entry);
    response
}

/// The one tag of the model's server.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(super) struct ModelTag {
    pub(super) current: Option<TagLife>,
    lives: TagLife,
}

impl ModelTag {
    pub(super) fn ensure(&mut self) -> TagLife {
        *self.current.get_or_insert_with(|| {
            self.lives += 1;
            self.lives
        })
    }
}
