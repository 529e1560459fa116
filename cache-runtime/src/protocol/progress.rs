//! One key's way through a call: the step function.

mod reading;
#[cfg(test)]
mod summary;

use std::time::Duration;

use super::{
    action::{Action, Claim, Part, Patience, Served, Settlement},
    choice::{Choice, Rejection},
    event::{BodyEnd, Event, Outcome},
    format::{Encoding, Identity, Stamp},
    head::Kind,
    rules::{Proof, Purpose, Rules},
    token::{ShortName, Token},
};

/// How many others' leases a call waits out. After that their bodies are probably failing, and waiting
/// on would run the bodies one after another.
const WAITS: u8 = 2;

/// How often a call may lose the race for a lease, or see a load abandoned, before it loads without one.
const SETBACKS: u8 = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Progress {
    action: Action,
    seen: Seen,
    /// The latest load by another caller that this call met.
    met: Option<(Token, Patience)>,
    waits_left: u8,
    setbacks_left: u8,
    /// The time spent on tentative leases that vanished.
    time_lost: Duration,
    /// Waiting for another caller's load again would only form a queue.
    has_seen_failure: bool,
    body_end: Option<BodyEnd>,
    /// The entry was passed over because the database couldn't be scanned. With `stale`, it may still cover a failure.
    is_unscanned: bool,
}

/// What the latest reading of the key showed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Seen {
    /// `None` if the key was absent.
    identity: Option<Identity>,
    /// From the tags' latest tokens. `None` if one had no token.
    stamp: Option<Stamp>,
    /// The entry's own stamp, if the tags' tokens couldn't be checked against it.
    unchecked_stamp: Option<Box<[u8]>>,
    old: Old,
    choice: Choice,
    /// For the newer and the older value.
    proofs: [Proof; 2],
    after_hit: AfterHit,
    /// The load that the call waits for is another version's, so it will give us no value.
    awaits_other_version: bool,
}

/// A value that the call may come to replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Old {
    None,
    /// It stays beside our lease for others, but won't cover a failure of this call.
    ForOthers(ShortName),
    /// It is past its freshness, and within this call's `stale` window.
    Usable(ShortName),
    /// The same, and this load is replacing it.
    Reloading(Token),
    /// A put's lease has overwritten it.
    Swapped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum AfterHit {
    Nothing,
    Audit,
    Reload(ShortName),
}

impl Seen {
    const NOTHING: Self = Self {
        identity: None,
        stamp: None,
        unchecked_stamp: None,
        old: Old::None,
        choice: Choice::NONE,
        proofs: [Proof::Given; 2],
        after_hit: AfterHit::Nothing,
        awaits_other_version: false,
    };
}

impl Progress {
    #[inline]
    pub(crate) fn new(purpose: Purpose) -> Self {
        Self {
            action: if purpose == Purpose::Put {
                Action::MakeTags
            } else {
                Action::Read
            },
            seen: Seen::NOTHING,
            met: None,
            waits_left: WAITS,
            setbacks_left: SETBACKS,
            time_lost: Duration::ZERO,
            has_seen_failure: false,
            body_end: None,
            is_unscanned: false,
        }
    }

    /// For an untagged key that is probably absent. Asking for the lease at once saves a round trip.
    pub(crate) fn expecting_a_miss(encoding: Encoding) -> Self {
        let mut progress = Self::new(Purpose::Read);
        progress.action = Action::Acquire(Claim::CreateOrRead);
        progress.seen.stamp = Some(encoding.stamp(&[]));
        progress
    }

    #[inline]
    pub(crate) fn action(&self) -> Action {
        self.action
    }

    /// Which of the entry's values is to be served.
    #[inline]
    pub(crate) fn offered(&self) -> Part {
        self.seen.choice.offered.unwrap_or(Part::Newer)
    }

    pub(crate) fn has_more_to_offer(&self) -> bool {
        self.seen.choice.has_more()
    }

