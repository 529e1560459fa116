//! Serials and stock.

use super::{READER, fails, passes, span};
use crate::{
    check::Violation::{DuplicateSerial, StockMismatch},
    events::{Audit, Event, Grant, HelperCall, Order, Units},
};

fn granted(grant: Grant) -> Event {
    Event::Helper(HelperCall {
        client: READER,
        span: span(0, 1),
        grant,
    })
}

fn three_units(id: &str) -> Units {
    Units {
        id: id.into(),
        generation: 1,
        buyer: "ann".into(),
        quantity: 3,
    }
}

fn order(id: &str, is_confirmed: bool) -> Event {
    Event::Order(Order {
        units: three_units(id),
        is_confirmed,
    })
}

fn of_ten([remaining, held, sold]: [u64; 3]) -> Event {
    Event::Audit(Audit {
        generation: 1,
        supplied: 10,
        remaining,
        held,
        sold,
    })
}

#[test]
fn a_serial_is_given_once() {
    let serials = |numbers: [&str; 2]| granted(Grant::Serials(numbers.map(Into::into).into()));
    passes([serials(["1", "2"]), serials(["8", "9"])]);
    fails(DuplicateSerial, [serials(["1", "2"]), serials(["2", "3"])]);
}

#[test]
fn the_counts_must_agree_with_the_supply_and_the_orders() {
    let audited = |counts| {
        [
            order("a", true),
            order("a", true),
            order("b", false),
            of_ten(counts),
        ]
    };
    passes(audited([7, 0, 3]));
    for counts in [[8, 0, 3], [4, 3, 3], [4, 0, 6], [10, 0, 0]] {
        fails(StockMismatch, audited(counts));
    }
}

#[test]
fn a_buyer_stays_within_the_limit() {
    fails(
        StockMismatch,
        [order("a", true), order("b", true), of_ten([4, 0, 6])],
    );
}

#[test]
fn every_reservation_reaches_a_worker() {
    let reserved = || granted(Grant::Reservation(three_units("a")));
    passes([reserved(), order("a", false), of_ten([10, 0, 0])]);
    fails(StockMismatch, [reserved(), of_ten([10, 0, 0])]);
}
