//! When the faults are over, every client that lives delivers its evictions and hits again.

use super::{Report, Violation};
use crate::history::History;

pub fn check(history: &History, report: &mut Report) {
    for update in history.updates.values() {
        if update.delivered.is_none() && history.survivors.contains(&update.client) {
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
