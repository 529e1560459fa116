//! Filling a server, and counting what it holds and has run.

use tests::Redis;

/// Writes the keys `cache:<prefix>:0` and on, as another program would.
pub fn fill(redis: &Redis, prefix: &str, count: usize) {
    let script = "for id = 0, ARGV[2] - 1 do redis.call('SET', ARGV[1] .. id, 'old') end";
    let (stem, count) = (format!("cache:{prefix}:"), count.to_string());
    redis.run(&["EVAL", script, "0", &stem, &count]);
}

pub fn key_count(redis: &Redis) -> usize {
    redis.query(&["DBSIZE"])
}

pub fn scripts_run(redis: &Redis) -> u64 {
    redis.calls("eval") + redis.calls("evalsha")
}
