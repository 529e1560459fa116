//! The further loads that a second deploy or a value tag allows.

use super::{fails, miss, passes};
use crate::{
    check::Violation,
    events::{Answer, ClientId, Event, Read},
    rows::{Row, Table, Value},
};

fn loads(table: Table, clients: &[ClientId]) -> Vec<Event> {
    let row = Row(table, 2);
    let load = |(place, client): (u64, &ClientId)| {
        let mut read = miss(*client, 1000 + place * 10);
        read.load.as_mut().unwrap().rows = vec![row];
        Event::Read(Read {
            rows: vec![row],
            answer: Answer::Values(vec![Value { row, version: 0 }]),
            ..read
        })
    };
    (0..).zip(clients).map(load).collect()
}

#[test]
fn each_deploy_may_load_once() {
    passes(loads(Table::Deployed, &[0, 1]));
    fails(Violation::SecondLoad, loads(Table::Deployed, &[0, 1, 2]));
}

#[test]
fn a_value_tag_allows_one_more_load() {
    passes(loads(Table::ValueTagged, &[0, 1]));
    fails(Violation::SecondLoad, loads(Table::ValueTagged, &[0, 1, 2]));
}
