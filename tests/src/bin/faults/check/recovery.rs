//! Evictions are kept, and every client that lives to the end hits again.

use super::{Report, Violation};
use crate::{
    events::Update,
    history::History,
    time::{MS, Micros, Span},
};

/// How long an eviction may stay queued once Redis is back. Without it, a queue could excuse anything.
const DELIVERY: Micros = 3000 * MS;

pub fn check(history: &History, report: &mut Report) {
    for update in history.updates.values() {
        if is_overdue(history, update) {
            report.violation(Violation::EvictionNotDelivered, format!("{update:?}"));
        }
    }
    let calm = history.faults.last().map_or(0, |fault| fault.span.to);
    for client in &history.survivors {
        let mut reads = history
            .reads
            .iter()
            .filter(|read| read.client == *client && read.span.from > calm);
        if !reads.any(|read| read.is_hit() && !read.from_local_copy) {
            report.violation(
                Violation::NoRecovery,
                format!("client {client} had no hit after the last fault"),
            );
        }
    }
}

fn is_overdue(history: &History, update: &Update) -> bool {
    let Some(ended) = update.ended else {
        return false;
    };
    let Some(until) = update
        .delivered
        .or_else(|| history.killed_at(update.client))
    else {
        return true;
    };
    let queued = Span::new(ended, until);
    let in_faults: Micros = history
        .faults
        .iter()
        .map(|fault| fault.span.within(queued).length())
        .sum();
    history.running_time(update.client, queued) > in_faults + DELIVERY
}
