//! Without a namespace, a tag's key may be one of the application's own. The cache leaves that alone.

use cache_runtime::{key, redis_cache};
use tests::{Logs, Redis, Runs, eventually};

#[redis_cache(prefix = "posts", key = topic, tags = ["{topic}"])]
async fn posts(runs: &Runs, topic: &str) -> usize {
    runs.record()
}

/// The application's keys, of several kinds. One is as long as a token.
fn own_keys(redis: &Redis) -> impl Fn() -> Vec<(Vec<u8>, i64)> {
    redis.run(&["SADD", "tag:rust", "post-1"]);
    redis.run(&["SET", "tag:go", "sixteen letters!"]);
    redis.run(&["SET", "tag:zig", ""]);
    move || {
        let state = |key| (redis.query(&["DUMP", key]), redis.query(&["TTL", key]));
        ["tag:rust", "tag:go", "tag:zig"].map(state).into()
    }
}

#[tokio::test]
async fn reads_run_uncached_and_evictions_pass_it_by() {
    let (logs, redis, runs) = (Logs::capture(), Redis::start(), Runs::default());
    let (cache, state) = (redis.cache(), own_keys(&redis));
    let before = state();
    for topic in ["rust", "go", "zig"] {
        cache.scope(posts(&runs, topic)).await;
        cache.scope(posts(&runs, topic)).await;
        cache.evict_tag(key!(topic)).await.unwrap();
    }
    assert_eq!((runs.count(), state()), (6, before));
    let warning = logs.warnings_with("prefix=\"posts\"").concat();
    assert!(warning.contains("`namespace`"), "{warning}");
}

#[tokio::test]
async fn a_full_eviction_queue_clears_only_the_caches_own_tags() {
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.builder().max_queued_evictions(9).build().unwrap();
    let state = own_keys(&redis);
    let before = state();
    cache.scope(posts(&runs, "c")).await;
    redis.run(&["ACL", "SETUSER", "default", "-unlink"]);
    for id in 0..100 {
        cache.evict_tag(key!(id)).await.unwrap();
    }
    redis.run(&["ACL", "SETUSER", "default", "+unlink"]);
    eventually("every tag is evicted", async || {
        !redis.keys().contains(&"tag:c".into())
    })
    .await;
    let _ = cache.shutdown(tests::PATIENT).await;
    assert_eq!(state(), before);
}
