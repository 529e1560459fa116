//! The read path: takes every key of a call to a value, or to a claim on loading it.

use std::{mem, sync::Arc, time::Instant};

use smallvec::SmallVec;

use super::{
    fallback::{self, Arrival, Turn},
    flights::{self, Outcome},
    format::{self, Payload, Token},
    lease::{self, Bid, Mode},
    slot::{Claim, Found, Rules, Slot, State},
    stack,
    tags::Tokens,
};
use crate::{
    Error,
    backend::Backend,
    connection::{ReadMode, Reading, RedisKeys},
    evict::Coverage,
    key::Location,
    observe::{Event, Meter, Problem},
};

pub(crate) struct Lookup {
    pub(super) backend: Arc<Backend>,
    pub(super) meter: Arc<Meter>,
    pub(super) rules: Rules,
    /// Sorted by key. A call waits only for keys after all that it holds, so batches can't deadlock.
    pub(super) slots: SmallVec<[Slot; 1]>,
    mode: ReadMode,
    arrival: Arrival,
    /// When a call inside a put stops waiting for others' loads, which may be waiting for that put.
    cutoff: Option<Instant>,
}

/// A value that was found, for the caller to decode.
pub(crate) struct Offer<'a> {
    pub(crate) index: usize,
    pub(crate) found: Found,
    pub(crate) location: &'a Location,
    pub(crate) backend: &'a Backend,
    pub(crate) meter: &'a Arc<Meter>,
}

impl Lookup {
    pub(crate) fn new(backend: &Arc<Backend>, meter: Arc<Meter>, rules: Rules) -> Self {
        let mode = if rules.wants_watches {
            ReadMode::Tracked
        } else if rules.stale.is_zero() {
            ReadMode::Plain
        } else {
            ReadMode::Timed
        };
        Self {
            arrival: backend.fallbacks.arrival(),
            backend: Arc::clone(backend),
            meter,
            rules,
            slots: SmallVec::new(),
            mode,
            cutoff: None,
        }
    }

    pub(crate) fn add(&mut self, index: usize, location: Location) {
        self.slots.push(Slot::new(index, location));
    }

    /// Works until there are values to [`offer`](Self::offer), or every key that is left is claimed.
    /// Returns whether there are.
    pub(crate) async fn advance(&mut self) -> bool {
        self.slots
            .sort_by(|a, b| a.location.key.cmp(&b.location.key));
        loop {
            if self.any(|state| matches!(state, State::Unread)) {
                self.read().await;
            } else if self.any(|state| matches!(state, State::Found(_))) {
                return true;
            } else if self
                .any(|state| matches!(state, State::Vacant | State::Busy(_) | State::Unleased))
            {
                // Boxed, so that a hit doesn't carry the state of a miss.
                Box::pin(self.contend()).await;
            } else {
                return false;
            }
        }
    }

