//! Runs that test nothing.

use super::{READER, fault, history, miss, span};
use crate::{
    check::{self, Violation},
    events::{Event, Fault, FaultKind},
};

fn complains(about: &str, events: impl IntoIterator<Item = Event>) -> bool {
    let report = check::all(&history(events));
    let complaints = &report.violations[&Violation::NotExercised];
    complaints.iter().any(|complaint| complaint.contains(about))
}

#[test]
fn a_run_that_never_hit_fails() {
    assert!(complains("hits", [Event::Read(miss(READER, 0))]));
    assert!(!complains("loads", [Event::Read(miss(READER, 0))]));
}

#[test]
fn a_fault_that_nobody_felt_fails_the_run() {
    let flush = |left_a_mark| {
        Event::Fault(Fault {
            left_a_mark,
            ..fault(FaultKind::ScriptFlush, None, span(0, 10))
        })
    };
    assert!(complains("ScriptFlush", [flush(false)]));
    assert!(!complains("ScriptFlush", [flush(false), flush(true)]));

    let kill = |trouble| {
        let kill = fault(FaultKind::KillServer, None, span(0, 10));
        [Event::Fault(kill), Event::Trouble(READER, trouble)]
    };
    assert!(complains("KillServer", kill(span(20, 30))));
    assert!(!complains("KillServer", kill(span(5, 15))));
}
