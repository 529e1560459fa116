//! One state of the search, and the steps that may follow it.

use super::{
    entry::{Held, ModelBasis, ModelEntry, Timer, Version},
    scenario::{Disturbance, MAX_CALLERS, MAX_KEYS, Scenario},
    server::{ModelTag, Operation},
    transitions::{ProgressId, Transitions},
};
use crate::protocol::{Action, Purpose, Token};

/// Enough for two lost stores, each with the discard that follows it.
pub(super) const MAX_LATE: usize = 4;

#[derive(Clone, Copy, Hash)]
pub(super) struct World {
    pub(super) keys: [Held; MAX_KEYS],
    pub(super) tag: ModelTag,
    /// Commands whose caller has given up on them, each with its key. They may still run.
    pub(super) late: [Option<(usize, Operation)>; MAX_LATE],
    /// `None` once a call has returned.
    pub(super) calls: [Option<ModelCall>; MAX_CALLERS],
    /// Every eviction and every put stands for one update.
    pub(super) database: Version,
    /// For promise 2: the latest update of each key whose eviction or put has finished.
    pub(super) finished: [Version; MAX_KEYS],
    pub(super) tally: Tally,
}

#[derive(Clone, Copy, Default, Hash)]
pub(super) struct Tally {
    /// A bit for each of the scenario's disturbances that has happened.
    pub(super) happened: u16,
    /// For promise 3: how many more bodies may run for each key.
    pub(super) loads_left: [u8; MAX_KEYS],
}

#[derive(Clone, Copy, Default, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "they vary independently")]
pub(super) struct ModelCall {
    pub(super) slots: [Option<ModelSlot>; MAX_KEYS],
    /// A call starts with its first step. An earlier start would only let it have older values.
    pub(super) has_started: bool,
    pub(super) reads_clock: bool,
    /// Its caller has its hit, and it goes on to reload that.
    pub(super) is_detached: bool,
    /// It is a fill, and some key has been removed since its query.
    pub(super) has_seen_removal: bool,
    /// The caller whose load without a lease this one may share.
    pub(super) may_share: Option<usize>,
}

#[derive(Clone, Copy, Hash)]
pub(super) struct ModelSlot {
    pub(super) progress: ProgressId,
    /// Its action is part of the call's current move, and isn't done yet.
    pub(super) is_due: bool,
    /// The entry that was read, or that came from another's load.
    pub(super) entry: Option<ModelEntry>,
    /// The value of this call's own body.
    pub(super) loaded: Option<Version>,
    /// What that value depends on. `None` if it can't be stored for lack of that.
    pub(super) basis: Option<ModelBasis>,
    /// The oldest value that promise 2 lets this call have.
    pub(super) oldest_allowed: Version,
    /// The oldest value that may cover the failure of its body.
    pub(super) oldest_cover: Version,
    /// The caller in this process whose load it waits for.
    pub(super) listens_to: Option<usize>,
    pub(super) tokens_used: u8,
}

/// A caller, and one of its keys.
pub(super) type Place = (usize, usize);

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// Carry out the action that is due.
    Act(Place),
    /// The same, but the reply is lost.
    LoseReply(Place),
    Cancel(usize),
    FailBody(usize),
    TimeOut(Place),
    EvictKey(usize),
    EvictTag,
    Expire(usize, Timer),
    RunLate(usize),
    Renew(usize),
    /// A lease lapses because nobody renews it.
    Lapse(usize),
}

impl Step {
    pub(super) fn disturbance(self) -> Option<Disturbance> {
        Some(match self {
            Self::LoseReply(_) => Disturbance::LostReply,
            Self::Cancel(_) => Disturbance::Cancellation,
            Self::FailBody(_) => Disturbance::BodyError,
            Self::TimeOut(_) => Disturbance::WaitTimeout,
            Self::EvictKey(_) => Disturbance::KeyEviction,
            Self::EvictTag => Disturbance::TagEviction,
            Self::Expire(..) => Disturbance::Expiry,
            Self::Act(_) | Self::RunLate(_) | Self::Renew(_) | Self::Lapse(_) => return None,
        })
    }