    /// Hands over each value found. One that isn't accepted, because it doesn't decode, gets replaced.
    pub(crate) fn offer(&mut self, mut accept: impl FnMut(Offer<'_>) -> bool) {
        for slot in &mut self.slots {
            if matches!(slot.state, State::Found(_))
                && let State::Found(found) = mem::replace(&mut slot.state, State::Done)
            {
                let (event, reload) = (found.event, found.reload);
                if accept(Offer {
                    index: slot.index,
                    found,
                    location: &slot.location,
                    backend: &self.backend,
                    meter: &self.meter,
                }) {
                    self.meter.count(event);
                } else {
                    slot.state = if slot.has_seen_failure {
                        State::Claimed(Claim::Alone)
                    } else {
                        reload.map_or(State::Vacant, State::Busy)
                    };
                }
            }
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        !self.any(|state| !matches!(state, State::Done))
    }

    fn any(&self, test: impl Fn(&State) -> bool) -> bool {
        self.slots.iter().any(|slot| test(&slot.state))
    }

    async fn read(&mut self) {
        let backend = &self.backend;
        let mut keys = RedisKeys::new();
        for slot in self
            .slots
            .iter_mut()
            .filter(|slot| matches!(slot.state, State::Unread))
        {
            let mut coverage = backend.evictions.coverage(&slot.location);
            if coverage == Coverage::Leaving {
                Box::pin(backend.evictions.let_leave(&slot.location)).await;
                coverage = backend.evictions.coverage(&slot.location);
            }
            if coverage == Coverage::Clear {
                keys.push(slot.location.key.clone());
                keys.extend(slot.location.tags.iter().cloned());
            } else {
                slot.state = State::Unleased;
            }
        }
        if keys.is_empty() {
            return;
        }
        let mut readings = backend.connection.read(keys, self.mode).await.into_iter();
        for slot in self
            .slots
            .iter_mut()
            .filter(|slot| matches!(slot.state, State::Unread))
        {
            match next_entry(&mut readings, slot.location.tags.len()) {
                Ok((entry, tags)) => slot.judge(entry, tags, &self.rules, &self.meter),
                Err(error) => {
                    self.meter.report(Problem::Redis, error);
                    slot.state = State::Unleased;
                }
            }
        }
        if self.mode == ReadMode::Plain {
            self.mode = ReadMode::Timed;
        }
    }

    /// One step toward claiming the keys that have no value.
    async fn contend(&mut self) {
        let (now, max_wait) = (Instant::now(), self.backend.settings.max_wait);
        if self.cutoff.is_none() && stack::is_updating() {
            self.cutoff = Some(now + max_wait.min(self.backend.connection.timeout()));
        }
        let cutoff = self.cutoff;
        let deadline = |slot: &mut Slot| {
            slot.busy_since()
                .map(|since| cutoff.unwrap_or(since + max_wait))
        };
        for slot in &mut self.slots {
            // All at once, or a batch behind one slow load would wait anew for each of its keys.
            if deadline(slot).is_some_and(|deadline| deadline <= now) {
                slot.state = after_patience(cutoff);
            }
        }
        let busy = self
            .slots
            .iter_mut()
            .enumerate()
            .find_map(|(place, slot)| match slot.state {
                State::Busy(token) => Some((place, token, deadline(slot)?)),
                _ => None,
            });
        let end = busy.map_or(self.slots.len(), |(place, ..)| place);
        if self.slots[..end]
            .iter()
            .any(|slot| matches!(slot.state, State::Vacant))
        {
            self.bid(end).await;
        } else if let Some((place, token, deadline)) = busy {
            self.wait(place, token, deadline).await;
        } else {
            self.fall_back().await;
        }
    }

    /// Bids for the vacant keys before `end`.
    async fn bid(&mut self, end: usize) {
        let first = self.slots.first().map(|slot| slot.index);
        let is_vacant = |slot: &&mut Slot| matches!(slot.state, State::Vacant);
        let vacant: Vec<_> = self.slots[..end].iter_mut().filter(is_vacant).collect();
        let mut unstamped = Vec::new();
        for slot in vacant.iter().filter(|slot| slot.stamp.is_none()) {
            unstamped.extend_from_slice(&slot.location.tags);
        }
        let tokens = Tokens::ensure(&self.backend.connection, unstamped).await;

        let (mut bidders, mut bids) = (Vec::new(), Vec::new());
        for slot in vacant {
            slot.state = State::Unleased;
            let fresh_stamp = || Ok(self.rules.encoding.stamp(&tokens.of(&slot.location.tags)?));
            match slot.stamp.clone().map_or_else(fresh_stamp, Ok::<_, Error>) {
                // A cluster's shards are read at different moments, so the tag was only too new to be seen.
                Ok(stamp) if slot.unchecked_stamp.as_ref() == Some(&stamp) => slot.retry(),
                Ok(stamp) => {
                    let seen = slot.seen.clone();
                    let mode = if slot.old.is_some() {
                        Mode::Beside(seen)
                    } else {
                        Mode::Replace(seen)
                    };
                    bids.push(Bid {
                        location: slot.location.clone(),
                        stamp,
                        mode,
                        is_tentative: Some(slot.index) != first,
                    });
                    bidders.push(slot);
                }
                Err(error) => self.meter.report(Problem::Redis, error),
            }
        }
        for (slot, result) in bidders
            .into_iter()
            .zip(lease::acquire(&self.backend, &self.meter, bids).await)
        {
            match result {
                Ok(Some(lease)) => slot.state = State::Claimed(Claim::Lease(lease)),
                Ok(None) => slot.retry(),
                Err(error) => self.meter.report(Problem::Redis, error),
            }
        }
    }

    /// Waits for the load that holds the key at `place`.
    async fn wait(&mut self, place: usize, token: Token, deadline: Instant) {
        let (before, rest) = self.slots.split_at_mut(place);
        let Some((slot, after)) = rest.split_first_mut() else {
            return;
        };
        let key = &slot.location.key;
        if stack::is_loading(key)
            || before
                .last()
                .is_some_and(|other| other.location.key == *key)
        {
            slot.state = State::Claimed(Claim::Alone);
            return;
        }
        if slot.waits_left == 0 {
            slot.state = State::Unleased;
            return;
        }
        // Lets go of the later keys, which are read again afterwards.
        for later in after {
            if matches!(
                later.state,
                State::Vacant | State::Busy(_) | State::Claimed(Claim::Lease(_))
            ) {
                later.state = State::Unread;
            }
        }
        let outcome = flights::join(&self.backend, key, token).outcome();
        let began = Instant::now();
        slot.waits_left -= 1;
        match self.backend.connection.before(deadline, outcome).await {
            Some(Outcome::Value(bytes)) => {
                slot.state = State::Found(Found::new(Payload::Shared(bytes), Event::Wait));
            }
            Some(Outcome::Failed) => {
                (slot.waits_left, slot.has_seen_failure) = (0, true);
                slot.state = State::Unread;
            }
            Some(Outcome::Abandoned) => {
                slot.waits_left += 1;
                slot.retry();
            }
            // Probably let go by a batch before any load. If loads are failing instead, this costs one timeout.
            Some(Outcome::Vanished)
                if format::is_tentative(token)
                    && slot.time_lost + began.elapsed() < self.backend.connection.timeout() =>
            {
                slot.time_lost += began.elapsed();
                slot.waits_left += 1;
                slot.retry();
            }
            Some(Outcome::Vanished) => slot.state = State::Unread,
            Some(Outcome::Unreachable) => slot.state = State::Unleased,
            None => slot.state = after_patience(self.cutoff),
        }
    }

    /// Settles the keys that have no lease. Only a lone key's load is shared, or batches could deadlock.
    async fn fall_back(&mut self) {
        if let [slot] = self.slots.as_mut_slice()
            && !slot.has_seen_failure
            && !stack::is_loading(&slot.location.key)
        {
            let name = (slot.location.key.clone(), self.rules.encoding);
            slot.state =
                match fallback::take_turn(&self.backend, name, self.arrival, self.cutoff).await {
                    Turn::Lead(lead) => State::Claimed(Claim::Lead(lead)),
                    Turn::Alone => State::Claimed(Claim::Alone),
                    Turn::Shared(bytes) => {
                        State::Found(Found::new(Payload::Shared(bytes), Event::Wait))
                    }
                };
            // If the shared value doesn't decode, there is no going back to Redis.
            slot.has_seen_failure = true;
        }
        for slot in self
            .slots
            .iter_mut()
            .filter(|slot| matches!(slot.state, State::Unleased))
        {
            slot.state = State::Claimed(Claim::Alone);
        }
    }
}

/// A call bids for the lease of a load that is too slow. One in a put, which waited less, leaves it be.
fn after_patience(cutoff: Option<Instant>) -> State {
    if cutoff.is_some() {
        State::Claimed(Claim::Alone)
    } else {
        State::Vacant
    }
}

/// Takes the readings of one entry and its tags, all of them even if one failed.
fn next_entry(
    readings: &mut impl Iterator<Item = Result<Reading, Error>>,
    tag_count: usize,
) -> Result<(Reading, SmallVec<[Reading; 2]>), Error> {
    let entry = readings
        .next()
        .unwrap_or_else(|| Err(crate::connection::missing_reply()));
    let tags: SmallVec<[_; 2]> = readings.take(tag_count).collect();
    Ok((entry?, tags.into_iter().collect::<Result<_, _>>()?))
}
