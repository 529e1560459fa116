//! A server's clock, carried forward for a moment from its last reading.

use std::{
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::{Duration, Instant},
};

/// A reading may be behind by as long as its answer took. One that took longer than this is ignored.
const SLOWEST_ANSWER: Duration = Duration::from_millis(20);

/// How long a reading is used. Two clocks drift apart by far less than a millisecond in this time.
const LIFE: Duration = Duration::from_secs(1);

pub(crate) struct ServerClock {
    born: Instant,
    /// What the server's clock showed at `born`, in Unix microseconds.
    at_birth: AtomicU64,
    /// These two are in microseconds after `born`.
    known_until: AtomicU64,
    ignored_until: AtomicU64,
}

impl ServerClock {
    pub(super) fn new() -> Self {
        Self {
            born: Instant::now(),
            at_birth: AtomicU64::new(0),
            known_until: AtomicU64::new(0),
            ignored_until: AtomicU64::new(0),
        }
    }

    /// Unix milliseconds, if there is a recent reading. It errs on the early side, unless the server's clock was just set back.
    pub fn at(&self, now: Instant) -> Option<u64> {
        let micros = self.micros(now);
        (self.ignored_until.load(SeqCst)..self.known_until.load(SeqCst))
            .contains(&micros)
            .then(|| self.at_birth.load(SeqCst).saturating_add(micros) / 1000)
    }

    /// The clock showed `millis` at some time between `sent` and `answered`.
    pub fn note(&self, millis: u64, sent: Instant, answered: Instant) {
        if answered - sent <= SLOWEST_ANSWER {
            let micros = millis.saturating_mul(1000);
            let at_birth = micros.saturating_sub(self.micros(answered));
            self.at_birth.store(at_birth, SeqCst);
            self.known_until.store(self.micros(answered + LIFE), SeqCst);
        }
    }

    pub fn ignore_until(&self, end: Instant) {
        self.ignored_until.store(self.micros(end), SeqCst);
    }

    pub(super) fn forget(&self) {
        self.known_until.store(0, SeqCst);
    }

    fn micros(&self, time: Instant) -> u64 {
        u64::try_from(time.duration_since(self.born).as_micros()).unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_prompt_and_recent_reading_counts() {
        let clock = ServerClock::new();
        let after = |millis| clock.born + Duration::from_millis(millis);
        assert_eq!(clock.at(after(0)), None);

        clock.note(70_000, after(100), after(121));
        assert_eq!(clock.at(after(121)), None);

        clock.note(70_000, after(200), after(220));
        let times = [220, 1219, 1220].map(|millis| clock.at(after(millis)));
        assert_eq!(times, [Some(70_000), Some(70_999), None]);

        clock.ignore_until(after(300));
        let times = [299, 300].map(|millis| clock.at(after(millis)));
        assert_eq!(times, [None, Some(70_080)]);

        clock.forget();
        assert_eq!(clock.at(after(300)), None);
    }
}
