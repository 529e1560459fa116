//! One clock for all processes.

use std::{fs, mem, thread, time::Duration};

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
/// It has a thread of its own, so a call that blocks the runtime doesn't pass for a stall. A scheduler
/// favours a thread that mostly sleeps, so the main thread's own wait for a core counts as well.
pub fn watch_for_stalls(report: impl Fn(Span) + Send + 'static) {
    const TICK: Micros = 5 * MS;
    let (mut last, mut waited) = (now(), wait_for_a_core());
    thread::spawn(move || {
        loop {
            thread::sleep(Duration::from_micros(TICK));
            let overslept = Span::since(last + TICK);
            last = overslept.to;
            let waited_before = mem::replace(&mut waited, wait_for_a_core());
            let stall = overslept.length().max(waited.saturating_sub(waited_before));
            if stall > TICK {
                report(Span::new(last - stall, last));
            }
        }
    });
}

/// How long in all the main thread has been ready to run, and not run. Only Linux tells.
fn wait_for_a_core() -> Micros {
    let figures = fs::read_to_string("/proc/self/schedstat").unwrap_or_default();
    let nanos = figures
        .split(' ')
        .nth(1)
        .and_then(|text| text.parse::<u64>().ok());
    nanos.unwrap_or(0) / 1000
}