    /// Which of the values that were read is to stay beside ours. It is gone if the key was evicted, so a
    /// claim then has to find the key as it was read.
    pub(crate) fn kept(&self) -> Option<Part> {
        self.seen.choice.kept
    }

    /// Whether its lease probably has no value beside it.
    pub(crate) fn expects_a_bare_lease(&self) -> bool {
        matches!(self.seen.old, Old::None | Old::Swapped) && self.kept().is_none()
    }

    /// What a claim expects the key to start with.
    pub(crate) fn seen(&self) -> &[u8] {
        self.seen.identity.as_deref().unwrap_or_default()
    }

    /// What a lease, and then its value, are stored with.
    pub(crate) fn stamp(&self) -> &[u8] {
        self.seen.stamp.as_deref().unwrap_or_default()
    }

    /// Moves on, and gives the next action. An event that doesn't concern the current one changes nothing.
    #[expect(
        clippy::match_same_arms,
        reason = "the arms follow the course of a call"
    )]
    pub(crate) fn step(&mut self, rules: &Rules, event: Event<'_>) -> Action {
        use Action::{
            Acquire, Audit, Check, Done, Fail, MakeTags, Read, ReloadAhead, RunBody, Serve, Settle,
            Share, Wait,
        };
        let next = match (self.action, event) {
            (Read, Event::Read(reading)) if self.body_end.is_some() => {
                self.after_last_read(rules, reading)
            }
            (Read | Check(_), Event::Unscanned) if self.body_end.is_none() => {
                self.is_unscanned = true;
                self.without_lease()
            }
            (Read | Acquire(Claim::CreateOrRead), Event::Read(reading)) => {
                let next = self.after_read(rules, reading);
                self.with_proof(next)
            }
            (Check(served), Event::Unchanged) => Serve(served),
            (Serve(_), Event::Accepted) => self.after_serving(),
            (
                Read | Check(_) | Serve(_),
                Event::Outdated | Event::Undecodable | Event::Unreachable,
            ) if self.body_end.is_some() => Fail,
            (Serve(_), Event::Undecodable) => self.after_rejection(Rejection::NotOurs),
            (Check(_) | Serve(_), Event::Outdated) => self.after_rejection(Rejection::Outdated),
            (ReloadAhead, Event::Detached) => match self.seen.after_hit {
                AfterHit::Reload(value) => {
                    self.seen.old = Old::ForOthers(value);
                    self.claim()
                }
                AfterHit::Nothing | AfterHit::Audit => Done,
            },
            (MakeTags, Event::Tags(tokens)) => self.after_tags(rules, tokens),

            (Acquire(Claim::Swap), Event::Swapped(token, Kind::Value)) => {
                self.seen.old = Old::Swapped;
                RunBody(Some(token))
            }
            (Acquire(_), Event::Granted(token) | Event::Swapped(token, _)) => RunBody(Some(token)),
            // A full or read-only server refuses the `SET`, and still serves reads.
            (Acquire(Claim::CreateOrRead), Event::Unreachable) => Read,
            (Acquire(_), Event::Refused) => self.retry(),
            (Acquire(Claim::Beside(_)), Event::LimitReached) if self.may_serve_old() => {
                self.with_proof(Serve(Served::Stale))
            }
            (MakeTags | Acquire(_), Event::Unreachable) if rules.purpose == Purpose::Put => {
                RunBody(None)
            }
            (Read | Check(_) | MakeTags | Acquire(_), Event::Unreachable) => self.without_lease(),

            (Wait(..), Event::Loaded(_)) if self.seen.awaits_other_version => self.retry(),
            (Read | Wait(..) | Share, Event::Loaded(entry)) => {
                // If a shared value is of no use, there is no going back to Redis.
                self.has_seen_failure |= matches!(self.action, Read | Share);
                (self.seen.choice, self.seen.proofs[0]) =
                    (Choice::NONE, Proof::of(entry, rules.sources));
                self.with_proof(Serve(Served::Awaited))
            }
            (Wait(token, _), Event::LoadEnded(outcome, waited)) => {
                self.after_wait(rules, token, outcome, waited)
            }
            // After `max_wait`, take the lease from the slow loader.
            (Wait(..), Event::WaitTimedOut) if self.seen.awaits_other_version => self.claim(),
            (Wait(token, _), Event::WaitTimedOut) => Acquire(Claim::TakeOver(token)),
            (Wait(..) | Share, Event::Alone) => RunBody(None),
            (MakeTags | Acquire(_) | Wait(..), Event::Postponed) => Read,
            (RunBody(Some(token)), Event::Postponed) => Settle(token, self.settlement(rules)),

            (Audit, Event::BodyEnded(_)) => Done,
            (RunBody(lease), Event::BodyEnded(end)) => {
                self.body_end = Some(end);
                match lease {
                    Some(token) => Settle(token, self.settlement(rules)),
                    None => self.unstored(rules),
                }
            }
            (Settle(_, Settlement::Store), Event::Settled(true)) => Done,
            // A lease survives the eviction of a tag, so the old value has to be checked for that.
            (Settle(_, Settlement::ReleaseAndPause), Event::Settled(true))
                if self.seen.proofs[0] != Proof::Impossible =>
            {
                Check(Served::Stale)
            }
            (Settle(..), Event::Settled(_)) => self.unstored(rules),
            (action, _) => return action,
        };
        // A peek, a fill and a reload ahead take only some actions, and end at any other.
        self.action = if rules.purpose.takes(next) {
            next
        } else {
            Done
        };
        self.action
    }

    /// What follows if the caller accepts the value that is being served.
    #[inline]
    pub(crate) fn after_serving(&self) -> Action {
        match self.seen.after_hit {
            _ if self.action != Action::Serve(Served::Fresh) => Action::Done,
            AfterHit::Audit => Action::Audit,
            // The older value has no lease of its own to take.
            AfterHit::Reload(_) if self.offered() == Part::Newer => Action::ReloadAhead,
            AfterHit::Reload(_) | AfterHit::Nothing => Action::Done,
        }
    }

    /// What the callers in this process that wait for our lease are told, once it is settled.
    pub(crate) fn outcome(&self, rules: &Rules, took_effect: bool) -> Outcome {
        use BodyEnd::{Error, UncoveredError, Unstorable, Value};
        match self.body_end {
            Some(Value) if took_effect => Outcome::Value,
            // An update that lost its lease may be the older of two, and a fill has run no reader's body.
            _ if rules.purpose == Purpose::Put || rules.purpose == Purpose::Fill => {
                Outcome::Abandoned
            }
            // They joined before any eviction of the lease, so they may have the value anyway.
            Some(Value) => Outcome::Value,
            Some(Unstorable | Error | UncoveredError) => Outcome::Failed,
            _ => Outcome::Abandoned,
        }
    }

    /// Puts the check of a value's dependencies before its serving.
    #[inline]
    fn with_proof(&mut self, next: Action) -> Action {
        match (next, self.seen.proofs[self.offered() as usize]) {
            (Action::Serve(served), Proof::Needed) => Action::Check(served),
            (Action::Serve(_), Proof::Impossible) => self.after_rejection(Rejection::NotOurs),
            _ => next,
        }
    }

    fn after_rejection(&mut self, rejection: Rejection) -> Action {
        if let Some(next) = self.seen.choice.reject(rejection) {
            return self.with_proof(next);
        }
        match std::mem::replace(&mut self.seen.old, Old::None) {
            _ if self.has_seen_failure => Action::RunBody(None),
            Old::Reloading(token) => self.wait_for(token),
            _ => self.claim(),
        }
    }

    fn after_tags(&mut self, rules: &Rules, tokens: &[Token]) -> Action {
        self.seen.stamp = Some(rules.encoding.stamp(tokens));
        match rules.purpose {
            Purpose::Put => Action::Acquire(Claim::Swap),
            // A cluster's shards are read at different moments, so the tag was only too new to be seen.
            _ if self.seen.unchecked_stamp.as_deref() == Some(self.stamp()) => self.retry(),
            _ => self.claim(),
        }
    }

    fn after_wait(
        &mut self,
        rules: &Rules,
        token: Token,
        outcome: Outcome,
        waited: Duration,
    ) -> Action {
        match outcome {
            Outcome::Unreachable => self.without_lease(),
            _ if self.seen.awaits_other_version => self.retry(),
            Outcome::Value | Outcome::Abandoned => self.retry(),
            Outcome::Failed => {
                (self.waits_left, self.has_seen_failure) = (0, true);
                Action::Read
            }
            // A batch probably let it go before any load. If loads are failing instead, this costs one timeout.
            Outcome::Vanished
                if token.is_tentative() && self.time_lost + waited < rules.timeout =>
            {
                self.time_lost += waited;
                self.retry()
            }
            Outcome::Vanished => {
                self.waits_left = self.waits_left.saturating_sub(1);
                Action::Read
            }
        }
    }

    /// For a key that is to be loaded, and that nobody is loading.
    fn claim(&self) -> Action {
        Action::Acquire(match self.seen.old {
            _ if self.seen.stamp.is_none() => return Action::MakeTags,
            Old::ForOthers(value) | Old::Usable(value) => Claim::Beside(value),
            // A key of another Redis type reads as absent, and refuses `Create` every time.
            _ if self.seen.identity.is_none() && self.setbacks_left == SETBACKS => Claim::Create,
            _ => Claim::Replace,
        })
    }

    fn wait_for(&mut self, token: Token) -> Action {
        if self.waits_left == 0 {
            return self.without_lease();
        }
        let patience = match self.met {
            Some((met, patience)) if met == token => patience,
            Some((met, _)) if token.has_origin_of(met) => Patience::Double,
            _ => Patience::Single,
        };
        self.met = Some((token, patience));
        Action::Wait(token, patience)
    }

    /// Reads again after a setback, unless there have been too many.
    fn retry(&mut self) -> Action {
        self.setbacks_left = self.setbacks_left.saturating_sub(1);
        if self.setbacks_left == 0 {
            self.without_lease()
        } else {
            Action::Read
        }
    }

    fn without_lease(&self) -> Action {
        if self.has_seen_failure {
            Action::RunBody(None)
        } else {
            Action::Share
        }
    }

    fn may_serve_old(&self) -> bool {
        matches!(self.seen.old, Old::Usable(_))
    }

    fn settlement(&self, rules: &Rules) -> Settlement {
        match (self.body_end, self.seen.old, self.kept()) {
            (Some(BodyEnd::Value), ..) => Settlement::Store,
            (Some(BodyEnd::NothingWritten), Old::Swapped, _) => Settlement::RestoreReplaced,
            // The error says that nobody is to have the old value.
            (Some(BodyEnd::UncoveredError), ..) => Settlement::Discard,
            // Or a deploy whose body fails would remove the other's entries.
            (_, Old::None, Some(kept)) => Settlement::RestoreKept(kept),
            // The body gave something newer, so an old value is outdated.
            (Some(BodyEnd::Unstorable), ..) => Settlement::Discard,
            (Some(BodyEnd::Error), ..)
                if self.may_serve_old() || rules.purpose == Purpose::ReloadAhead =>
            {
                Settlement::ReleaseAndPause
            }
            _ => Settlement::Release,
        }
    }

    /// The next action of a key whose value isn't in Redis.
    fn unstored(&self, rules: &Rules) -> Action {
        match self.body_end {
            None => Action::Read,
            Some(BodyEnd::NothingWritten) => Action::Done,
            // An update that didn't store can't tell whether it is the older or the newer of two.
            Some(_) if rules.purpose == Purpose::Put => Action::Evict,
            Some(BodyEnd::Error)
                if self.is_unscanned
                    && !rules.stale.is_zero()
                    && rules.purpose != Purpose::Refresh =>
            {
                Action::Read
            }
            Some(BodyEnd::Error | BodyEnd::UncoveredError) => Action::Fail,
            Some(_) => Action::Done,
        }
    }
}
