//! Which of an entry's two values a call tries, and which it keeps when it stores its own.
//!
//! During a rolling deploy one key holds a value for each version of the program. Only decoding shows
//! whose shape a value has, so a call offers them to its caller in turn.

use super::{
    action::{Action, Part, Served},
    format::{Encoding, Entry},
    head::{Kind, ServerTime},
};

/// Why a value that was offered isn't the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Rejection {
    /// It has another shape, or may lack some dependencies. It may serve another version of the program.
    NotOurs,
    Outdated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Choice {
    /// `None` for a value that came from another caller's load, and not from a read.
    pub offered: Option<Part>,
    untried: Untried,
    pub kept: Option<Part>,
    /// False while the newer value is being replaced. Taking that lease cancels the reload, so keeping the value
    /// would undo a `refresh`.
    may_keep_newer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Untried {
    Nothing,
    Older,
    /// The older value, if the clock shows it to be fresh.
    OlderByClock,
    /// What the call would have done without the older value.
    Newer(Action),
}

impl Choice {
    pub const NONE: Self = Self {
        offered: None,
        untried: Untried::Nothing,
        kept: None,
        may_keep_newer: false,
    };

    /// `action` is what the newer value alone calls for. Gives the action for the two together.
    #[inline]
    pub fn of(
        entry: &Entry<'_>,
        (encoding, stamp): (Encoding, &[u8]),
        now: Option<ServerTime>,
        action: Action,
    ) -> (Self, Action) {
        let mut choice = Self {
            offered: Some(Part::Newer),
            may_keep_newer: entry.head.kind == Kind::Value,
            ..Self::NONE
        };
        // Without a clock, an expired value is still dropped by the second store after its end.
        let is_alive =
            |part: &Entry<'_>| now.unwrap_or_else(|| entry.stored_at()) < part.head.usable_until;
        if choice.may_keep_newer && !encoding.wrote(entry) && is_alive(entry) {
            choice.kept = Some(Part::Newer);
        }
        let Some(older) = entry.older().filter(is_alive) else {
            return (choice, action);
        };
        if older.stamp == stamp || !encoding.wrote(&older) {
            choice.kept.get_or_insert(Part::Older);
        }
        let expires_on_time =
            entry.head.kind == Kind::Value && older.head.fresh_until == entry.expiry();
        let untried = match now {
            _ if older.stamp != stamp => return (choice, action),
            Some(now) if now >= older.head.fresh_until => return (choice, action),
            None if !expires_on_time => Untried::OlderByClock,
            _ => Untried::Older,
        };
        match (action, untried) {
            (Action::Serve(Served::Fresh | Served::Awaited), _) => {
                choice.untried = untried;
                (choice, action)
            }
            (_, Untried::OlderByClock) => (choice, Action::Read),
            _ => {
                (choice.offered, choice.untried) = (Some(Part::Older), Untried::Newer(action));
                (choice, Action::Serve(Served::Fresh))
            }
        }
    }

    pub fn has_more(&self) -> bool {
        self.untried != Untried::Nothing
    }

    /// The next action, unless there is nothing more to try.
    pub fn reject(&mut self, rejection: Rejection) -> Option<Action> {
        match (self.offered, rejection) {
            (Some(Part::Newer), Rejection::NotOurs) if self.may_keep_newer => {
                self.kept = Some(Part::Newer);
            }
            (offered, Rejection::Outdated) if offered == self.kept => self.kept = None,
            _ => {}
        }
        match std::mem::replace(&mut self.untried, Untried::Nothing) {
            Untried::Nothing => None,
            Untried::OlderByClock => Some(Action::Read),
            Untried::Older => {
                self.offered = Some(Part::Older);
                Some(Action::Serve(Served::Fresh))
            }
            Untried::Newer(action) => {
                self.offered = Some(Part::Newer);
                Some(action)
            }
        }
    }
}
