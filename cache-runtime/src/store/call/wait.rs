//! Waiting for a permit to load, or for another caller's load.

use std::time::{Duration, Instant};

use super::{
    keys::{CallKeys, Slot},
    settle,
};
use crate::{
    observe::Meter,
    protocol::{Action, Event, Move, Outcome},
    store::{
        fallback::{Arrival, Lead, Turn, Willing},
        flights::{Landing, Listener},
        load_limits::Admission,
        prefixes::PrefixInfo,
        shared::Store,
        stack,
    },
};

pub(super) struct Waiter {
    pub admission: Admission,
    arrival: Arrival,
    /// Others may be waiting for this call's load, though it has no lease.
    pub lead: Option<Box<Lead>>,
}

/// It is measured when it is dropped, so a call that gives up counts too.
struct PermitWait<'a>(&'a Meter, Instant);

impl Drop for PermitWait<'_> {
    fn drop(&mut self) {
        self.0.note_load_wait(self.1.elapsed());
    }
}

impl Waiter {
    #[inline]
    pub fn new(store: &Store, prefix: &PrefixInfo) -> Self {
        Self {
            admission: Admission::new(prefix.limit.clone()),
            arrival: store.fallbacks.arrival(),
            lead: None,
        }
    }

    /// A load inside one that has a permit uses that, or the outer loads could hold all the permits and
    /// wait for ever.
    pub fn needs_permit(&self, keys: &CallKeys) -> bool {
        self.admission.is_limited(&keys.store.load_limits)
            && !self.admission.has_permit()
            && keys.rules.purpose.loads()
            && keys
                .slots
                .iter()
                .any(|slot| !matches!(slot.action(), Action::Audit | Action::Done))
            && !stack::nesting().has_permit
    }

    pub async fn take_permit(&mut self, keys: &mut CallKeys) {
        if self.admission.is_full(&keys.store.load_limits) {
            keys.step_all(Event::LimitReached);
            if matches!(keys.next_move(), Move::Check | Move::Serve) {
                return;
            }
        }
        let (is_nested, _timed) = (
            stack::nesting().depth > 0,
            PermitWait(&keys.prefix.meter, Instant::now()),
        );
        self.admission
            .enter(&keys.store.load_limits, is_nested)
            .await;
    }

    /// Gives each load that the call has just met its deadline, and ends the waits that are past theirs.
    /// All at once, or a batch behind one slow load would wait anew for each of its keys.
    pub fn end_overdue_waits(keys: &mut CallKeys) {
        let is_waiting = |slot: &Slot| matches!(slot.action(), Action::Wait(..));
        if !keys.slots.iter().any(is_waiting) {
            return;
        }
        let (now, max_wait) = (Instant::now(), keys.store.settings.max_wait);
        for slot in &mut keys.slots {
            let Action::Wait(token, patience) = slot.action() else {
                continue;
            };
            slot.deadline.take_if(|deadline| deadline.0 != token);
            let end = now + max_wait * patience as u32;
            let (_, deadline) = **slot.deadline.get_or_insert_with(|| Box::new((token, end)));
            if deadline <= now {
                slot.progress.step(&keys.rules, Event::WaitTimedOut);
            }
        }
    }

    /// Waits for the load that holds the key at `place`.
    pub async fn wait(&mut self, keys: &mut CallKeys, place: usize) {
        let Some(&(token, deadline)) = keys.slots[place].deadline.as_deref() else {
            return;
        };
        let key = &keys.slots[place].location.key;
        let previous = keys.slots[..place].last();
        if previous.is_some_and(|slot| slot.location.key == *key) || stack::is_loading(key) {
            keys.slots[place].progress.step(&keys.rules, Event::Alone);
            return;
        }
        let listener = keys.store.flights.join(key, token);
        for later in &mut keys.slots[place + 1..] {
            later.progress.step(&keys.rules, Event::Postponed);
        }
        if keys.next_move() == Move::Settle {
            keys.without_cancelling(settle::release).await;
        }
        if !keys.slots.iter().any(Slot::is_leased) {
            self.admission.leave();
        }
        let began = Instant::now();
        let landing = self.landing_before(keys, deadline, listener).await;
        match landing {
            Some(landing) => keys.slots[place].end_wait(&keys.rules, landing, began.elapsed()),
            None => {
                _ = keys.slots[place]
                    .progress
                    .step(&keys.rules, Event::WaitTimedOut);
            }
        }
    }

    /// `None` if the wait is over without a landing.
    ///
    /// A body that has a permit may wait for a load of an unlimited prefix, while a call inside that load
    /// waits for the permit. Where that may have happened, all the call's waits end after one timeout.
    async fn landing_before(
        &self,
        keys: &mut CallKeys,
        deadline: Instant,
        listener: Listener,
    ) -> Option<Landing> {
        let (connection, limits) = (&keys.store.connection, &keys.store.load_limits);
        let may_deadlock = stack::nesting().has_permit && !self.admission.is_limited(limits);
        let deadlock = async {
            connection.sleep(keys.rules.timeout).await;
            limits.until_a_body_is_held_up().await;
        };
        tokio::select! {
            biased;
            landing = connection.before(deadline, listener.landing()) => return landing,
            () = deadlock, if may_deadlock => {}
        }
        for deadline in keys.slots.iter_mut().flat_map(|slot| &mut slot.deadline) {
            deadline.1 = Instant::now();
        }
        None
    }

    /// For the keys that have no lease. Only a lone key's load is shared, or batches could deadlock.
    pub async fn share(&mut self, keys: &mut CallKeys) {
        if let [slot] = &keys.slots[..]
            && !stack::is_loading(&slot.location.key)
            && let Some(landing @ (Outcome::Value, _)) = self.lead_or_follow(keys).await
        {
            return keys.slots[0].end_wait(&keys.rules, landing, Duration::ZERO);
        }
        for slot in keys
            .slots
            .iter_mut()
            .filter(|s| s.action() == Action::Share)
        {
            slot.progress.step(&keys.rules, Event::Alone);
        }
    }

    /// `None` if this call is to run the body.
    async fn lead_or_follow(&mut self, keys: &mut CallKeys) -> Option<Landing> {
        let name = (keys.slots[0].location.key.clone(), keys.rules.encoding);
        // Waiting for an earlier load saves bodies, but an outage mustn't add much delay.
        let gathering_ends = Instant::now() + keys.rules.timeout;
        let deadline = gathering_ends + keys.store.settings.max_wait;
        loop {
            let willing = Willing {
                to_gather: Instant::now() < gathering_ends,
                to_lead: !self.needs_permit(keys),
            };
            let landing = match keys.store.fallbacks.turn(&name, self.arrival, willing) {
                Turn::Lead(lead) => {
                    self.lead = Some(Box::new(lead));
                    return None;
                }
                Turn::Share(listener) => {
                    self.admission.leave();
                    self.landing_before(keys, deadline, listener).await?
                }
                Turn::Gather(listener) => {
                    self.admission.leave();
                    self.landing_before(keys, gathering_ends, listener).await;
                    continue;
                }
                Turn::Queue(next) => tokio::select! {
                    biased;
                    landing = next.landing() => landing,
                    () = self.take_permit(keys) => continue,
                },
            };
            if landing.0 != Outcome::Abandoned {
                return Some(landing);
            }
        }
    }
}
