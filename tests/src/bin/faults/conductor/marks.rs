//! Evidence, from a server's or a link's own counters, that a fault got in a client's way.

use tests::Redis;

use crate::time::{self, MS, Micros};

/// Only a starved machine, or a fault that does nothing, takes this long.
const PATIENCE: Micros = 5000 * MS;

/// A counter, and where it stood before the fault.
pub struct Mark<F> {
    counter: F,
    before: u64,
}

impl<F: Fn() -> u64> Mark<F> {
    pub fn on(counter: F) -> Self {
        let before = counter();
        Self { counter, before }
    }

    /// Waits for the counter to rise, and says whether it did.
    pub async fn appears(self) -> bool {
        let deadline = time::now() + PATIENCE;
        while (self.counter)() <= self.before {
            if time::now() > deadline {
                return false;
            }
            time::sleep(5 * MS).await;
        }
        true
    }
}

/// A field of `INFO` that holds a number, or `count=` and a number. One that is absent is zero.
pub fn count(redis: &Redis, field: &str) -> u64 {
    let value = redis.info(field);
    value.map_or(0, |value| {
        value.trim_start_matches("count=").parse().unwrap()
    })
}
