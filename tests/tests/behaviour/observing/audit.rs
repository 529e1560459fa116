//! The audit finds missing evictions and narrow keys, and nothing else.

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    time::Duration,
};

use cache_runtime::{Cache, key, redis_cache};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tests::{Logs, Redis, Runs};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Profile {
    id: u32,
    emails: Vec<String>,
}

/// The key leaves out the address, so the test can stand for the database.
#[redis_cache(prefix = "profile", key = "1", tags = ["profiles"], local = "1h", cache = cache)]
async fn profile(cache: &Cache, email: Option<&str>) -> Result<Profile, ()> {
    let emails = vec![email.ok_or(())?.to_owned()];
    Ok(Profile { id: 1, emails })
}

fn audited(redis: &Redis) -> Cache {
    let builder = redis.builder().audit(1.0);
    builder
        .audit_delay(Duration::from_millis(500))
        .build()
        .unwrap()
}

async fn complaint(cache: &Cache) -> Option<String> {
    let check = AssertUnwindSafe(cache.assert_no_mismatches()).catch_unwind();
    Some(*check.await.err()?.downcast().unwrap())
}

#[tokio::test]
async fn a_missing_eviction_is_counted_logged_and_made_good() {
    let (logs, redis) = (Logs::capture(), Redis::start());
    let cache = audited(&redis);
    for email in ["hunter1", "hunter1", "hunter2", "hunter2"] {
        assert_eq!(profile(&cache, Some(email)).await.unwrap().emails, [email]);
    }
    assert!(
        complaint(&cache)
            .await
            .unwrap()
            .ends_with("key `cache:profile:1` of prefix `profile`, at `value.emails[]`")
    );
    assert_eq!(cache.stats().prefix("profile").mismatches, 1);
    assert_eq!(redis.keys(), ["tag:profiles"]);
    assert_eq!(
        (
            logs.warnings_with("value.emails[]").len(),
            logs.with("hunter").len()
        ),
        (1, 0)
    );
}

#[tokio::test]
async fn an_eviction_on_its_way_or_a_failing_body_is_no_mismatch() {
    let redis = Redis::start();
    let cache = audited(&redis);
    for victim in ["cache:profile:1", "tag:profiles"] {
        profile(&cache, Some("old")).await.unwrap();
        assert_eq!(profile(&cache, None).await.unwrap().emails, ["old"]);
        profile(&cache, Some("new")).await.unwrap();
        redis.run(&["DEL", victim]);
        assert_eq!(complaint(&cache).await, None);
    }
    let stats = cache.stats().prefix("profile");
    assert_eq!((stats.audit_failures, stats.mismatches), (2, 0));
}

#[tokio::test]
async fn another_order_is_a_mismatch_for_a_list_and_not_for_a_set() {
    #[redis_cache(prefix = "list", key = "7")]
    async fn list(items: Vec<u8>) -> Vec<u8> {
        items
    }
    #[redis_cache(prefix = "set", key = "7")]
    async fn set() -> HashSet<u8> {
        (0..100).collect()
    }
    let redis = Redis::start();
    let cache = audited(&redis);
    for items in [vec![1, 2, 3], vec![3, 2, 1]] {
        cache.scope(list(items)).await;
        cache.scope(set()).await;
    }
    let complaint = complaint(&cache).await.unwrap();
    assert!(
        complaint.contains("key `cache:list:7` of prefix `list`") && !complaint.contains("`set`"),
        "{complaint}"
    );
}

#[tokio::test]
async fn two_keys_that_serde_writes_alike_are_found() {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Owner {
        User(u32),
        Team(u32),
    }
    #[redis_cache(prefix = "quota", skip(cache), cache = cache)]
    async fn quota(cache: &Cache, owner: Owner) -> u32 {
        if matches!(owner, Owner::Team(_)) {
            100
        } else {
            10
        }
    }
    let redis = Redis::start();
    let cache = audited(&redis);
    assert_eq!(quota(&cache, Owner::User(7)).await, 10);
    assert_eq!(quota(&cache, Owner::Team(7)).await, 100);
    assert!(complaint(&cache).await.unwrap().contains("`quota`"));
}

