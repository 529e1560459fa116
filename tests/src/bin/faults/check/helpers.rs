//! No serial is given twice, and every unit of stock is accounted for.

use std::collections::{HashMap, HashSet};

use super::{Report, Violation};
use crate::{
    client::PER_BUYER,
    events::{Audit, Grant},
    history::History,
};

pub fn check_serials(history: &History, report: &mut Report) {
    let mut given = HashSet::new();
    for call in &history.helper_calls {
        let Grant::Serials(numbers) = &call.grant else {
            continue;
        };
        for number in numbers {
            if !given.insert(number) {
                report.violation(Violation::DuplicateSerial, format!("{number} in {call:?}"));
            }
        }
    }
    report.add("serials", given.len() as u64);
}

pub fn check_stock(history: &History, report: &mut Report) {
    for audit in &history.audits {
        report.count("stock: sales audited");
        report.add("stock: sales that sold out", (audit.remaining == 0).into());
        report.add("stock: units sold", audit.sold);
        if let Some(mismatch) = mismatch(history, audit) {
            report.violation(Violation::StockMismatch, format!("{mismatch}: {audit:?}"));
        }
    }
}

/// Redis derives `held` from the other counts, so the equation is checked against the workers' orders.
fn mismatch(history: &History, audit: &Audit) -> Option<String> {
    let orders = history
        .orders
        .iter()
        .filter(|order| order.units.generation == audit.generation);
    let orders: HashMap<_, _> = orders.map(|order| (&order.units.id, order)).collect();
    let mut bought: HashMap<_, u64> = HashMap::new();
    for order in orders.values().filter(|order| order.is_confirmed) {
        *bought.entry(&order.units.buyer).or_default() += order.units.quantity;
    }
    let ordered: u64 = bought.values().sum();
    let undelivered = history.helper_calls.iter().find(|call| {
        matches!(&call.grant, Grant::Reservation(units) if units.generation == audit.generation
            && orders.get(&units.id).is_none_or(|order| order.units != *units))
    });

    if audit.remaining + audit.held + audit.sold != audit.supplied {
        Some("the counts don't add up".into())
    } else if audit.held > 0 {
        Some("units stayed held".into())
    } else if ordered != audit.sold {
        Some(format!("the orders are for {ordered} units"))
    } else if let Some((buyer, units)) = bought.iter().find(|(_, units)| **units > PER_BUYER) {
        Some(format!("buyer {buyer} has {units} units"))
    } else {
        undelivered.map(|call| format!("no worker got {call:?}"))
    }
}
