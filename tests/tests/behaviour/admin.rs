//! The `admin` module, where the command line's tests don't reach.

use std::{cell::RefCell, time::Duration};

use cache_runtime::{EntryState, admin, key, redis_cache};
use proptest::prelude::*;
use tests::{Cluster, Redis, seeded};

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_key_as_redis_shows_it_is_the_same_key(text in ".{0,120}", numbers: Vec<Option<i8>>) {
        let key = key!((text, numbers));
        prop_assert_eq!(admin::written_key(&key.to_string()), key);
    }
}

#[tokio::test]
async fn every_primary_of_a_cluster_is_checked_counted_and_cleared() {
    let cluster = Cluster::start().await;
    let cache = cluster.cache();
    for id in 0..50 {
        let key = key!(id).tagged([key!("all")]);
        cache
            .get_or_load("a b", key, Duration::from_mins(1), async || Ok::<_, ()>(1))
            .await
            .unwrap();
    }
    let diagnosis = admin::diagnose(&cache).await.unwrap();
    let failing = diagnosis
        .checks
        .iter()
        .filter(|check| check.result != admin::CheckResult::Works);
    let failing: Vec<_> = failing.map(|check| check.feature).collect();
    assert_eq!(
        (diagnosis.servers.len(), failing),
        (3, vec![admin::Feature::Durability]),
        "{diagnosis:?}"
    );

    let shown = admin::show(&cache, "a b", key!(7)).await.unwrap().unwrap();
    assert_eq!(
        shown.values[0].dependencies[0].key.as_deref(),
        Some("tag:all")
    );
    assert_eq!(
        admin::usage(&cache, |_| ()).await.unwrap()["a b"].entries,
        50
    );
    let reports = RefCell::new(Vec::new());
    let removed = admin::clear(&cache, "a b", |count| reports.borrow_mut().push(count)).await;
    assert_eq!(
        (removed.unwrap(), cluster.keys()),
        (50, vec!["tag:all".to_owned()])
    );
    let reports = reports.into_inner();
    assert!(
        reports.len() >= 3 && reports.is_sorted() && reports.ends_with(&[50]),
        "{reports:?}"
    );
}

#[tokio::test]
async fn an_entry_whose_part_is_gone_is_invalidated() {
    #[redis_cache(prefix = "part")]
    async fn part(id: u32) -> u32 {
        id
    }
    #[redis_cache(prefix = "page", cascade)]
    async fn page(id: u32) -> u32 {
        part(id).await
    }
    let redis = Redis::start();
    let cache = redis.cache();
    cache.scope(page(1)).await;
    for (state, holds) in [(EntryState::Fresh, true), (EntryState::Invalidated, false)] {
        assert_eq!(
            cache.inspect("page", key!(1)).await.unwrap().unwrap().state,
            state
        );
        let shown = admin::show(&cache, "page", key!(1)).await.unwrap().unwrap();
        let [part] = &shown.values[0].dependencies[..] else {
            panic!("{shown:?}")
        };
        assert_eq!(
            (part.key.as_deref(), part.holds),
            (Some("cache:part:1"), Some(holds))
        );
        assert_eq!(admin::evict(&cache, "part", key!(1)).await.unwrap(), holds);
    }
}
