//! Redis can't take the program down: it costs a call one timeout at most, and later calls nothing.

use super::{Report, SLACK, TIMEOUT, Violation};
use crate::{
    events::{ClientId, Fault, FaultKind, Method, Outage},
    history::History,
    rows::Row,
    time::{MS, Micros, Span},
};

/// By when an outage has been noticed, even on an idle connection: a heartbeat, and its timeout.
const NOTICED: Micros = 500 * MS + TIMEOUT + SLACK;

/// How long the lease of a holder that has gone may last. A read waits out two at most.
const LAPSE: Micros = 2000 * MS;

/// How long a serial may wait for a block.
const REFILL: Micros = 10_000 * MS;

/// The most that a slow link may add to a call: how long a request may wait for its turn.
const SLOW_LINK: Micros = 20 * TIMEOUT;

/// The most that a flood may add: a millisecond of the client's time for each call of the largest.
const FLOOD: Micros = 30_000 * MS;

struct Bounds {
    name: &'static str,
    always: Micros,
    in_outage: Micros,
    /// Whether another client's slow load can hold the call up.
    waits_for_loads: bool,
}

const READ: Bounds = Bounds {
    name: "read",
    always: TIMEOUT + 2 * LAPSE,
    in_outage: TIMEOUT,
    waits_for_loads: true,
};
const UPDATE: Bounds = Bounds {
    name: "update",
    always: TIMEOUT,
    in_outage: TIMEOUT,
    waits_for_loads: false,
};

/// A `clear` takes a round trip for each page of its scan, and scans twice while slots move. So while Redis answers,
/// nothing is promised about its time, and the bound only finds one that hangs.
const CLEAR: Bounds = Bounds {
    name: "clear",
    always: 4 * TIMEOUT,
    ..UPDATE
};

/// A helper whose reply is lost waits one more timeout for the chance to ask again.
const HELPER: Bounds = Bounds {
    name: "helper call",
    always: REFILL + 2 * TIMEOUT,
    in_outage: 2 * TIMEOUT,
    waits_for_loads: false,
};

pub fn check(history: &History, report: &mut Report) {
    let reads = history
        .reads
        .iter()
        .map(|read| (&READ, read.client, read.span, Some(&read.rows[..])));
    let updates = history.updates.values();
    let updates = updates.filter_map(|update| {
        Some((
            if update.method == Method::Clear {
                &CLEAR
            } else {
                &UPDATE
            },
            update.client,
            Span::new(update.began, update.ended?),
            // An update waits for no lease, so the bound holds whichever shard it goes to.
            Some(&[][..]),
        ))
    });
    let helpers = history
        .helper_calls
        .iter()
        .map(|call| (&HELPER, call.client, call.span, None));
    for (bounds, client, span, rows) in reads.chain(updates).chain(helpers) {
        bounds.judge(history, client, span, rows, report);
    }
}

impl Bounds {
    /// The outage of one shard sets a bound only for a call that is known to need no row of another.
    fn judge(
        &self,
        history: &History,
        client: ClientId,
        call: Span,
        rows: Option<&[Row]>,
        report: &mut Report,
    ) {
        let name = self.name;
        let mut limit = |when: &str, part: Span, bound: Micros| {
            let time = history.running_time(client, part);
            report.peak(&format!("longest {name}{when}, ms"), time / MS);
            if time > bound + SLACK {
                let evidence = format!(
                    "client {client}'s {name} at {call:?} took {} ms{when}",
                    time / MS
                );
                report.violation(Violation::SlowCall, evidence);
            }
        };
        let time_under = |kind| {
            history.time_under(client, call, |fault: &Fault| {
                fault.kind == kind && (self.waits_for_loads || fault.strikes(client))
            })
        };
        match time_under(FaultKind::SlowLink).min(SLOW_LINK)
            + time_under(FaultKind::Flood).min(FLOOD)
        {
            0 => limit("", call, self.always),
            queueing => limit(" under overload", call, self.always + queueing),
        }
        let is_met = |outage: &&Outage| {
            let are_among = |lost: &Vec<Row>| {
                rows.is_some_and(|rows| rows.iter().all(|row| lost.contains(row)))
            };
            outage.span.touches(call) && outage.rows.as_ref().is_none_or(are_among)
        };
        let faults = history.faults.iter().filter(|fault| fault.strikes(client));
        for outage in faults
            .filter_map(|fault| fault.outage.as_ref())
            .filter(is_met)
        {
            let outage = outage.span;
            if history.running_time(client, Span::new(outage.from, call.from)) > NOTICED {
                limit(" late in an outage", call.within(outage), 0);
            } else {
                limit(" in an outage", call.within(outage), self.in_outage);
            }
        }
    }
}
