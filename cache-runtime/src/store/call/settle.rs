//! Ending leases, and telling the callers in this process that wait for them.

use std::{collections::BTreeSet, thread, time::Instant};

use super::{
    keys::{self, CallKeys, Slot},
    lease_end::{self, LeaseEnd, LeaseEnds, NewEntry},
};
use crate::{
    key::RedisKey,
    observe::{Problem, UnstoredReason},
    protocol::{self, Action, BodyEnd, Entry, Event},
    store::commands,
    transport::{Commands, Frame},
};

/// What a load has to store.
#[derive(Default)]
pub(super) struct NewEntries {
    /// For each slot. Those at the end may be left out.
    pub entries: Vec<Option<NewEntry>>,
    /// The tags that they depend on, beside the declared ones.
    pub tags: Vec<RedisKey>,
}

/// For a call that has nothing to store.
pub(super) async fn release(mut keys: CallKeys) -> CallKeys {
    settle(&mut keys, NewEntries::default()).await;
    keys
}

pub(super) async fn settle(keys: &mut CallKeys, mut new: NewEntries) {
    new.entries.resize_with(keys.slots.len(), || None);
    let (store, connection) = (&keys.store, &keys.store.connection);
    let replies = {
        let slots = keys.slots.iter().zip(&new.entries);
        let mut ends: LeaseEnds<'_> = slots.filter_map(LeaseEnd::of).collect();
        lease_end::send(connection, &mut ends, extend_tags(&keys.slots, &new)).await
    };
    let mut replies = replies.into_iter();

    let mut unstored = Commands::new();
    for (slot, new) in keys.slots.iter_mut().zip(new.entries) {
        let Action::Settle(token, _) = slot.action() else {
            continue;
        };
        let (key, reply) = (&slot.location.key, replies.next());
        if let Some(Err(error)) = &reply {
            keys.prefix.meter.report(Problem::Redis, error);
            // A full server refuses the value, but lets the lease go.
            unstored.extend(new.as_ref().map(|_| commands::discard(key, token)));
        }
        let took_effect = matches!(reply, Some(Ok(Frame::Number(1..) | Frame::Text(_))));
        connection.invalidate(key);
        let outcome = slot.progress.outcome(&keys.rules, took_effect);
        let good_until = store.flights.land(token, outcome, || match &new {
            Some(new) if took_effect => Some(new.bytes.clone()),
            Some(new) => Some(protocol::unstored_entry(&new.bytes).into()),
            None => None,
        });
        if new.is_some() && !took_effect {
            slot.unstored = Some(match reply {
                Some(Ok(_)) if good_until.is_some_and(|end| end < Instant::now()) => {
                    UnstoredReason::LeaseLapsed
                }
                Some(Ok(_)) => UnstoredReason::Evicted,
                _ => UnstoredReason::Outage,
            });
        }
        if let (Some(outer), Some(new), true) = (&keys.outer, new, took_effect)
            && let Some(entry) = Entry::parse(&new.bytes)
            && let Some(basis) = keys::including(&entry, &slot.location, new.basis)
        {
            outer.collector.confirm(connection.id(), &basis);
        }
        slot.progress.step(&keys.rules, Event::Settled(took_effect));
    }
    if !unstored.is_empty() {
        let background = connection.clone();
        connection.spawn(async move { background.run(unstored).await });
    }
}

/// Makes the new entries' tags outlive them.
fn extend_tags(slots: &[Slot], new: &NewEntries) -> Commands {
    let stored = || {
        let slots = slots.iter().zip(&new.entries);
        slots.filter_map(|(slot, new)| Some((slot, new.as_ref()?.life)))
    };
    let Some(life) = stored().map(|(_, life)| life.fresh + life.stale).max() else {
        return Commands::new();
    };
    let declared = stored().flat_map(|(slot, _)| &slot.location.tags);
    let tags: BTreeSet<_> = declared.chain(&new.tags).collect();
    let extend = |tag: &RedisKey| commands::extend_tag(tag, life);
    tags.into_iter().map(extend).collect()
}

impl Drop for CallKeys {
    #[inline]
    fn drop(&mut self) {
        let has_lease =
            |slot: &Slot| slot.is_leased() || matches!(slot.action(), Action::Settle(..));
        if self.slots.iter().any(has_lease) {
            self.step_all(Event::BodyEnded(if thread::panicking() {
                BodyEnd::Error
            } else {
                BodyEnd::Cancelled
            }));
            let keys = self.take();
            self.store.connection.spawn(release(keys));
        }
    }
}
