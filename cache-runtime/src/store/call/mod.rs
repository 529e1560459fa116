//! One call, of one key or of many: carrying out the keys' [`Action`](crate::protocol::Action)s.
//!
//! The caller lets it [`advance`](Call::advance) until it [needs](Need) something that only the caller can do: decode
//! a value, or run the body. So none of this is generic, and it is compiled once.

mod acquire;
mod ahead;
mod audit;
mod check;
mod keys;
mod lease_end;
mod load;
mod offer;
mod read;
mod rows;
mod settle;
mod storing;
mod tally;
mod wait;

use std::{sync::Arc, time::Duration};

use self::{
    ahead::EarlyClaim,
    keys::{CallKeys, Slot},
    load::Load,
    tally::Tally,
    wait::Waiter,
};
pub(crate) use self::{offer::Offer, storing::Storable};
use super::{follow::Horizon, prefixes::PrefixInfo, shared::Store, stack};
use crate::{
    error::Error,
    key::TaggedKey,
    observe::{Meter, Problem, Trace, UnstoredReason},
    protocol::{Action, BodyEnd, Event, FromBody, Move, Outcome, Purpose, Rules},
    transport::{Finishing, Interest, ReadMode},
};

/// Dropping it releases its leases.
pub(crate) struct Call {
    keys: CallKeys,
    /// How its next read is made.
    mode: ReadMode,
    waiter: Waiter,
    tally: Tally,
    /// While the body runs.
    load: Option<Load>,
    /// From `end_with_values` until `advance` has awaited it. It has the keys meanwhile, and dropping it stops nothing.
    storing: Option<Finishing<CallKeys>>,
    early_claim: Option<Box<EarlyClaim>>,
}

/// What a call can't go on without.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// [`Call::advance`].
    Progress,
    /// [`Call::offer`].
    Decoding,
    /// [`Call::poll_body`], and then one of the ways to end it.
    Body,
    /// Its keys need no more. The caller may still have a body to run for a key that was unusable, or an entry to evict.
    Nothing,
}

impl Call {
    /// With `wants_watches`, the values that it finds may be kept in the process.
    #[inline]
    pub(crate) fn new(
        store: &Arc<Store>,
        prefix: Arc<PrefixInfo>,
        (mut rules, horizon): (Rules, Horizon),
        wants_watches: bool,
    ) -> Self {
        rules.encoding.transform = store.settings.values.transform_name;
        let gives_cached_values = rules.purpose.is_read() || rules.purpose == Purpose::Peek;
        Self {
            waiter: Waiter::new(store, &prefix),
            keys: CallKeys {
                store: Arc::clone(store),
                prefix,
                rules,
                horizon,
                outer: stack::top().filter(|b| gives_cached_values && b.collector.follows_reads()),
                recursion: None,
                slots: Vec::new(),
            },
            mode: if wants_watches {
                ReadMode::Tracked
            } else if rules.stale.is_zero() && rules.reload_window.is_zero() {
                ReadMode::Plain
            } else {
                ReadMode::Timed
            },
            tally: Tally::default(),
            load: None,
            storing: None,
            early_claim: None,
        }
    }

    /// `index` is the key's place in the caller's list of `count` keys. An unusable key is reported, and left out.
    #[inline]
    pub(crate) fn add(&mut self, key: &TaggedKey, index: usize, count: usize) {
        if let Err(error) = self.try_add(key, index, count) {
            self.keys.report(Problem::Key, &error);
            self.tally.failure.get_or_insert(error);
        }
    }

    #[inline]
    fn try_add(&mut self, key: &TaggedKey, index: usize, count: usize) -> Result<(), Error> {
        let keys = &mut self.keys;
        let (store, stem) = (
            &keys.store,
            keys.prefix.stem.as_ref().map_err(Error::clone)?,
        );
        if keys.slots.is_empty() {
            keys.slots = Vec::with_capacity(count - index);
            if let (Some(outer), true) = (&keys.outer, keys.rules.purpose.is_read()) {
                keys.recursion = outer.outermost_under(store.connection.id(), stem);
            }
            if store.is_dependent(&keys.prefix) {
                keys.rules.sources.body = FromBody::Something;
            }
        }
        let slot = keys.slots.push_mut(Slot::new(index, keys.rules.purpose));
        if let Err(error) = store.keyspace.locate_in(&mut slot.location, stem, key) {
            keys.slots.pop();
            return Err(error);
        }
        if let Some(recursion) = &keys.recursion
            && let Some(entry) = recursion
                .repeats
                .get(&slot.location.key, keys.rules.encoding)
        {
            slot.end_wait(&keys.rules, (Outcome::Value, Some(entry)), Duration::ZERO);
        }
        Ok(())
    }

    pub(crate) fn set_trace(&mut self, trace: Option<Box<Trace>>) {
        self.tally.trace = trace;
    }

    #[inline]
    pub(crate) fn need(&self) -> Need {
        if self.load.is_some() {
            return Need::Body;
        }
        match self.keys.next_move() {
            _ if self.storing.is_some() => Need::Progress,
            Move::Serve => Need::Decoding,
            Move::RunBody if !self.waiter.needs_permit(&self.keys) => Need::Body,
            Move::Fail | Move::Evict | Move::ReloadAhead | Move::Done => Need::Nothing,
            _ => Need::Progress,
        }
    }

