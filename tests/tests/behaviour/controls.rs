//! Changing a running cache.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use cache_runtime::{
    Cache, Control, Controls, ErrorKind, Options, key, redis_cache, redis_evict, redis_put,
};
use tests::{Redis, Runs, eventually};

const OFF: Control = Control::new().enabled(false);

#[derive(Default)]
struct Prices {
    price: AtomicU32,
    reads: Runs,
}

impl Prices {
    #[redis_cache(prefix = "price", skip(self), ttl = "1h", local = "1h")]
    async fn get(&self, id: u32) -> u32 {
        self.reads.record();
        self.price.load(SeqCst)
    }

    #[redis_cache(prefix = "list", batch = id in ids, key = id)]
    async fn list(&self, ids: &[u32]) -> HashMap<u32, u32> {
        self.reads.record();
        ids.iter().map(|id| (*id, 0)).collect()
    }

    #[redis_evict(prefix = "price", key = 1)]
    async fn set(&self, price: u32) {
        self.price.store(price, SeqCst);
    }

    #[redis_put(prefix = "price", key = 1)]
    async fn put(&self, price: u32) -> u32 {
        self.price.store(price, SeqCst);
        price
    }

    /// How often two calls of `get` and two of `list` run their bodies.
    async fn reads_in(&self, cache: &Cache) -> usize {
        let before = self.reads.count();
        for _ in 0..2 {
            cache.scope(self.get(1)).await;
            cache.scope(self.list(&[1])).await;
        }
        self.reads.count() - before
    }
}

#[tokio::test]
async fn a_prefix_or_the_whole_cache_can_be_turned_off() {
    let (redis, prices) = (Redis::start(), Prices::default());
    let cache = redis.cache();
    assert_eq!(prices.reads_in(&cache).await, 2);
    let on = Controls::default;
    for (controls, reads) in [
        (on(), 0),
        (on().prefix("price", OFF), 2),
        (on().all(OFF).prefix("price", Control::new()), 4),
        (on(), 0),
    ] {
        cache.set_controls(controls.clone()).unwrap();
        assert_eq!(
            (prices.reads_in(&cache).await, cache.controls()),
            (reads, controls)
        );
    }
    assert_eq!(cache.stats().prefix("price").bypasses, 4);
}

#[tokio::test]
async fn updates_evict_while_a_prefix_is_off() {
    let (redis, prices) = (Redis::start(), Prices::default());
    let cache = redis.cache();
    for price in [1, 2] {
        prices.reads_in(&cache).await;
        cache.set_controls(Controls::default().all(OFF)).unwrap();
        match price {
            1 => cache.scope(prices.set(price)).await,
            _ => _ = cache.scope(prices.put(price)).await,
        }
        assert_eq!(redis.keys(), ["cache:list:1"]);
        cache.set_controls(Controls::default()).unwrap();
        assert_eq!(cache.scope(prices.get(1)).await, price);
    }
}

#[tokio::test]
async fn a_ttl_applies_to_what_is_stored_next() {
    let (redis, prices) = (Redis::start(), Prices::default());
    let cache = redis.cache();
    let lasting = |seconds| Control::new().ttl(Duration::from_secs(seconds));
    cache
        .set_controls(
            Controls::default()
                .all(lasting(9000))
                .prefix("price", lasting(100)),
        )
        .unwrap();
    let hundreds = |key| (redis.query::<u32>(&["TTL", key]) + 50) / 100;
    prices.reads_in(&cache).await;
    assert_eq!(
        (hundreds("cache:price:1"), hundreds("cache:list:1")),
        (1, 90)
    );
    cache.scope(prices.put(5)).await;
    assert_eq!(hundreds("cache:price:1"), 1);

    // A token that ends in 200 s mustn't be kept for 9,000.
    let options = Options::new().ttl_with(|seconds: &u64| Duration::from_secs(*seconds));
    for key in [1, 2] {
        cache
            .get_or_load("token", key!(key), options.clone(), async || {
                Ok::<_, ()>(200)
            })
            .await
            .unwrap();
    }
    assert_eq!(hundreds("cache:token:2"), 2);
    cache
        .get_or_load("private", key!(1), Duration::ZERO, async || Ok::<_, ()>(1))
        .await
        .unwrap();
    assert!(!redis.query::<bool>(&["EXISTS", "cache:private:1"]));
}

#[tokio::test]
async fn the_audit_can_be_turned_on_for_one_prefix() {
    let (redis, prices) = (Redis::start(), Prices::default());
    let cache = redis
        .builder()
        .audit_delay(Duration::from_millis(20))
        .build()
        .unwrap();
    prices.reads_in(&cache).await;
    cache
        .set_controls(Controls::default().prefix("price", Control::new().audit(1.0)))
        .unwrap();
    assert_eq!(prices.reads_in(&cache).await, 2);
    prices.price.store(9, SeqCst);
    assert_eq!(cache.scope(prices.get(1)).await, 9);
    eventually("it is a mismatch", async || {
        cache.stats().prefix("price").mismatches == 1
    })
    .await;
}

#[test]
fn controls_are_read_from_a_configuration() {
    let text = "all.audit = 0.01\n[prefixes]\nprice.enabled = false\n\"user.name\".ttl = 300";
    let five_minutes = Control::new().ttl(Duration::from_mins(5));
    let expected = Controls::default()
        .all(Control::new().audit(0.01))
        .prefix("price", OFF);
    assert_eq!(
        toml::from_str::<Controls>(text).unwrap(),
        expected.prefix("user.name", five_minutes)
    );

    let read = |text: &str| toml::from_str::<Control>(text).map_err(|error| error.to_string());
    for ttl in ["5m", " 5 min ", "5 Minutes", "300", "4m 60s"] {
        assert_eq!(read(&format!("ttl = {ttl:?}")), Ok(five_minutes), "{ttl}");
    }
    for (text, cause) in [
        ("ttl = \"5M\"", "minutes or months"),
        ("ttl = \"soon\"", "is not a duration"),
        ("ttl = -1", "whole seconds"),
        ("enable = false", "unknown field `enable`"),
    ] {
        assert!(read(text).unwrap_err().contains(cause), "{:?}", read(text));
    }
}

#[tokio::test]
async fn invalid_controls_change_nothing() {
    let redis = Redis::start();
    let (cache, before) = (redis.cache(), Controls::default().all(OFF));
    cache.set_controls(before.clone()).unwrap();
    for (prefix, control, cause) in [
        ("a:b", OFF, "invalid prefix"),
        (
            "price",
            Control::new().audit(f64::NAN),
            "`audit` of prefix \"price\"",
        ),
        (
            "price",
            Control::new().ttl(Duration::ZERO),
            "`ttl` of prefix \"price\"",
        ),
    ] {
        let error = cache
            .set_controls(Controls::default().prefix(prefix, control))
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(cause),
            "{error}"
        );
    }
    assert_eq!(cache.controls(), before);
}
