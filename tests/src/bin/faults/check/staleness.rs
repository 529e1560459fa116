//! No stale read: a read gives at least the version of every update that ended before it began.

use std::collections::HashMap;

use super::{Report, SLACK, TIMEOUT, Violation, updates_by_row};
use crate::{
    events::{Answer, Fault, FaultKind, Read, Update},
    history::History,
    time::{MS, Micros, NEVER, Span},
};

/// The most that a `local` copy may lag in a silent partition.
const PARTITION_LAG: Micros = 2000 * MS;

/// The stated limits, from the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    PushOnItsWay,
    LocalCopyCutOff,
    UpdateDropped,
    EvictionRefused,
    EvictorCutOff,
    EvictorKilled,
}

impl Excuse {
    const ALL: [Self; 6] = [
        Self::PushOnItsWay,
        Self::LocalCopyCutOff,
        Self::UpdateDropped,
        Self::EvictionRefused,
        Self::EvictorCutOff,
        Self::EvictorKilled,
    ];

    pub fn figure(self) -> String {
        format!("stale reads excused: {self:?}")
    }
}

struct Commit<'a> {
    update: &'a Update,
    version: u64,
    /// When the call ended, or its client did.
    over: Micros,
    /// The earliest `over` of this commit and those after it.
    first_over: Micros,
}

pub fn check(history: &History, report: &mut Report) {
    for excuse in Excuse::ALL {
        report.add(&excuse.figure(), 0);
    }
    let rows = updates_by_row(history).into_iter();
    let rows: HashMap<_, _> = rows
        .map(|(row, updates)| (row, commits(history, &updates)))
        .collect();
    for read in &history.reads {
        let Answer::Values(values) = &read.answer else {
            continue;
        };
        let missed = values.iter().flat_map(|value| {
            let commits = &rows[&value.row];
            let newer =
                &commits[commits.partition_point(|commit| commit.version <= value.version)..];
            newer
                .iter()
                .take_while(|commit| commit.first_over < read.span.from)
        });
        // Every update that it missed needs an excuse. It is counted under the gravest.
        let excuses: Result<Vec<_>, _> = missed
            .filter(|commit| commit.over < read.span.from)
            .map(|commit| excuse(history, read, commit.update).ok_or(commit.update))
            .collect();
        match excuses.map(|excuses| excuses.into_iter().max()) {
            Ok(None) => {}
            Ok(Some(excuse)) => report.count(&excuse.figure()),
            Err(update) => {
                report.violation(Violation::StaleRead, format!("{read:?} missed {update:?}"));
            }
        }
    }
}

/// In the order of their versions.
fn commits<'a>(history: &History, updates: &[&'a Update]) -> Vec<Commit<'a>> {
    let commit = |update: &&'a Update| {
        let over = update.ended.or_else(|| history.killed_at(update.client))?;
        Some(Commit {
            update,
            version: update.version?,
            over,
            first_over: over,
        })
    };
    let mut commits: Vec<_> = updates.iter().filter_map(commit).collect();
    commits.sort_by_key(|commit| commit.version);
    let mut first_over = NEVER;
    for commit in commits.iter_mut().rev() {
        first_over = first_over.min(commit.over);
        commit.first_over = first_over;
    }
    commits
}

fn excuse(history: &History, read: &Read, update: &Update) -> Option<Excuse> {
    // No limit applies to the evicting process itself.
    if read.client == update.client {
        return None;
    }
    let began = read.span.from;
    let Some(delivered) = update.delivered.filter(|delivered| *delivered < began) else {
        return excuse_undelivered(history, read, update);
    };
    let lag = Span::new(delivered, began);
    if read.from_local_copy && lag.length() <= PARTITION_LAG {
        if history.running_time(read.client, lag) <= SLACK {
            return Some(Excuse::PushOnItsWay);
        }
        return is_copy_cut_off(history, read, lag).then_some(Excuse::LocalCopyCutOff);
    }
    None
}

/// An outage that the reader shared is no excuse: its grace should have outlasted the evictor's queue.
fn excuse_undelivered(history: &History, read: &Read, update: &Update) -> Option<Excuse> {
    let (began, killed) = (read.span.from, history.killed_at(update.client));
    let Some(ended) = update.ended.filter(|_| killed.is_none_or(|at| at >= began)) else {
        return Some(Excuse::EvictorKilled);
    };
    let (pending, lag) = (Span::new(update.began, began), Span::new(ended, began));
    // A client finds out that its links work again by dialling, up to one timeout later.
    let noticed = |fault: &Fault| Span::new(fault.span.from, fault.span.to + TIMEOUT + SLACK);
    let during = |test: &dyn Fn(&Fault) -> bool| {
        let mut faults = history.faults.iter();
        faults.any(|fault| noticed(fault).touches(pending) && test(fault))
    };
    if update.is_dropped && history.running_time(update.client, lag) <= SLACK {
        Some(Excuse::UpdateDropped)
    } else if during(&|f| f.client == Some(update.client) || f.kind == FaultKind::CloseLinks) {
        Some(Excuse::EvictorCutOff)
    } else if during(&|fault| fault.kind == FaultKind::RefuseWrites) {
        Some(Excuse::EvictionRefused)
    } else {
        let may_lag = read.from_local_copy && lag.length() <= PARTITION_LAG;
        (may_lag && is_copy_cut_off(history, read, lag)).then_some(Excuse::LocalCopyCutOff)
    }
}

fn is_copy_cut_off(history: &History, read: &Read, lag: Span) -> bool {
    history.faults.iter().any(|fault| {
        let delays_pushes = fault.kind.cuts_links() || fault.kind == FaultKind::SlowLink;
        fault.span.touches(lag) && fault.strikes(read.client) && delays_pushes
    })
}
