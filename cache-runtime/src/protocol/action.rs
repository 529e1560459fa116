//! What a call does next about one key.

use super::token::{ShortName, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    /// Read the entry and its declared tags.
    Read,
    /// Read all that the value depends on. If nothing has changed, it is served.
    Check(Served),
    /// Give the caller the value that was just read, or that came from another's load.
    Serve(Served),
    /// Give each declared tag a token, if it has none.
    MakeTags,
    /// Ask for the lease, with a token that has never been sent.
    Acquire(Claim),
    /// Wait for the load that holds this lease.
    Wait(Token, Patience),
    /// No lease is to be had: share a load with other callers in this process.
    Share,
    /// With this lease, or with none.
    RunBody(Option<Token>),
    /// The caller has its value. Run the body too, and compare.
    Audit,
    Settle(Token, Settlement),
    /// Delete the entry, because an update couldn't put its value there.
    Evict,
    /// The caller has its value, which is about to expire. Go on in another task, to replace it.
    ReloadAhead,
    /// The body failed, and no old value covers that.
    Fail,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Served {
    Fresh,
    /// Fresh, after waiting for another caller's load.
    Awaited,
    Stale,
}

/// The condition on which a lease is granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Claim {
    /// The key doesn't exist.
    Create,
    /// The same, for a key that hasn't been read. If it exists, the answer is a reading of it.
    CreateOrRead,
    /// The key still holds what was read, or nothing.
    Replace,
    /// The same, but the value that was read stays, for others to use meanwhile. The new token
    /// [carries its name](Token::beside).
    Beside(ShortName),
    /// This slow load still holds the key. The new token is its [successor](Token::successor).
    TakeOver(Token),
    /// None: an update replaces any string. The answer is what the key held.
    Swap,
}

impl Claim {
    /// The token to ask with, for the key at this place in its call. `fresh` is one that has never been sent.
    pub(crate) fn token(self, fresh: Token, place: usize) -> Token {
        let token = match self {
            Self::TakeOver(slow) => return slow.successor(fresh.short_name()),
            Self::Beside(value) => fresh.beside(value),
            _ => fresh,
        };
        if place == 0 { token } else { token.tentative() }
    }
}

/// How long to wait for a load, in multiples of `max_wait`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Patience {
    Single = 1,
    /// The call has seen this load taken over, so the body is known to be slow.
    Double = 2,
}

/// How a lease ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Settlement {
    Store,
    /// An old value beside the lease goes with it.
    Discard,
    /// An old value stays.
    Release,
    /// An old value stays, and nobody reloads it for a moment.
    ReleaseAndPause,
    /// Put back this value of another deploy, which the lease kept.
    RestoreKept(Part),
    /// Put back the whole entry that the lease replaced.
    RestoreReplaced,
}

/// One of an entry's two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Newer,
    Older,
}