    /// Whether it happens sooner or later. If no such step is possible, the callers are stuck.
    pub(super) fn is_certain(self) -> bool {
        matches!(self, Self::Act(_) | Self::Lapse(_))
    }
}

impl World {
    pub(super) fn slot(&self, (caller, key): Place) -> Option<&ModelSlot> {
        self.calls[caller].as_ref()?.slots[key].as_ref()
    }

    pub(super) fn action(&self, place: Place, transitions: &Transitions) -> Action {
        match self.slot(place) {
            Some(slot) => transitions.action(slot.progress),
            None => Action::Done,
        }
    }

    /// The token of the lease that this caller believes it has.
    pub(super) fn lease(&self, place: Place, transitions: &Transitions) -> Option<Token> {
        match self.action(place, transitions) {
            Action::RunBody(token) => token,
            Action::Settle(token, _) => Some(token),
            _ => None,
        }
    }

    pub(super) fn is_in_body(&self, caller: usize, transitions: &Transitions) -> bool {
        (0..MAX_KEYS)
            .any(|key| matches!(self.action((caller, key), transitions), Action::RunBody(_)))
    }

    /// The bit of a disturbance of this kind that may still happen.
    pub(super) fn unused(&self, scenario: &Scenario, kind: Disturbance) -> Option<u16> {
        if self.tally.happened.count_ones() as usize >= scenario.at_most {
            return None;
        }
        let mut bit = 1;
        for listed in &scenario.disturbances {
            if *listed == kind && self.tally.happened & bit == 0 {
                return Some(bit);
            }
            bit <<= 1;
        }
        None
    }

    /// The steps to try. The driver turns down those that would do nothing.
    pub(super) fn steps(&self, scenario: &Scenario, transitions: &Transitions) -> Vec<Step> {
        let mut steps = Vec::with_capacity(32);
        let mut key_count = 0;
        for (caller, participant) in scenario.callers.iter().enumerate() {
            key_count = participant.keys.end.max(key_count);
            let Some(call) = &self.calls[caller] else {
                continue;
            };
            // Of two callers that are alike, it doesn't matter which starts first.
            let is_unstarted = |other: usize| self.calls[other].is_some_and(|c| !c.has_started);
            if caller > 0
                && is_unstarted(caller - 1)
                && scenario.callers[caller - 1] == *participant
            {
                continue;
            }
            if let (Some(outer), false) = (participant.outer, call.has_started)
                && !self.is_in_body(outer, transitions)
            {
                continue;
            }
            let mut is_running = false;
            for key in participant.keys.clone() {
                let place = (caller, key);
                if !self.slot(place).is_some_and(|slot| slot.is_due) {
                    continue;
                }
                steps.push(Step::Act(place));
                steps.push(Step::LoseReply(place));
                match self.action(place, transitions) {
                    Action::Wait(..) => steps.push(Step::TimeOut(place)),
                    Action::RunBody(_) => is_running = true,
                    _ => {}
                }
            }
            if is_running {
                steps.push(Step::FailBody(caller));
            }
            // A put that is cancelled before its body has updated nothing, and holds nothing.
            if is_running || call.has_started && participant.purpose != Purpose::Put {
                steps.push(Step::Cancel(caller));
            }
        }
        for key in 0..key_count {
            steps.push(Step::EvictKey(key));
            self.timer_steps(key, transitions, &mut steps);
        }
        steps.push(Step::EvictTag);
        steps.extend(
            (0..MAX_LATE)
                .filter(|n| self.late[*n].is_some())
                .map(Step::RunLate),
        );
        steps
    }

    fn timer_steps(&self, key: usize, transitions: &Transitions, steps: &mut Vec<Step>) {
        for timer in [Timer::Busy, Timer::Fresh, Timer::Usable, Timer::Older] {
            steps.push(Step::Expire(key, timer));
        }
        let Some(lease) = self.keys[key].lease() else {
            return;
        };
        let holds = |caller| self.lease((caller, key), transitions) == Some(lease.token);
        match ((0..MAX_CALLERS).any(holds), lease.is_busy) {
            (true, false) => steps.push(Step::Renew(key)),
            (false, true) => steps.push(Step::Lapse(key)),
            _ => {}
        }
    }
}
