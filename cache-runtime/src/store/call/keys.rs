//! The keys of one call, and what they have in common.

use std::{
    fmt::Display,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;

use crate::{
    key::Location,
    observe::{MissReason, Problem, UnstoredReason},
    protocol::{
        self, Action, Dependency, DependencyKind, Entry, EraBits, Event, Move, Outcome, Part,
        Progress, Purpose, Rules, ServerTime, Token,
    },
    store::{
        dependencies::Basis, follow::Horizon, prefixes::PrefixInfo, shared::Store,
        stack::RunningBody,
    },
    transport::Watch,
};

/// Dropping them ends their leases.
pub(super) struct CallKeys {
    pub store: Arc<Store>,
    pub prefix: Arc<PrefixInfo>,
    pub rules: Rules,
    pub horizon: Horizon,
    /// The body that makes this call, if it depends on what the call gives it.
    pub outer: Option<Arc<RunningBody>>,
    /// The outermost body around it with the same prefix.
    pub recursion: Option<Arc<RunningBody>>,
    /// Sorted by key, from when the call first has to compete for one.
    pub slots: Vec<Slot>,
}

pub(super) struct Slot {
    /// The key's place in the caller's list.
    pub index: usize,
    pub location: Location,
    pub progress: Progress,
    /// The whole entry, as it was read or as another caller's load gave it.
    pub entry: Option<Bytes>,
    /// That of the entry's server.
    pub era: EraBits,
    /// If the entry was read with tracking.
    pub tracked: Option<Box<TrackedRead>>,
    /// The offered value's dependencies, if they had to be checked.
    pub checked: Option<Box<Basis>>,
    /// The load that the call waits for, and until when.
    pub deadline: Option<Box<(Token, Instant)>>,
    /// Why the body runs, if it comes to that.
    pub miss: MissReason,
    /// Why the body's value isn't in Redis.
    pub unstored: Option<UnstoredReason>,
}

pub(super) struct TrackedRead {
    pub now: ServerTime,
    /// On the entry, and then on each declared tag.
    pub watches: Vec<Watch>,
}

impl CallKeys {
    #[inline]
    pub fn next_move(&self) -> Move {
        protocol::next_move(self.slots.iter().map(Slot::action))
    }

    pub fn step_all(&mut self, event: Event<'_>) {
        for slot in &mut self.slots {
            slot.progress.step(&self.rules, event);
        }
    }

    pub fn report(&self, problem: Problem, cause: impl Display) {
        self.prefix.meter.report(problem, cause);
    }

    pub fn sort(&mut self) {
        if !self.slots.is_sorted_by_key(|slot| &slot.location.key) {
            // Only the keys are sorted and each slot then moves once, because slots are large.
            self.slots
                .sort_by_cached_key(|slot| slot.location.key.clone());
        }
    }

    /// Does something that mustn't be left half done. If the caller is cancelled, the background thread
    /// finishes it, and then drops the keys.
    pub fn without_cancelling<F>(
        &mut self,
        work: impl FnOnce(Self) -> F,
    ) -> impl Future<Output = ()>
    where
        F: Future<Output = Self> + Send + 'static,
    {
        let work = work(self.take());
        let finishing = self.store.connection.finish_anyway(work);
        async move { *self = finishing.await }
    }

    /// Moves the keys out, and leaves none.
    pub fn take(&mut self) -> Self {
        Self {
            store: Arc::clone(&self.store),
            prefix: Arc::clone(&self.prefix),
            rules: self.rules,
            horizon: self.horizon,
            outer: self.outer.take(),
            recursion: self.recursion.take(),
            slots: mem::take(&mut self.slots),
        }
    }
}

impl Slot {
    #[inline]
    pub fn new(index: usize, purpose: Purpose) -> Self {
        Self {
            index,
            location: Location::default(),
            progress: Progress::new(purpose),
            entry: None,
            era: None,
            tracked: None,
            checked: None,
            deadline: None,
            miss: MissReason::Absent,
            unstored: None,
        }
    }

    #[inline]
    pub fn action(&self) -> Action {
        self.progress.action()
    }

    /// Takes in an event that may leave the key without a value.
    pub fn set_back(&mut self, rules: &Rules, event: Event<'_>, reason: MissReason) -> Action {
        self.miss = reason;
        self.progress.step(rules, event)
    }

    /// Whether its body runs, or is about to, with the right to store.
    pub fn is_leased(&self) -> bool {
        matches!(self.action(), Action::RunBody(Some(_)))
    }

    /// Takes in the end of the load that it has waited for.
    pub fn end_wait(&mut self, rules: &Rules, landing: (Outcome, Option<Bytes>), waited: Duration) {
        let (outcome, bytes) = landing;
        let entry = bytes.as_deref().and_then(Entry::parse);
        let event = match (outcome, &entry) {
            (Outcome::Value, Some(entry)) => Event::Loaded(entry),
            _ => Event::LoadEnded(outcome, waited),
        };
        self.progress.step(rules, event);
        (self.entry, self.tracked, self.checked) = (bytes, None, None);
    }

    pub fn part(&self, part: Part) -> Option<Entry<'_>> {
        part_of(self.entry.as_deref(), part)
    }

    /// Another version's value, which stays beside ours.
    pub fn kept(&self) -> Option<Entry<'_>> {
        self.part(self.progress.kept()?)
    }
}

#[inline]
pub(super) fn part_of(entry: Option<&[u8]>, part: Part) -> Option<Entry<'_>> {
    match part {
        Part::Newer => Entry::parse(entry?),
        Part::Older => Entry::parse(entry?)?.older(),
    }
}

/// Adds an entry and its declared tags to its other dependencies. That gives all that a page built on it, or a copy
/// of it, depends on. `None` for a value that isn't in Redis.
pub(super) fn including(entry: &Entry<'_>, at: &Location, mut others: Basis) -> Option<Basis> {
    others.own.append(&mut entry.declared_tags(&at.tags));
    others.own.push(Dependency {
        kind: DependencyKind::Entry,
        key: at.key.clone(),
        token: entry.head.value_name()?,
    });
    Some(others)
}
