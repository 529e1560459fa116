//! Handing the values that a call has found to its caller.

use std::sync::Arc;

use super::{
    keys::{self, CallKeys},
    tally::Tally,
};
use crate::{
    observe::{Meter, MissReason, Problem, ReadOutcome},
    protocol::{Action, Event, Purpose, Served, Token},
    store::{dependencies::Basis, transform::StoredValue},
};

/// A value that was found, for the caller to decode.
pub(crate) struct Offer<'a> {
    pub(crate) index: usize,
    pub(crate) value: StoredValue<'a>,
    pub(super) token: Token,
    /// If this one isn't accepted, the key is a miss.
    pub(crate) is_last: bool,
    /// The body is to give this index's value too.
    pub(crate) is_audited: bool,
    /// Its entry and all that it depends on, if anyone has a use for that. It has watches if a copy may be kept.
    pub(crate) basis: Option<&'a Basis>,
    /// There may be row tags among those.
    pub(crate) has_rows: bool,
    pub(crate) meter: &'a Arc<Meter>,
}

/// `accept` says whether the value decodes. One that doesn't gets replaced.
pub(super) fn offer(
    keys: &mut CallKeys,
    tally: &mut Tally,
    accept: &mut dyn FnMut(&Offer<'_>) -> bool,
) {
    let (store, rules, meter) = (&*keys.store, &keys.rules, &keys.prefix.meter);
    for slot in &mut keys.slots {
        let Action::Serve(served) = slot.action() else {
            continue;
        };
        let entry = keys::part_of(slot.entry.as_deref(), slot.progress.offered());
        let value = entry.as_ref();
        let value = value.and_then(|e| store.settings.values.value_of(e, &slot.location.key));
        let (Some(entry), Some(value)) = (&entry, value) else {
            meter.report(Problem::Undecodable, "the transform can't undo it");
            slot.set_back(rules, Event::Outdated, MissReason::OtherShape);
            continue;
        };
        let tracked = slot.tracked.as_ref().filter(|_| served != Served::Stale);
        let mut basis = None;
        if tracked.is_some() || keys.outer.is_some() {
            let mut others = slot.checked.take().map_or(Basis::EMPTY, |basis| *basis);
            others.watches = others.watches.zip(tracked).map(|(others, tracked)| {
                let mut watches = [&tracked.watches[..], &others].concat();
                // A copy ends where a reload is due, or no hit would start one.
                let left = tracked.now.until(entry.reload_at(rules.reload_window));
                watches[0].lifetime = watches[0].lifetime.min(left);
                watches
            });
            basis = keys::including(entry, &slot.location, others);
        }
        let is_accepted = accept(&Offer {
            index: slot.index,
            value,
            token: entry.head.token,
            is_last: !slot.progress.has_more_to_offer(),
            is_audited: slot.progress.after_serving() == Action::Audit,
            basis: basis.as_ref(),
            has_rows: keys.horizon.has_met_rows(),
            meter,
        });
        if !is_accepted {
            slot.set_back(rules, Event::Undecodable, MissReason::OtherShape);
            continue;
        }
        if let Some(outer) = &keys.outer {
            // A peek that finds nothing gives the body nothing, so it counts only now.
            let collector = &outer.collector;
            collector.expect((rules.purpose == Purpose::Peek).into());
            if let Some(basis) = &basis {
                collector.confirm(store.connection.id(), basis);
            }
        }
        if slot.progress.step(rules, Event::Accepted) == Action::Done {
            slot.entry = None;
        }
        match served {
            _ if rules.purpose == Purpose::Peek => {}
            Served::Fresh => tally.count(meter, ReadOutcome::Hit),
            Served::Awaited => tally.count(meter, ReadOutcome::Wait),
            Served::Stale => tally.count(meter, ReadOutcome::StaleServe),
        }
    }
}
