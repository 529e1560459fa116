//! The audit raises no false alarm: it reports a mismatch only if an eviction was late or never sent.

use super::{Report, SLACK, Violation};
use crate::{
    events::Update,
    history::History,
    rows::Table,
    time::{MS, Micros, NEVER, Span},
};

/// The cache's default.
const AUDIT_DELAY: Micros = 2000 * MS;

/// How long an outdated entry may go without a read, during an outage and the grace, and then be reported.
const DISCOVERY: Micros = 5000 * MS;

pub fn check(history: &History, report: &mut Report) {
    let updates = history.updates.values();
    let audited = updates.filter(|update| update.row.0 == Table::Audited);
    let causes: Vec<_> = audited
        .filter_map(|update| delay(history, update))
        .collect();
    for (client, at) in &history.mismatches {
        let before = Span::new(at.saturating_sub(DISCOVERY), *at);
        if causes.iter().any(|cause| cause.touches(before)) {
            report.count("mismatches: after a late eviction");
        } else {
            report.violation(Violation::FalseAlarm, format!("client {client} at {at}"));
        }
    }
}

/// The time for which its eviction was on the way, if that was longer than the audit allows or it never came.
fn delay(history: &History, update: &Update) -> Option<Span> {
    let Some(delivered) = update.delivered else {
        let killed = history.killed_at(update.client);
        return Some(Span::new(update.began, killed.unwrap_or(NEVER)));
    };
    Some(Span::new(update.began, delivered)).filter(|delay| delay.length() + SLACK > AUDIT_DELAY)
}
