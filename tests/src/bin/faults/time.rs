//! One clock for all processes.

use std::{thread, time::Duration};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A time on the machine's monotonic clock, or the distance between two.
pub type Micros = u64;

pub const MS: Micros = 1000;
pub const NEVER: Micros = Micros::MAX;

pub fn now() -> Micros {
    let time = clock_gettime(ClockId::Monotonic);
    (time.tv_sec * 1_000_000 + time.tv_nsec / 1000).cast_unsigned()
}

pub async fn sleep(time: Micros) {
    tokio::time::sleep(Duration::from_micros(time)).await;
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Span {
    pub from: Micros,
    pub to: Micros,
}

impl Span {
    pub fn new(from: Micros, to: Micros) -> Self {
        Self { from, to }
    }

    pub fn since(from: Micros) -> Self {
        Self::new(from, now())
    }

    pub fn length(self) -> Micros {
        self.to.saturating_sub(self.from)
    }

    pub fn touches(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }

    /// Has no length if they don't touch.
    pub fn within(self, other: Self) -> Self {
        Self::new(self.from.max(other.from), self.to.min(other.to))
    }
}

/// Reports the times when this process didn't run, because it was frozen or the machine was busy.
///
/// It has a thread of its own, so a call that blocks the runtime doesn't pass for a stall.
pub fn watch_for_stalls(report: impl Fn(Span) + Send + 'static) {
    const TICK: Micros = 5 * MS;
    let mut last = now();
    thread::spawn(move || {
        loop {
            thread::sleep(Duration::from_micros(TICK));
            let overslept = Span::since(last + TICK);
            last = overslept.to;
            if overslept.length() > 2 * TICK {
                report(overslept);
            }
        }
    });
}
