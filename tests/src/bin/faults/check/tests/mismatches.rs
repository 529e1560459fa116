//! The audit's reports.

use super::{READER, WRITER, eviction, fails, passes};
use crate::{
    check::Violation,
    events::{Event, Update},
    rows::{Row, Table},
    time::MS,
};

#[test]
fn a_mismatch_needs_an_eviction_that_was_late() {
    let history = |delivered, reported: u64| {
        let update = Update {
            row: Row(Table::Audited, 1),
            client: WRITER,
            ..eviction(Some(delivered))
        };
        [
            Event::Update(update),
            Event::Mismatch(READER, reported * MS),
        ]
    };
    passes(history(2500, 2200));
    fails(Violation::FalseAlarm, history(1000, 2200));
    fails(Violation::FalseAlarm, history(2500, 9000));
}
