//! A changed type misses by itself, and two deploys share a key.

use std::{convert::Infallible, time::Duration};

use cache_runtime::{Cache, Cacheable, Options, key};
use serde::{Deserialize, Serialize};
use tests::{Gate, Redis, Runs};

trait Sample: Cacheable + Clone + PartialEq {}

impl<T: Cacheable + Clone + PartialEq> Sample for T {}

/// One version of a program.
struct Deploy<T> {
    cache: Cache,
    value: T,
    version: u32,
    ttl: Duration,
    runs: Runs,
    gate: Gate,
}

impl<T: Sample> Deploy<T> {
    fn of(redis: &Redis, value: T) -> Self {
        Self {
            cache: redis.cache(),
            value,
            version: 0,
            ttl: Duration::from_hours(1),
            runs: Runs::default(),
            gate: Gate::opened(),
        }
    }

    /// Says whether it was a hit.
    async fn hits(&self) -> bool {
        let (before, options) = (
            self.runs.count(),
            Options::new().ttl(self.ttl).version(self.version),
        );
        let load = async || {
            self.runs.record();
            self.gate.pass().await;
            Ok::<_, Infallible>(self.value.clone())
        };
        let Ok(_) = self.cache.get_or_load("user", key!(1), options, load).await;
        self.runs.count() == before
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct User<A> {
    id: std::num::Wrapping<u8>,
    addresses: [Option<A>; 1],
}

fn user<A: Default>() -> User<A> {
    User {
        addresses: [Some(A::default())],
        ..User::default()
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Address {
    city: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct SameFields {
    city: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Added {
    city: Option<String>,
    zip: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Renamed {
    town: Option<String>,
}

#[tokio::test]
async fn a_field_that_is_added_removed_or_renamed_is_a_miss_and_a_renamed_type_is_not() {
    async fn hits_after<A: Sample + Default, B: Sample + Default>() -> bool {
        let redis = Redis::start();
        Deploy::of(&redis, user::<A>()).hits().await;
        Deploy::of(&redis, user::<B>()).hits().await
    }
    assert!(!hits_after::<Address, Added>().await);
    assert!(!hits_after::<Added, Address>().await);
    assert!(!hits_after::<Address, Renamed>().await);
    assert!(hits_after::<Address, SameFields>().await);
}

async fn assert_both_hit<A: Sample, B: Sample>(redis: &Redis, old: &Deploy<A>, new: &Deploy<B>) {
    for _ in 0..2 {
        assert_eq!((old.hits().await, new.hits().await), (false, false));
        for _ in 0..3 {
            assert_eq!((old.hits().await, new.hits().await), (true, true));
        }
        assert_eq!(redis.query::<u8>(&["DEL", "cache:user:1"]), 1);
    }
}

#[tokio::test]
async fn two_shapes_or_versions_both_hit_until_one_deletion() {
    let redis = Redis::start();
    let (old, new) = (
        Deploy::of(&redis, user::<Address>()),
        Deploy::of(&redis, user::<Added>()),
    );
    assert_both_hit(&redis, &old, &new).await;
    assert_eq!(old.cache.stats().prefix("user").errors.undecodable, 0);
    let next = Deploy {
        version: 2,
        ..Deploy::of(&redis, user::<Address>())
    };
    assert_both_hit(&redis, &old, &next).await;
}

#[tokio::test]
async fn each_value_has_its_own_freshness() {
    for is_brief_first in [true, false] {
        let redis = Redis::start();
        let ttl = Duration::from_millis(300);
        let (brief, lasting) = (
            Deploy {
                ttl,
                ..Deploy::of(&redis, user::<Address>())
            },
            Deploy::of(&redis, user::<Added>()),
        );
        if is_brief_first {
            brief.hits().await;
        }
        lasting.hits().await;
        brief.hits().await;
        tokio::time::sleep(ttl * 2).await;
        assert_eq!(
            (
                lasting.hits().await,
                brief.hits().await,
                lasting.hits().await
            ),
            (true, false, true)
        );
    }
}

#[tokio::test]
async fn a_third_shape_or_a_put_drops_the_oldest() {
    let redis = Redis::start();
    let (first, second) = (
        Deploy::of(&redis, user::<Address>()),
        Deploy::of(&redis, user::<Added>()),
    );
    first.hits().await;
    second.hits().await;
    Deploy::of(&redis, user::<Renamed>()).hits().await;
    assert_eq!((second.hits().await, first.hits().await), (true, false));

    let update = async || Ok::<_, Infallible>(user::<Added>());
    let Ok(_) = second.cache.put("user", key!(1), second.ttl, update).await;
    assert_eq!((second.hits().await, first.hits().await), (true, false));
}

#[tokio::test]
async fn the_other_value_hits_during_a_load_and_an_eviction_then_removes_both() {
    let redis = Redis::start();
    let old = Deploy::of(&redis, user::<Address>());
    let new = Deploy {
        gate: Gate::default(),
        ..Deploy::of(&redis, user::<Added>())
    };
    old.hits().await;
    let meanwhile = async {
        new.gate.reached_by(1).await;
        assert!(old.hits().await);
        redis.run(&["DEL", "cache:user:1"]);
        new.gate.open();
    };
    tokio::join!(new.hits(), meanwhile);
    assert_eq!(redis.keys(), [""; 0]);
}

#[tokio::test]
async fn a_lower_version_waits_for_the_load_of_a_higher_one() {
    let redis = Redis::start();
    let old = Deploy::of(&redis, 1);
    let new = Deploy {
        version: 2,
        gate: Gate::default(),
        ..Deploy::of(&redis, 2)
    };
    let release = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        new.gate.open();
    };
    let later = async {
        new.gate.reached_by(1).await;
        tokio::join!(old.hits(), release)
    };
    tokio::join!(new.hits(), later);
    assert_eq!((old.hits().await, new.hits().await), (true, true));
}

#[tokio::test]
async fn a_deploy_whose_body_fails_leaves_the_others_value() {
    let redis = Redis::start();
    let old = Deploy::of(&redis, user::<Address>());
    old.hits().await;
    for version in [0, 1] {
        let options = Options::<User<Added>>::new().version(version);
        let failure = old
            .cache
            .get_or_load("user", key!(1), options, async || Err(()));
        assert!(failure.await.is_err() && old.hits().await);
    }
}

#[tokio::test]
async fn another_deploy_does_not_keep_a_value_that_is_being_refreshed() {
    let redis = Redis::start();
    for version in [0, 1] {
        redis.run(&["FLUSHALL"]);
        let mut old = Deploy::of(&redis, user::<Address>());
        let new = Deploy {
            version,
            ..Deploy::of(&redis, user::<Added>())
        };
        old.hits().await;
        old.gate = Gate::default();
        let meanwhile = async {
            old.gate.reached_by(1).await;
            new.hits().await;
            old.gate.open();
        };
        tokio::join!(cache_runtime::refresh(old.hits()), meanwhile);
        assert!(!old.hits().await);
    }
}

#[tokio::test]
async fn an_expired_value_of_another_deploy_is_not_copied_for_ever() {
    let redis = Redis::start();
    let (cache, ttl) = (redis.cache(), Duration::from_millis(300));
    Deploy {
        ttl,
        version: 1,
        ..Deploy::of(&redis, "x".repeat(5000))
    }
    .hits()
    .await;
    // Each eviction of the tag outdates the entry, and leaves it in Redis.
    let size_after_a_load = async || {
        cache.evict_tag(key!("users")).await.unwrap();
        let key = key!(1).tagged([key!("users")]);
        cache
            .get_or_load("user", key, Duration::from_hours(1), async || {
                Ok::<_, ()>(1)
            })
            .await
            .unwrap();
        redis.query::<usize>(&["STRLEN", "cache:user:1"])
    };
    size_after_a_load().await;
    tokio::time::sleep(ttl).await;
    size_after_a_load().await;
    assert!(size_after_a_load().await < 5000);
}