    /// Talks to Redis and waits, until the call has another need.
    pub(crate) async fn advance(&mut self) {
        if let Some(storing) = self.storing.take() {
            self.keys = storing.await;
            if let Some(trace) = &self.tally.trace
                && let Some(reason) = self.keys.slots.iter().find_map(|slot| slot.unstored)
            {
                trace.note_unstored(reason);
            }
        }
        if self.mode == ReadMode::Plain
            && acquire::expects_a_miss(&self.keys)
            && !self.waiter.needs_permit(&self.keys)
        {
            acquire::skip_read(&mut self.keys);
        }
        while self.need() == Need::Progress {
            self.make_move().await;
        }
    }

    /// The rarer moves are boxed, so that a plain hit or miss doesn't carry their state.
    async fn make_move(&mut self) {
        let (keys, waiter, tally) = (&mut self.keys, &mut self.waiter, &mut self.tally);
        let mut next = keys.next_move();
        if next > Move::Serve {
            keys.sort();
            Waiter::end_overdue_waits(keys);
            next = keys.next_move();
        }
        match next {
            Move::Read => {
                match check::expected(keys) {
                    Some(list) => {
                        Box::pin(check::read_with_expected(keys, list, self.mode, tally)).await;
                    }
                    None => read::read(keys, self.mode, tally).await,
                }
                // A second read is of an entry that only the clock can judge.
                self.mode = self.mode.max(ReadMode::Timed);
            }
            Move::Settle => keys.without_cancelling(settle::release).await,
            Move::Check => Box::pin(check::check(keys, self.mode, tally)).await,
            Move::MakeTags(end) => Box::pin(acquire::make_tags(keys, end)).await,
            Move::Acquire(_) | Move::RunBody if waiter.needs_permit(keys) => {
                waiter.take_permit(keys).await;
            }
            Move::Acquire(end) => {
                // If this call is cancelled, a request that hasn't been sent is dropped.
                let interest = Interest::new(keys.prefix.meter.usual_value_size());
                let acquire = |keys| acquire::acquire(keys, end, interest.handle());
                keys.without_cancelling(acquire).await;
            }
            Move::Wait(place) => Box::pin(waiter.wait(keys, place)).await,
            Move::Share => Box::pin(waiter.share(keys)).await,
            _ => {}
        }
    }

    /// `accept` says whether a value decodes. One that doesn't gets replaced.
    #[inline]
    pub(crate) fn offer(&mut self, accept: &mut dyn FnMut(&Offer<'_>) -> bool) {
        offer::offer(&mut self.keys, &mut self.tally, accept);
    }

    /// The cached calls that `poll` makes are inside this call's body.
    pub(crate) fn poll_body(&mut self, poll: &mut dyn FnMut()) {
        self.early_claim = None;
        let has_permit = self.waiter.admission.has_permit();
        let begin = || Load::begin(&mut self.keys, has_permit, &mut self.tally);
        self.load.get_or_insert_with(begin).poll(poll);
    }

    /// Ends a body that gave values. `encode` gets each index that is worth storing, and the size limit.
    pub(crate) fn end_with_values(
        &mut self,
        encode: &mut dyn FnMut(usize, usize, &Meter) -> Result<Storable, UnstoredReason>,
    ) {
        let Some(loaded) = self.load.take().map(|load| load.end(&self.keys)) else {
            return;
        };
        self.waiter.admission.leave();
        let lead = self.waiter.lead.take().filter(|lead| lead.close());
        let (size_limit, meter) = (
            self.keys.store.settings.values.max_size,
            &self.keys.prefix.meter,
        );
        let storable = |slot: &mut Slot| {
            let needs_lease = slot.action() == Action::RunBody(None);
            slot.unstored = needs_lease.then_some(UnstoredReason::NoLease);
            let encoded = (lead.is_some() || slot.is_leased())
                .then(|| encode(slot.index, size_limit, meter))?;
            encoded.map_err(|reason| slot.unstored = Some(reason)).ok()
        };
        // If an `encode` panics, the leases are still held, and so get released.
        let mut values: Vec<_> = self.keys.slots.iter_mut().map(storable).collect();
        if let Some(lead) = lead {
            let shared = values.first_mut().and_then(Option::take);
            let entry = shared
                .and_then(|value| storing::unleased(&self.keys, self.keys.slots.first()?, &value));
            lead.finish((
                entry.as_ref().map_or(Outcome::Failed, |_| Outcome::Value),
                entry,
            ));
        }
        let storing = storing::store(self.keys.take(), values, loaded);
        self.storing = Some(self.keys.store.connection.finish_anyway(storing));
    }

    /// Ends a body that gave none.
    pub(crate) fn end_without_values(&mut self, end: BodyEnd) {
        self.load.take().map(|load| load.end(&self.keys));
        self.waiter.admission.leave();
        if let Some(lead) = self.waiter.lead.take() {
            lead.finish((Outcome::Failed, None));
        }
        self.keys.step_all(Event::BodyEnded(end));
    }

    /// For a put that is over: whether its entry is as it should be.
    pub(crate) fn is_settled(&self) -> bool {
        !self.keys.slots.is_empty() && self.keys.next_move() == Move::Done
    }

    /// Why a key was unusable or a read failed, if so.
    pub(crate) fn failure(&self) -> Option<&Error> {
        self.tally.failure.as_ref()
    }

    #[inline]
    pub(crate) fn purpose(&self) -> Purpose {
        self.keys.rules.purpose
    }

    #[inline]
    pub(crate) fn meter(&self) -> &Arc<Meter> {
        &self.keys.prefix.meter
    }
}
