//! When to send the reads that have gathered, and whether to stay awake for the reply.

use std::time::{Duration, Instant};

/// Beside a server this near, reads gain more from waiting for the batch in flight than they lose.
const NEARBY: Duration = Duration::from_micros(200);

/// So many reads are worth a round trip of their own, even to a nearby server.
const WORTH_SENDING: usize = 20;

const MOST_BATCHES_IN_FLIGHT: usize = 64;

/// So many reads gather within one round trip only under heavy load.
const CROWD: usize = 4;

/// The longest that the thread stays awake for one batch.
const VIGIL: Duration = Duration::from_micros(300);

pub(super) struct Pace {
    batches_in_flight: usize,
    fastest_round_trip: Duration,
    last_batch_took: Duration,
    awake_until: Option<Instant>,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            batches_in_flight: 0,
            fastest_round_trip: Duration::MAX,
            last_batch_took: Duration::MAX,
            awake_until: None,
        }
    }

    pub(super) fn should_send(&self, reads: usize) -> bool {
        let waiting_pays = self.fastest_round_trip < NEARBY && reads < WORTH_SENDING;
        let limit = if waiting_pays {
            1
        } else {
            MOST_BATCHES_IN_FLIGHT
        };
        reads > 0 && self.batches_in_flight < limit
    }

    /// Waking a sleeping thread takes about as long as a nearby server's answer. So under heavy
    /// load, and while answers do come that fast, the thread yields instead of sleeping.
    pub(super) fn stays_awake(&self) -> bool {
        self.awake_until.is_some_and(|until| Instant::now() < until)
    }

    pub(super) fn batch_sent(&mut self, reads: usize) {
        self.batches_in_flight += 1;
        if reads >= CROWD && self.last_batch_took < VIGIL {
            self.awake_until = Some(Instant::now() + VIGIL);
        }
    }

    pub(super) fn batch_answered(&mut self, took: Duration) {
        self.batches_in_flight -= 1;
        self.last_batch_took = took;
    }

    pub(super) fn round_trip(&mut self, took: Duration) {
        self.fastest_round_trip = self.fastest_round_trip.min(took);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_a_batch_that_took(micros: u64) -> Pace {
        let mut pace = Pace::new();
        let took = Duration::from_micros(micros);
        pace.batch_sent(1);
        pace.round_trip(took);
        pace.batch_answered(took);
        pace
    }

    #[test]
    fn a_read_never_waits_for_a_batch_to_a_distant_server() {
        let mut pace = after_a_batch_that_took(1000);
        pace.batch_sent(1);
        assert!(pace.should_send(1));
    }

    #[test]
    fn a_few_reads_wait_for_a_batch_to_a_nearby_server() {
        let mut pace = after_a_batch_that_took(50);
        assert!(pace.should_send(1));
        pace.batch_sent(1);
        assert!(!pace.should_send(WORTH_SENDING - 1));
        assert!(pace.should_send(WORTH_SENDING));
    }

    #[test]
    fn only_a_crowd_at_a_quick_server_keeps_the_thread_awake() {
        for (micros, reads, awake) in [(50, CROWD, true), (50, 1, false), (1000, 64, false)] {
            let mut pace = after_a_batch_that_took(micros);
            pace.batch_sent(reads);
            assert_eq!(
                pace.awake_until.is_some(),
                awake,
                "{micros} µs, {reads} reads"
            );
        }
    }
}
