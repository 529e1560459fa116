//! One load: while Redis is reachable, an entry is loaded again only if something removed it.

use super::{Report, SLACK, Violation};
use crate::{
    events::{Answer, Fault, FaultKind, Load, Read, is_new_deploy},
    history::History,
    rows::{Row, Table},
    time::{MS, Micros, NEVER, Span},
};

/// A lease outlasts this even if its holder never gets to renew it.
const LEASE: Micros = 1500 * MS;

/// A cancelled call gives up its lease in the background.
const RELEASE: Micros = 100 * MS;

/// The longest pause between dials, and then the grace.
const DISTRUST: Micros = 1400 * MS + SLACK;

pub fn check(history: &History, report: &mut Report) {
    let loads = history
        .reads
        .iter()
        .filter_map(|read| Some((read, read.load.as_ref()?)));
    let mut loads: Vec<_> = loads.collect();
    loads.sort_by_key(|(_, load)| load.span.from);
    // An audited hit runs the body too.
    for row in Row::all().filter(|row| row.0 != Table::Audited) {
        let mut loads: Vec<_> = loads
            .iter()
            .copied()
            .filter(|(_, load)| load.rows.contains(&row))
            .collect();
        let reasons = Reasons::to_reload(history, row, &loads);
        report.add("loads", loads.len() as u64);
        let deploy = |read: &Read| row.0 == Table::Deployed && is_new_deploy(read.client);
        loads.sort_by_key(|(read, _)| deploy(read));
        // A load isn't stored if it meets a new value tag, or a higher version cancels it.
        let has_two_versions = row.0 == Table::Deployed && row.1 % 2 == 1;
        let count = if row.0 == Table::ValueTagged || has_two_versions {
            3
        } else {
            2
        };
        for run in loads.windows(count) {
            let ((first, _), (second, reload)) = (run[0], run[count - 1]);
            let began = run.iter().map(|(read, _)| read.span.from).min();
            let margin = if count == 3 { SLACK } else { 0 };
            let window = Span::new(began.unwrap().saturating_sub(margin), reload.span.from);
            if deploy(first) != deploy(second)
                || window.length() >= row.0.ttl().min(LEASE)
                || reasons.touch(window)
            {
                continue;
            }
            let is_in_the_way = |fault: &Fault| {
                // A slot's new node is in another era.
                let is_cold = fault.kind == FaultKind::MigrateSlots;
                fault.span.touches(window)
                    && (fault.kind.cuts_links() || fault.kind.denies_storage() || is_cold)
            };
            if history.faults.iter().any(is_in_the_way) {
                report.count("loads: repeated during a fault");
            } else if run
                .iter()
                .any(|(read, _)| history.had_trouble(read.client, window))
            {
                report.count("loads: repeated after an error from Redis");
            } else if is_in_a_grace(history, window) {
                report.count("loads: repeated in the grace after an outage");
            } else {
                report.violation(
                    Violation::SecondLoad,
                    format!("{row:?} in {first:?} and {second:?}"),
                );
            }
        }
    }
}

fn is_in_a_grace(history: &History, window: Span) -> bool {
    let faults = history.faults.iter().filter(|f| f.kind.starts_a_grace());
    let stalls = history.unanswered.iter().map(|stall| stall.to);
    let mut ends = faults.map(|fault| fault.span.to).chain(stalls);
    ends.any(|end| Span::new(end, end + DISTRUST).touches(window))
}

/// Sorted by their starts, and each ending when the last of those so far does.
struct Reasons(Vec<Span>);

impl Reasons {
    /// The evictions and puts that cover the row, and its loads that gave nothing to store.
    fn to_reload(history: &History, row: Row, loads: &[(&Read, &Load)]) -> Self {
        let updates = history
            .updates
            .values()
            .filter(|update| update.covers(row))
            .map(|update| {
                // What a killed client had sent may still arrive.
                let killed = || {
                    history
                        .killed_at(update.client)
                        .map(|killed| killed + LEASE)
                };
                Span::new(
                    update.began,
                    update.settled.or_else(killed).unwrap_or(NEVER),
                )
            });
        let failures = loads
            .iter()
            .filter(|(_, load)| !load.succeeded)
            .map(|(read, load)| {
                let release = if read.answer == Answer::Cancelled {
                    RELEASE
                } else {
                    0
                };
                Span::new(load.span.from, read.span.to + release)
            });
        let mut spans: Vec<_> = updates.chain(failures).collect();
        spans.sort_by_key(|span| span.from);
        let mut latest = 0;
        for span in &mut spans {
            latest = span.to.max(latest);
            span.to = latest;
        }
        Self(spans)
    }

    fn touch(&self, window: Span) -> bool {
        let begun = &self.0[..self.0.partition_point(|span| span.from <= window.to)];
        begun.last().is_some_and(|span| span.to >= window.from)
    }
}
