//! The spans of cached calls.

use cache_runtime::{Traces, key, redis_cache};
use tests::{Logs, Redis, eventually, until_local};

/// The lines that tell of the end of a call's span.
fn calls(logs: &Logs, prefix: &str) -> Vec<String> {
    let mut lines = logs.with(&format!("cache.prefix=\"{prefix}\""));
    lines.retain(|line| {
        line.contains("}: cache_runtime: close") && !line.contains("redis_cache.load")
    });
    lines
}

fn outcomes(logs: &Logs, prefix: &str) -> Vec<String> {
    let outcome = |line: &String| {
        Some(
            line.split_once("cache.outcome=\"")?
                .1
                .split('"')
                .next()?
                .to_owned(),
        )
    };
    calls(logs, prefix).iter().filter_map(outcome).collect()
}

#[tokio::test]
async fn a_call_has_a_span_with_its_outcome_and_its_load_inside() {
    #[redis_cache(prefix = "traced", local = "1m")]
    async fn get(user: &str) -> String {
        tracing::info!("the traced query");
        "private value".to_owned()
    }
    let (logs, mut redis) = (Logs::capture(), Redis::start());
    let cache = redis.builder().traces(Traces::On).build().unwrap();
    cache.ping().await.unwrap();
    until_local(&cache, "traced", || cache.scope(get("private key"))).await;
    let mut seen = outcomes(&logs, "traced");
    seen.dedup();
    assert_eq!(seen, ["miss", "hit", "local_hit"]);
    let [query] = &logs.with("the traced query")[..] else {
        panic!("the body ran once")
    };
    assert!(
        query.contains("db.system.name=\"redis\"") && query.contains("}:redis_cache.load{"),
        "{query}"
    );
    assert_eq!(logs.with("private"), [""; 0]);

    redis.kill();
    eventually("it is away", async || !cache.is_connected()).await;
    cache.scope(get("other")).await;
    assert!(
        calls(&logs, "traced")
            .pop()
            .unwrap()
            .contains("error.type=Unavailable")
    );
}

#[tokio::test]
async fn spans_are_off_by_default_and_show_keys_only_if_asked() {
    let (logs, redis) = (Logs::capture(), Redis::start());
    let with_keys = redis.builder().traces(Traces::WithKeys).build().unwrap();
    for (cache, prefix) in [(redis.cache(), "untraced"), (with_keys, "keyed")] {
        let ttl = std::time::Duration::from_mins(1);
        cache
            .get_or_load(prefix, key!(77), ttl, async || Ok::<_, ()>(1))
            .await
            .unwrap();
    }
    assert_eq!(calls(&logs, "untraced"), [""; 0]);
    assert!(calls(&logs, "keyed")[0].contains("cache.key=\"77\""));
}

#[tokio::test]
async fn a_batch_has_one_span() {
    #[redis_cache(prefix = "traced.batch", batch = id in ids, key = id)]
    async fn get(ids: Vec<u32>) -> std::collections::HashMap<u32, u32> {
        ids.into_iter().map(|id| (id, id)).collect()
    }
    let (logs, redis) = (Logs::capture(), Redis::start());
    let cache = redis.builder().traces(Traces::On).build().unwrap();
    for ids in [vec![1], vec![1, 2], vec![1, 2]] {
        cache.scope(get(ids)).await;
    }
    assert_eq!(outcomes(&logs, "traced.batch"), ["miss", "miss", "hit"]);
    assert!(calls(&logs, "traced.batch")[2].contains("db.operation.batch.size=2"));
}

#[tokio::test]
async fn instrument_sees_every_call_below_the_attribute_and_only_misses_above_it() {
    #[redis_cache(prefix = "below")]
    #[tracing::instrument(name = "instrumented_below")]
    async fn below() -> u32 {
        1
    }
    #[tracing::instrument(name = "instrumented_above")]
    #[redis_cache(prefix = "above")]
    async fn above() -> u32 {
        1
    }
    let (logs, redis) = (Logs::capture(), Redis::start());
    let cache = redis.cache();
    for _ in 0..3 {
        cache.scope(async { (below().await, above().await) }).await;
    }
    let spans = |name| {
        logs.with(name)
            .iter()
            .filter(|line| line.contains(": close"))
            .count()
    };
    assert_eq!(
        (spans("instrumented_below"), spans("instrumented_above")),
        (3, 1)
    );
}
