//! Telling a failing database from a bad reservation, by how one worker's attempts end.
//!
//! A *streak* is the failures since the worker's last success. Once two reservations have failed in a
//! streak, the worker backs off, and the streak's attempts are *excused*: they don't count towards
//! `max_attempts`.
//!
//! Two bad reservations that are retried together would be excused for ever. So a reservation that
//! fails, sees another succeed, and fails again is a *suspect*, and is not one of those two.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{
    back_off::BackOff,
    delivery::{Attempt, HandlerEnd},
};

/// The most failed reservations that a worker remembers. At that number it forgets them all, which
/// only delays setting the bad ones aside.
const REMEMBERED: usize = 10_000;

/// Backing off for this long is an outage. Several bad reservations in a row take less.
const OUTAGE: Duration = Duration::from_secs(5);

/// The least time between two warnings that the worker is backing off.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Health<'a> {
    stock: &'a str,
    /// By reservation id.
    histories: HashMap<String, SaleHistory>,
    /// When the latest attempt that succeeded began. A success says nothing of failures after that:
    /// its order may have been the last that the database took.
    worked_at: Option<Instant>,
    streak: Option<Streak>,
    /// Excused attempts that Redis has not been told of.
    excused: Vec<Attempt>,
    warned_at: Option<Instant>,
}

/// The failures of one reservation.
struct SaleHistory {
    failed_at: Instant,
    /// Its first failure, or its latest repeat. Not `failed_at`: it may fail again while the attempt that
    /// is going to succeed is still running, and that success must count too.
    failing_since: Instant,
    /// How often it has failed again after another reservation succeeded.
    repeats: u32,
    was_in_outage: bool,
}

impl SaleHistory {
    /// An outage explains one repeat: a database may come back for a moment, and go away again.
    fn is_suspect(&self) -> bool {
        self.repeats > u32::from(self.was_in_outage)
    }
}

struct Streak {
    began: Instant,
    failures: u64,
    /// The first reservation that failed and is not a suspect.
    first: Option<String>,
    /// The latest attempt at each reservation, to be excused if the worker backs off.
    counted: HashMap<String, Attempt>,
    back_off: Option<BackOff>,
    /// A reservation has failed twice, so the worker has been through the whole queue.
    has_tried_all: bool,
}

impl<'a> Health<'a> {
    pub(super) fn new(stock: &'a str) -> Self {
        Self {
            stock,
            histories: HashMap::default(),
            worked_at: None,
            streak: None,
            excused: Vec::new(),
            warned_at: None,
        }
    }

    /// Present while everything fails.
    pub(super) fn back_off(&mut self) -> Option<&mut BackOff> {
        self.streak.as_mut()?.back_off.as_mut()
    }

    /// Excused attempts, oldest first. The caller removes those that it has told Redis of.
    pub(super) fn excused(&mut self) -> &mut Vec<Attempt> {
        &mut self.excused
    }

    pub(super) fn record(&mut self, attempt: Attempt, outcome: HandlerEnd) {
        match outcome {
            HandlerEnd::Decided { began } => self.record_success(&attempt.id, began),
            HandlerEnd::Failed { cause } => self.record_failure(attempt, &cause),
        }
    }

    fn record_success(&mut self, id: &str, began: Instant) {
        self.histories.remove(id);
        self.worked_at = self.worked_at.max(Some(began));
        let Some(streak) = self.streak.take().filter(|ended| ended.back_off.is_some()) else {
            return;
        };
        if streak.has_tried_all || streak.began.elapsed() >= OUTAGE {
            for history in self.histories.values_mut() {
                history.was_in_outage |= history.failed_at >= streak.began;
            }
        }
        if self.warned_at >= Some(streak.began) {
            tracing::info!(
                stock = self.stock,
                failures = streak.failures,
                lasted = ?streak.began.elapsed(),
                "an attempt succeeded, so a worker is back at full speed"
            );
        }
    }

    fn record_failure(&mut self, attempt: Attempt, cause: &str) {
        let now = Instant::now();
        let (failed_before, is_suspect) = self.remember(&attempt.id, now);
        let streak = self.streak.get_or_insert_with(|| Streak::new(now));
        streak.failures += 1;
        streak.has_tried_all |= failed_before >= Some(streak.began);
        if !is_suspect && *streak.first.get_or_insert_with(|| attempt.id.clone()) != attempt.id {
            streak.back_off.get_or_insert_with(BackOff::start);
        }

        if streak.back_off.is_none() {
            attempt.warn_of_failure(self.stock, cause);
            streak.counted.insert(attempt.id.clone(), attempt);
            return;
        }
        let earlier = streak.counted.drain().map(|(_, attempt)| attempt);
        self.excused.extend(earlier.chain([attempt]));
        if self.warned_at.is_none_or(|at| now - at >= WARNING_INTERVAL) {
            self.warned_at = Some(now);
            tracing::warn!(
                stock = self.stock,
                failures = streak.failures,
                cause,
                "every attempt is failing, so a worker backs off and doesn't count them"
            );
        }
    }

    /// Notes a failure. Gives the time of the reservation's previous one, and whether it is a suspect.
    fn remember(&mut self, id: &str, now: Instant) -> (Option<Instant>, bool) {
        if let Some(history) = self.histories.get_mut(id) {
            let before = Some(std::mem::replace(&mut history.failed_at, now));
            if Some(history.failing_since) < self.worked_at {
                history.repeats += 1;
                history.failing_since = now;
            }
            return (before, history.is_suspect());
        }
        if self.histories.len() >= REMEMBERED {
            self.histories.clear();
        }
        let history = SaleHistory {
            failed_at: now,
            failing_since: now,
            repeats: 0,
            was_in_outage: false,
        };
        self.histories.insert(id.to_owned(), history);
        (None, false)
    }
}

impl Streak {
    fn new(began: Instant) -> Self {
        Self {
            began,
            failures: 0,
            first: None,
            counted: HashMap::default(),
            back_off: None,
            has_tried_all: false,
        }
    }
}
