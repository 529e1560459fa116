//! A run proves something only if the clients did every kind of work, and every kind of fault was felt.

use std::collections::BTreeMap;

use super::{Report, Violation};
use crate::{
    events::{Fault, FaultKind},
    history::History,
};

/// Figures of the other checks that must not be zero.
const WORK: [&str; 9] = [
    "loads",
    "reads: hits",
    "reads: local hits",
    "updates: evicting a key",
    "updates: evicting a tag",
    "updates: clearing a prefix",
    "updates: puts",
    "serials",
    "stock: units sold",
];

pub fn check(history: &History, report: &mut Report) {
    for name in WORK {
        if report.figures.get(name).is_none_or(|figure| *figure == 0) {
            report.violation(Violation::NotExercised, format!("no {name}"));
        }
    }
    let mut felt: BTreeMap<_, u64> = BTreeMap::new();
    for fault in &history.faults {
        *felt.entry(fault.kind).or_default() += u64::from(was_felt(history, fault));
    }
    for (kind, count) in felt {
        report.add(&format!("faults felt: {kind:?}"), count);
        if count == 0 {
            report.violation(Violation::NotExercised, format!("nobody felt {kind:?}"));
        }
    }
}

fn was_felt(history: &History, fault: &Fault) -> bool {
    match (fault.kind, fault.client) {
        (
            FaultKind::KillServer
            | FaultKind::PowerCut
            | FaultKind::FreezeServer
            | FaultKind::Failover
            | FaultKind::SilenceLinks,
            _,
        ) => history.anyone_had_trouble(fault.span),
        (FaultKind::FreezeClient, Some(client)) => {
            history.running_time(client, fault.span) < fault.span.length() / 2
        }
        (FaultKind::KillClient, Some(client)) => {
            history.reads.iter().any(|read| read.client == client)
        }
        _ => fault.left_a_mark,
    }
}
