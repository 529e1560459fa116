//! Checking the dependencies of the values that are about to be served.
//!
//! They are always read after the call began, so an eviction that came before it is seen.

use std::{pin::pin, sync::Arc};

use futures_util::future::{join, maybe_done, poll_immediate};

use super::{
    keys::{CallKeys, Slot},
    read::{self, outwait_evictions},
    tally::Tally,
};
use crate::{
    observe::{Meter, MissReason},
    protocol::{Action, Dependency, Event, FromBody, Rules, Sources},
    store::{
        dependencies::{Basis, CurrentKeys, Doubt},
        follow::Horizon,
    },
    transport::ReadMode,
};

/// What a lone key will probably turn out to depend on.
#[inline]
pub(super) fn expected(keys: &CallKeys) -> Option<Arc<[Dependency]>> {
    let Sources {
        body, value_tags, ..
    } = keys.rules.sources;
    match &keys.slots[..] {
        [slot] if value_tags || body == FromBody::Something => {
            keys.store.expected.of(&slot.location.key)
        }
        _ => None,
    }
}

/// Reads a lone key and what it is [`expected`] to depend on, in one round trip.
///
/// A dependency that seems changed may have been read before the value was stored, so [`check`] reads it again.
pub(super) async fn read_with_expected(
    keys: &mut CallKeys,
    expected: Arc<[Dependency]>,
    mode: ReadMode,
    tally: &mut Tally,
) {
    let (store, wanted, mut horizon) = (Arc::clone(&keys.store), [&*expected], Horizon::EXACT);
    let current = CurrentKeys::read(&store, &wanted, mode, &mut horizon);
    let mut current = pin!(maybe_done(current));
    // One poll queues their read. It is awaited only if the entry turns out to need it.
    join(read::read(keys, mode, tally), poll_immediate(&mut current)).await;
    let [slot] = &mut keys.slots[..] else {
        return;
    };
    let is_due = matches!(slot.action(), Action::Check(_));
    let list = is_due.then(|| dependencies_of(slot)).flatten();
    let Some(list) = list.filter(|list| have_same_keys(list, &expected)) else {
        return store.expected.forget(&slot.location.key);
    };
    (&mut current).await;
    match current.output_mut().map(|current| current.check(list)) {
        None | Some(Err(Doubt::Changed)) => store.expected.forget(&slot.location.key),
        Some(checked) => conclude(slot, checked, (&keys.rules, &keys.prefix.meter), tally),
    }
}

fn have_same_keys(one: &[Dependency], other: &[Dependency]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(a, b)| a.key == b.key)
}

pub(super) async fn check(keys: &mut CallKeys, mode: ReadMode, tally: &mut Tally) {
    let (store, rules) = (&*keys.store, &keys.rules);
    let is_alone = keys.slots.len() == 1;
    let (mut slots, mut lists) = (Vec::new(), Vec::new());
    for slot in &mut keys.slots {
        if !matches!(slot.action(), Action::Check(_))
            || !outwait_evictions(store, slot, rules).await
        {
            continue;
        }
        match dependencies_of(slot) {
            Some(list) => {
                lists.push(list);
                slots.push(slot);
            }
            None => _ = slot.set_back(rules, Event::Outdated, MissReason::OtherShape),
        }
    }
    let mut current = CurrentKeys::read(store, &lists, mode, &mut keys.horizon).await;
    for (slot, list) in slots.into_iter().zip(lists) {
        if let Some(error) = &current.failed_scan {
            tally.note_failure(&keys.prefix.meter, error.clone());
            if !matches!(
                slot.set_back(rules, Event::Unscanned, MissReason::Database),
                Action::Check(_)
            ) {
                continue;
            }
        }
        let checked = current.check(list);
        if let (Ok(basis), true) = (&checked, is_alone)
            && basis.shared.is_none()
        {
            (store.expected).remember(&slot.location.key, &basis.own, &store.keyspace);
        }
        conclude(slot, checked, (rules, &keys.prefix.meter), tally);
    }
    current.drop_outdated_lists(store);
}

fn conclude(
    slot: &mut Slot,
    checked: Result<Basis, Doubt>,
    (rules, meter): (&Rules, &Meter),
    tally: &mut Tally,
) {
    match checked {
        Ok(basis) => {
            slot.checked = Some(Box::new(basis));
            slot.progress.step(rules, Event::Unchanged)
        }
        Err(Doubt::Changed) => slot.set_back(rules, Event::Outdated, MissReason::DependencyChanged),
        Err(Doubt::Untrusted) => slot.set_back(rules, Event::Unreachable, MissReason::Outage),
        Err(Doubt::Failed(error)) => {
            tally.note_failure(meter, error);
            slot.set_back(rules, Event::Unreachable, MissReason::Outage)
        }
    };
}

fn dependencies_of(slot: &Slot) -> Option<Vec<Dependency>> {
    let entry = slot.part(slot.progress.offered())?;
    entry.dependencies(&slot.location.tags)
}
