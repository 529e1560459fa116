//! Typed entries and tags.

use std::{collections::HashMap, io};

use cache_runtime::{CacheEntry, CacheTag, redis_cache, redis_evict, redis_put};
use serde::{Deserialize, Serialize};
use tests::{Logs, Redis, Runs};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    tenant: u32,
    id: u32,
}

#[derive(CacheTag)]
#[cache(name = "tenant")]
struct Tenant(u32);

#[derive(CacheEntry)]
#[cache(prefix = "order", value = Order, ttl = "1h", tags = [Tenant(self.tenant), "orders"])]
struct OrderEntry {
    tenant: u32,
    id: u32,
}

#[derive(CacheEntry)]
#[cache(prefix = "name", value = Option<u32>)]
#[cache(none_ttl = "10s")]
struct NameEntry<'a>(&'a str);

#[redis_cache(entry = OrderEntry { tenant, id })]
async fn order(runs: &Runs, tenant: u32, id: u32) -> io::Result<Order> {
    runs.record();
    Ok(Order { tenant, id })
}

#[redis_cache(prefix = "order", skip(runs), tags = ["orders", Tenant(tenant)])]
async fn order_by_text(runs: &Runs, tenant: u32, id: u32) -> Order {
    runs.record();
    Order { tenant, id }
}

/// There is no order 0.
#[redis_cache(entry = OrderEntry { tenant, id: *id }, batch = id in ids, jitter = 5)]
async fn orders(runs: &Runs, tenant: u32, ids: &[u32]) -> HashMap<u32, Order> {
    let found = ids
        .iter()
        .inspect(|_| _ = runs.record())
        .filter(|id| **id != 0);
    found.map(|&id| (id, Order { tenant, id })).collect()
}

#[redis_cache(entry = NameEntry(name), batch = name in names)]
async fn lengths(runs: &Runs, names: Vec<String>) -> HashMap<String, u32> {
    runs.record();
    names
        .into_iter()
        .filter(|name| name == "tea")
        .map(|name| (name, 3))
        .collect()
}

#[redis_put(entry = NameEntry(&name))]
async fn set_length(name: String, length: u32) -> u32 {
    drop(name);
    length
}

#[redis_evict(entry = OrderEntry { tenant, id })]
async fn by_entry(tenant: u32, id: u32) {}

#[redis_evict(entries = ids.iter().map(|&id| OrderEntry { tenant, id }))]
async fn by_entries(tenant: u32, ids: Vec<u32>) {
    drop(ids);
}

#[redis_evict(batch = id in ids, prefix = "order", key = "{tenant}:{id}")]
async fn by_batch(tenant: u32, ids: &[u32]) {}

#[redis_evict(entry = |order| OrderEntry { tenant, id: order.id })]
async fn by_result(tenant: u32, found: Option<u32>) -> io::Result<Order> {
    let id = found.ok_or(io::ErrorKind::NotFound)?;
    Ok(Order { tenant, id })
}

#[redis_evict(tags = [Tenant(tenant)])]
async fn by_tag(tenant: u32) {}

#[tokio::test]
async fn the_typed_and_the_text_form_share_their_entries() {
    let (redis, runs) = (Redis::start(), Runs::default());
    let calls = async {
        (
            order(&runs, 3, 7).await.unwrap(),
            order_by_text(&runs, 3, 7).await,
        )
    };
    let (typed, text) = redis.cache().scope(calls).await;
    assert_eq!((typed, runs.count()), (text, 1));
    assert_eq!(
        redis.keys(),
        ["cache:order:3:7", "tag:orders", "tag:tenant:3"]
    );
    assert!(redis.query::<u32>(&["TTL", "cache:order:3:7"]) > 3000);
}

#[tokio::test]
async fn each_form_of_eviction_removes_its_entries_and_no_others() {
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    let loads = async || {
        let before = runs.count();
        for tenant in [3, 4] {
            orders(&runs, tenant, &[1, 2, 3]).await;
        }
        runs.count() - before
    };
    let steps = async {
        assert_eq!(loads().await, 6);
        by_entry(3, 1).await;
        assert_eq!(loads().await, 1);
        by_entries(3, vec![1, 2]).await;
        assert_eq!(loads().await, 2);
        by_batch(3, &[2, 3]).await;
        assert_eq!(loads().await, 2);
        by_result(3, Some(2)).await.unwrap();
        by_result(3, None).await.unwrap_err();
        assert_eq!(loads().await, 1);
        by_tag(4).await;
        assert_eq!(loads().await, 3);
        cache
            .evict_entry(OrderEntry { tenant: 3, id: 1 })
            .await
            .unwrap();
        cache.evict_tag(Tenant(4)).await.unwrap();
        assert_eq!(loads().await, 4);
    };
    Box::pin(cache.scope(steps)).await;
}

#[tokio::test]
async fn a_batch_remembers_absent_ids_only_in_an_entry_of_an_option() {
    let (redis, runs, batches) = (Redis::start(), Runs::default(), Runs::default());
    let cache = redis.cache();
    for _ in 0..2 {
        assert_eq!(cache.scope(orders(&runs, 3, &[0, 1])).await.len(), 1);
        let names = vec!["tea".into(), "none".into()];
        assert_eq!(cache.scope(lengths(&batches, names)).await.len(), 1);
    }
    assert_eq!((runs.count(), batches.count()), (3, 1));
    assert_eq!(cache.peek(NameEntry("none")).await.unwrap(), Some(None));
}

#[tokio::test]
async fn peek_sees_a_put_and_an_eviction_and_never_loads() {
    let mut redis = Redis::start();
    let cache = redis.cache();
    assert_eq!(cache.peek(NameEntry("tea")).await.unwrap(), None);
    assert_eq!(redis.keys(), [""; 0]);
    cache.scope(set_length("tea".into(), 9)).await;
    assert_eq!(cache.peek(NameEntry("tea")).await.unwrap(), Some(Some(9)));

    let entry = OrderEntry { tenant: 3, id: 7 };
    cache.scope(order(&Runs::default(), 3, 7)).await.unwrap();
    assert!(cache.peek(&entry).await.unwrap().is_some());
    cache.evict_tag(Tenant(3)).await.unwrap();
    assert_eq!(cache.peek(&entry).await.unwrap(), None);
    redis.kill();
    cache.peek(&entry).await.unwrap_err();
}

#[tokio::test]
async fn two_declarations_of_one_prefix_must_agree() {
    #[derive(CacheEntry)]
    #[cache(prefix = "twice", value = u32)]
    struct First {
        tenant: u32,
        id: u32,
    }
    #[derive(CacheEntry)]
    #[cache(prefix = "twice", value = u32, ttl = 1)]
    struct Alike {
        tenant: u32,
        id: u32,
    }
    #[derive(CacheEntry)]
    #[cache(prefix = "twice", value = u32)]
    struct Swapped {
        id: u32,
        tenant: u32,
    }
    let (logs, redis, tenant, id) = (Logs::capture(), Redis::start(), 1, 2);
    let cache = redis.cache();
    cache.peek(First { tenant, id }).await.unwrap();
    cache.peek(Alike { tenant, id }).await.unwrap();
    assert_eq!(cache.stats().prefix("twice").errors.conflict, 0);
    cache.evict_entry(Swapped { id, tenant }).await.unwrap();
    assert_eq!(cache.stats().prefix("twice").errors.conflict, 1);
    assert_eq!(
        logs.warnings_with("Swapped` differ in their fields").len(),
        1
    );
}