#[tokio::test]
async fn a_batch_is_audited_id_by_id() {
    #[redis_cache(prefix = "stock", key = id, batch = id in ids, cache = cache)]
    async fn stock(cache: &Cache, ids: &[u32], least: u32) -> HashMap<u32, u32> {
        ids.iter().map(|id| (*id, least.max(*id))).collect()
    }
    let redis = Redis::start();
    let cache = audited(&redis);
    stock(&cache, &[1, 5], 0).await;
    assert_eq!(
        stock(&cache, &[1, 2, 5], 3).await,
        [(1, 3), (2, 3), (5, 5)].into()
    );
    assert!(complaint(&cache).await.is_some());
    assert_eq!(redis.keys(), ["cache:stock:2", "cache:stock:5"]);
}

#[tokio::test]
async fn the_rate_is_a_share_of_hits_and_a_function_can_opt_out() {
    #[redis_cache(prefix = "dice", key = "1", audit = false, cache = cache)]
    async fn dice(cache: &Cache, runs: &Runs) -> usize {
        runs.record()
    }
    let (redis, rolls, loads) = (Redis::start(), Runs::default(), Runs::default());
    let cache = redis.builder().audit(0.5).build().unwrap();
    for _ in 0..400 {
        dice(&cache, &rolls).await;
        let load = async || Ok::<_, ()>(loads.record() > 0);
        cache
            .get_or_load("sure", key!(1), Duration::from_hours(1), load)
            .await
            .unwrap();
    }
    assert!(rolls.count() == 1 && (120..280).contains(&loads.count()));
    for rate in [-0.1, 1.1, f64::NAN] {
        assert!(
            redis
                .builder()
                .audit(rate)
                .build()
                .unwrap_err()
                .to_string()
                .contains("`audit`")
        );
    }
}

#[tokio::test]
async fn a_failure_that_is_not_send_does_not_reach_an_audited_hit() {
    type Answer<T> = Result<T, Box<dyn std::error::Error>>;

    #[redis_cache(prefix = "one", skip(runs))]
    async fn one(runs: &Runs) -> Answer<u32> {
        Ok(Some(7).filter(|_| runs.record() == 1).ok_or("away")?)
    }
    #[redis_cache(prefix = "many", batch = id in ids, key = id)]
    async fn many(runs: &Runs, ids: &[u32]) -> Answer<HashMap<u32, u32>> {
        let all = ids.iter().map(|id| (*id, 7)).collect();
        Ok(Some(all).filter(|_| runs.record() == 1).ok_or("away")?)
    }
    let redis = Redis::start();
    let (cache, singles, batches) = (audited(&redis), Runs::default(), Runs::default());
    for _ in 0..2 {
        assert_eq!(cache.scope(one(&singles)).await.unwrap(), 7);
        assert_eq!(cache.scope(many(&batches, &[1])).await.unwrap()[&1], 7);
    }
    assert_eq!((singles.count(), batches.count()), (2, 2));
    assert!(cache.scope(many(&batches, &[1, 2])).await.is_err());
}

#[tokio::test]
async fn auditing_a_recursive_function_does_not_run_its_whole_call_tree() {
    #[redis_cache(prefix = "fibonacci", skip(runs))]
    #[async_recursion::async_recursion]
    async fn fibonacci(runs: &Runs, n: u64) -> u64 {
        runs.record();
        match n {
            0 | 1 => n,
            _ => fibonacci(runs, n - 1).await + fibonacci(runs, n - 2).await,
        }
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    assert_eq!(audited(&redis).scope(fibonacci(&runs, 12)).await, 144);
    // 13 misses, and 10 hits that are audited.
    assert_eq!(runs.count(), 23);
}
