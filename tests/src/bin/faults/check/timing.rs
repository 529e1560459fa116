//! Redis can't take the program down: it costs a call one timeout at most, and later calls nothing.

use super::{Report, SLACK, Violation};
use crate::{
    events::ClientId,
    history::History,
    time::{MS, Micros, Span},
};

const TIMEOUT: Micros = 500 * MS;

/// By when an outage has been noticed, even on an idle connection: a heartbeat, and its timeout.
const NOTICED: Micros = 500 * MS + TIMEOUT + SLACK;

/// How long the lease of a holder that has gone may last. A read waits out two at most.
const LAPSE: Micros = 3000 * MS;

/// How long a serial may wait for a block.
const REFILL: Micros = 10_000 * MS;

struct Bounds {
    name: &'static str,
    always: Micros,
    in_outage: Micros,
}

const READ: Bounds = Bounds {
    name: "read",
    always: TIMEOUT + 2 * LAPSE,
    in_outage: TIMEOUT,
};
const UPDATE: Bounds = Bounds {
    name: "update",
    always: TIMEOUT,
    in_outage: TIMEOUT,
};

/// A helper whose reply is lost waits one more timeout for the chance to ask again.
const HELPER: Bounds = Bounds {
    name: "helper call",
    always: REFILL + 2 * TIMEOUT,
    in_outage: 2 * TIMEOUT,
};

pub fn check(history: &History, report: &mut Report) {
    let reads = history
        .reads
        .iter()
        .map(|read| (&READ, read.client, read.span));
    let updates = history.updates.values();
    let updates = updates.filter_map(|update| {
        Some((
            &UPDATE,
            update.client,
            Span::new(update.began, update.ended?),
        ))
    });
    let helpers = history
        .helper_calls
        .iter()
        .map(|call| (&HELPER, call.client, call.span));
    for (bounds, client, span) in reads.chain(updates).chain(helpers) {
        bounds.judge(history, client, span, report);
    }
}

impl Bounds {
    fn judge(&self, history: &History, client: ClientId, call: Span, report: &mut Report) {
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
        limit("", call, self.always);
        let faults = history
            .faults
            .iter()
            .filter(|fault| fault.client.is_none_or(|struck| struck == client));
        for outage in faults
            .filter_map(|fault| fault.outage)
            .filter(|outage| outage.touches(call))
        {
            if history.running_time(client, Span::new(outage.from, call.from)) > NOTICED {
                limit(" late in an outage", call.within(outage), 0);
            } else {
                limit(" in an outage", call.within(outage), self.in_outage);
            }
        }
    }
}
