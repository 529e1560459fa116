//! The warning about an embedded server that can lose data. Any other is refused.

use cache_runtime::stock::Stock;
use tests::{Logs, Redis, eventually};

use super::won;

/// Sells through several handles, and gives a way to read the warnings about this server.
async fn sell(redis: &Redis) -> impl Fn() -> Vec<String> + use<> {
    let logs = Logs::capture();
    let about = format!(":{} can lose data", redis.port());
    let cache = redis.cache();
    for name in ["phone", "tablet"] {
        let stock = Stock::new(&cache, name);
        stock.load(1).await.unwrap();
        won(stock.reserve("ann", 1).await);
    }
    move || logs.warnings_with(&about)
}

async fn only_warning(redis: &Redis) -> String {
    let warnings = sell(redis).await;
    eventually("it warns", async || !warnings().is_empty()).await;
    assert_eq!(warnings().len(), 1);
    warnings().remove(0)
}

#[tokio::test]
async fn a_server_without_an_append_only_file_is_reported_once() {
    let warning = only_warning(&Redis::start()).await;
    assert!(warning.contains("appendonly yes"), "{warning}");
    assert!(!warning.contains("maxmemory"), "{warning}");
}

#[tokio::test]
async fn appendfsync_everysec_is_reported() {
    let warning = only_warning(&Redis::with_config(&[("appendonly", "yes")])).await;
    assert!(warning.contains("appendfsync everysec"), "{warning}");
}

#[tokio::test]
async fn eviction_is_reported_where_config_is_denied() {
    let redis = Redis::with_config(&[
        ("appendonly", "yes"),
        ("maxmemory", "100mb"),
        ("maxmemory-policy", "allkeys-lru"),
    ]);
    redis.run(&["ACL", "SETUSER", "default", "-config"]);
    let warning = only_warning(&redis).await;
    assert!(warning.contains("allkeys-lru"), "{warning}");
    assert!(!warning.contains("appendonly"), "{warning}");
}

#[tokio::test]
async fn a_durable_server_is_not_reported() {
    let redis = Redis::with_config(&[("appendonly", "yes"), ("appendfsync", "always")]);
    let warnings = sell(&redis).await;
    eventually("it has asked", async || redis.calls("config|get") > 0).await;
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    assert_eq!(warnings(), [""; 0]);
}
