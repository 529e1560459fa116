//! Removing from a world what can no longer matter, so that the search meets fewer different ones.

use super::{
    entry::{Held, ModelEntry, ModelValue, Version},
    scenario::Scenario,
    server::Operation,
    transitions::Transitions,
    world::World,
};
use crate::protocol::{Action, Purpose};

pub(super) fn simplify(world: &mut World, scenario: &Scenario, transitions: &Transitions) {
    // Without a guard, a command that does nothing now may do something later.
    if scenario.missing.is_none() {
        drop_idle_commands(world);
    }
    drop_unused_fields(world, scenario, transitions);
    renumber_versions(world);
}

/// A lease that is gone never comes back, so a late command that needs it will never do anything.
fn drop_idle_commands(world: &mut World) {
    for late in &mut world.late {
        if let Some((key, operation)) = *late
            && !matches!(operation, Operation::Acquire { .. })
        {
            let mut held = world.keys[key];
            operation.run(&mut held, None);
            late.take_if(|_| held == world.keys[key]);
        }
    }
}

/// Only a stale value is served later than in the move after its read, or after the call's own body.
fn drop_unused_fields(world: &mut World, scenario: &Scenario, transitions: &Transitions) {
    for (call, caller) in world.calls.iter_mut().zip(&scenario.callers) {
        let Some(call) = call else { continue };
        for slot in &mut call.slots {
            let Some(slot) = slot else { continue };
            let action = transitions.action(slot.progress);
            let may_serve = match action {
                Action::Check(_) | Action::Serve(_) => true,
                Action::Read | Action::Share | Action::RunBody(None) | Action::Done => false,
                _ => scenario.allows_stale || !scenario.is_plain(),
            };
            if !may_serve {
                slot.entry = None;
            } else if scenario.is_plain() {
                slot.entry = slot.entry.and_then(|ModelEntry { value, tag, .. }| {
                    Some(
                        ModelValue {
                            tag,
                            ..ModelValue::of(value?.0)
                        }
                        .entry(None),
                    )
                });
            }
            // A batch may yet postpone the key, and read it again.
            let is_last_lease =
                caller.keys.len() == 1 && matches!(action, Action::RunBody(_) | Action::Settle(..));
            if is_last_lease || caller.purpose == Purpose::Put {
                (call.reads_clock, call.may_share, slot.tokens_used) = (true, None, 0);
                if !may_serve {
                    slot.oldest_allowed = 0;
                }
            }
        }
    }
}

/// Versions are only compared, so each becomes the number of older values that are still somewhere.
fn renumber_versions(world: &mut World) {
    let mut values = 0_u32;
    for_each_version(world, |version, is_value| {
        values |= u32::from(is_value) << *version;
    });
    for_each_version(world, |version, _| {
        *version = (values & ((1 << *version) - 1))
            .count_ones()
            .try_into()
            .unwrap();
    });
}

/// Also says whether it is a value, and not a limit that values are compared with.
fn for_each_version(world: &mut World, mut visit: impl FnMut(&mut Version, bool)) {
    visit(&mut world.database, true);
    for finished in &mut world.finished {
        visit(finished, false);
    }
    for held in &mut world.keys {
        if let Held::Entry(entry) = held {
            for_each_value(entry, &mut visit);
        }
    }
    for late in &mut world.late {
        match late {
            Some((_, Operation::Acquire { lease, .. })) => for_each_value(lease, &mut visit),
            Some((_, Operation::Store { value, older })) => {
                for value in [Some(value), older.as_mut()].into_iter().flatten() {
                    visit(&mut value.version, true);
                }
            }
            Some((_, Operation::Restore(_, value))) => visit(&mut value.version, true),
            _ => {}
        }
    }
    for call in &mut world.calls {
        let Some(call) = call else { continue };
        for slot in &mut call.slots {
            let Some(slot) = slot else { continue };
            visit(&mut slot.oldest_allowed, false);
            visit(&mut slot.oldest_cover, false);
            if let Some(loaded) = &mut slot.loaded {
                visit(loaded, true);
            }
            if let Some(entry) = &mut slot.entry {
                for_each_value(entry, &mut visit);
            }
        }
    }
}

fn for_each_value(entry: &mut ModelEntry, visit: &mut impl FnMut(&mut Version, bool)) {
    if let Some((version, _)) = &mut entry.value {
        visit(version, true);
    }
    if let Some(older) = &mut entry.older {
        visit(&mut older.version, true);
    }
}
