//! For the search in `model`: which states of a key need not be told apart.

use super::{Action, Claim, Old, Patience, Progress, Purpose, Seen, Token};

impl Progress {
    /// The same, without the fields that the next steps overwrite or never read. The search checks that.
    ///
    /// It holds only for the search's plain scenarios: every value decodes, and a wait may time out at any moment.
    /// With `is_alone`, the call has no other key, so this one is never postponed.
    pub(crate) fn summary(&self, is_alone: bool) -> Self {
        use Action::{Acquire, Check, MakeTags, Read, RunBody, Settle, Wait};
        let blank = Self {
            action: self.action,
            ..Self::new(Purpose::Read)
        };
        let counts = Self {
            waits_left: self.waits_left,
            setbacks_left: self.setbacks_left,
            time_lost: self.time_lost,
            has_seen_failure: self.has_seen_failure,
            ..blank.clone()
        };
        let loading = |rest| Self {
            seen: Seen {
                stamp: self.seen.stamp.clone(),
                old: match self.seen.old {
                    Old::Usable(_) => Old::Usable(Token::NONE.short_name()),
                    _ => Old::None,
                },
                ..Seen::NOTHING
            },
            body_end: self.body_end,
            ..rest
        };
        match self.action {
            RunBody(Some(_)) | Settle(..) | Check(_) if is_alone => loading(blank),
            RunBody(Some(_)) | Settle(..) | Check(_) | Acquire(Claim::TakeOver(_)) => {
                loading(counts)
            }
            Wait(token, _) => Self {
                action: Wait(token, Patience::Single),
                ..loading(counts)
            },
            Read => counts,
            MakeTags | Acquire(_) => Self {
                met: None,
                ..self.clone()
            },
            _ => blank,
        }
    }
}
