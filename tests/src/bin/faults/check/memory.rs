//! Memory levels off, in the clients and in Redis.

use super::{Report, Violation};
use crate::{events::Gauge, history::History};

/// The serial's counter and the six keys of a sale.
const LASTING_KEYS: u64 = 7;

/// How far the peak of a run's second half may be above that of its first, besides a quarter.
const ALLOWANCE: u64 = 4 << 20;

pub fn check(history: &History, report: &mut Report) {
    for (gauge, samples) in &history.samples {
        let (early, late) = samples.split_at(samples.len().div_ceil(2));
        let [early, late] = [early, late].map(|half| half.iter().copied().max().unwrap_or(0));
        let mut levels_off = |name: &str| {
            report.peak(&format!("memory: {name}, first half, KiB"), early >> 10);
            report.peak(&format!("memory: {name}, second half, KiB"), late >> 10);
            late <= early + early / 4 + ALLOWANCE
        };
        let is_bounded = match gauge {
            Gauge::KeysWithoutExpiry => early.max(late) <= LASTING_KEYS,
            Gauge::ServerMemory => levels_off("server"),
            Gauge::ClientMemory(0) => levels_off("client"),
            // The others are killed at random, so they may not have warmed up.
            Gauge::ClientMemory(_) => true,
        };
        if !is_bounded {
            report.violation(
                Violation::MemoryGrowth,
                format!("{gauge:?} peaked at {early}, then at {late}"),
            );
        }
    }
}
