//! What is the same for every key of a call.

use std::time::Duration;

use super::{
    action::{Action, Claim},
    body::Sources,
    format::{Encoding, Entry},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rules {
    pub(crate) purpose: Purpose,
    pub(crate) encoding: Encoding,
    /// Those of the reader's own loads, as far as they are known.
    pub(crate) sources: Sources,
    /// How far past its freshness a value may be served to this call.
    pub(crate) stale: Duration,
    /// `refresh_ahead`, or zero.
    pub(crate) reload_window: Duration,
    /// The cache's timeout.
    pub(crate) timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    Read,
    /// The same, and a hit also runs the body.
    Audit,
    /// Take a value if there is one, and neither wait nor load.
    Peek,
    /// Load, whatever is stored.
    Refresh,
    /// Replace a value that is still fresh, unless anything is in the way. No caller waits for it.
    ReloadAhead,
    /// Run an update, and store what it returns.
    Put,
    /// Store a value that the caller has already, if the key has none.
    Fill,
}

/// What has to be known of a value before it is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Proof {
    /// It depends on its declared tags at most, which were read with it.
    Given,
    Needed,
    /// Its dependencies may be incomplete.
    Impossible,
}

impl Purpose {
    /// Whether a caller waits for the key's value, and will run the body to get it.
    #[inline]
    pub(crate) fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::Audit | Self::Refresh)
    }

    /// Whether its body is a reader's, which counts towards `max_loads`.
    pub(crate) fn loads(self) -> bool {
        self.is_read() || self == Self::ReloadAhead
    }

    /// A call ends at the first action that it doesn't take.
    #[inline]
    pub(super) fn takes(self, action: Action) -> bool {
        use Action::{Acquire, Check, MakeTags, Read, RunBody, Serve, Settle};
        let is_leased = matches!(action, RunBody(Some(_)) | Settle(..));
        match self {
            Self::Read | Self::Audit | Self::Refresh | Self::Put => true,
            Self::Peek => matches!(action, Read | Check(_) | Serve(_)),
            Self::ReloadAhead => is_leased || matches!(action, Acquire(Claim::Beside(_))),
            Self::Fill => is_leased || matches!(action, MakeTags | Acquire(_)),
        }
    }
}

impl Proof {
    /// For a reader whose own loads have these sources.
    #[inline]
    pub(super) fn of(entry: &Entry<'_>, sources: Sources) -> Self {
        if !sources.are_met_by(entry.body.sources) {
            Self::Impossible
        } else if entry.body.dependencies.is_empty() {
            Self::Given
        } else {
            Self::Needed
        }
    }
}
