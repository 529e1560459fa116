//! When an entry expires, and how it is reloaded.

mod refresh;
mod refresh_ahead;
mod stale;
mod stale_if;
mod ttl;

use tests::Redis;

/// The key's TTL in seconds, rounded up to tens so that a slow machine reads the same.
fn rounded_ttl(redis: &Redis, key: &str) -> u64 {
    redis.query::<u64>(&["PTTL", key]).next_multiple_of(10_000) / 1000
}
