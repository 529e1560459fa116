//! What dependencies cost in bytes and bodies, and their limits.

use std::{collections::HashMap, time::Duration};

use cache_runtime::{Cache, Key, depends_on, key, redis_cache, refresh};
use tests::{Gate, Logs, Redis, Runs, eventually, until_local};

use super::new_tags::loads_in_three_calls;
use crate::support::key_count;

#[redis_cache(prefix = "cell", batch = id in ids)]
async fn cells(ids: Vec<u32>) -> HashMap<u32, u32> {
    ids.into_iter().map(|id| (id, id)).collect()
}

#[redis_cache(prefix = "total", batch = id in ids, skip(runs), cascade)]
async fn totals(runs: &Runs, ids: Vec<u32>) -> HashMap<u32, usize> {
    runs.record();
    let total = cells((0..1000).collect()).await.len();
    ids.into_iter().map(|id| (id, total)).collect()
}

fn counter(redis: &Redis, name: &str) -> u64 {
    redis.info(name).unwrap().parse().unwrap()
}

/// How many bytes Redis sends during a call.
async fn bytes_fetched<T>(redis: &Redis, cache: &Cache, call: impl Future<Output = T>) -> u64 {
    let before = counter(redis, "total_net_output_bytes");
    cache.scope(call).await;
    counter(redis, "total_net_output_bytes") - before
}

#[tokio::test]
async fn a_batch_and_what_its_ids_share_cost_their_sum() {
    for ids in [1000, 10_000] {
        let (redis, runs) = (Redis::start(), Runs::default());
        let (cache, all) = (redis.cache(), || totals(&runs, (0..ids).collect()));
        let (empty, units) = (counter(&redis, "used_memory"), u64::from(ids) + 1000);
        cache.scope(all()).await;
        let fetched = bytes_fetched(&redis, &cache, all()).await;
        assert_eq!(runs.count(), 1);
        assert!(fetched < 200 * units, "{fetched} bytes");
        let held = counter(&redis, "used_memory") - empty;
        assert!(held < 1000 * units + 2_000_000, "{held} bytes");

        cache.evict("cell", key!(999)).await.unwrap();
        cache.scope(totals(&runs, vec![7])).await;
        assert_eq!(runs.count(), 2);
    }
}

#[tokio::test]
async fn reloads_leave_no_lists_behind() {
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    let lists = || redis.keys().iter().filter(|key| key.contains('^')).count();
    for _ in 0..3 {
        cache.scope(refresh(totals(&runs, vec![1, 2]))).await;
    }
    assert_eq!(lists(), 1);
    for last in 3..6 {
        cache.evict("cell", key!(0)).await.unwrap();
        cache.scope(totals(&runs, vec![1, last])).await;
    }
    eventually("only the latest list is left", async || lists() == 1).await;
    assert_eq!(runs.count(), 6);
}

#[tokio::test]
async fn copies_of_a_batch_go_with_what_its_ids_share() {
    #[redis_cache(prefix = "near", batch = id in ids, skip(runs), cascade, local = "1h")]
    async fn near(runs: &Runs, ids: &[u32]) -> HashMap<u32, usize> {
        let run = runs.record();
        cells((0..20).collect()).await;
        ids.iter().map(|id| (*id, run)).collect()
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    let call = async || cache.scope(near(&runs, &[1, 2])).await[&2];
    let first = call().await;
    until_local(&cache, "near", call).await;
    cache.evict("cell", key!(19)).await.unwrap();
    assert_eq!((call().await, runs.count()), (first + 1, 2));
}

#[tokio::test]
async fn a_hit_on_a_page_does_not_fetch_its_part() {
    #[redis_cache(prefix = "catalogue")]
    async fn catalogue() -> String {
        "x".repeat(1 << 20)
    }
    #[redis_cache(prefix = "length", skip(runs), cascade)]
    async fn length(runs: &Runs) -> usize {
        runs.record();
        catalogue().await.len()
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    cache.scope(length(&runs)).await;
    // Most of that is the answer to `INFO`.
    let fetched = bytes_fetched(&redis, &cache, length(&runs)).await;
    assert!(fetched < 20_000, "{fetched} bytes");
    assert_eq!(runs.count(), 1);
}

#[tokio::test]
async fn a_page_is_built_once_while_its_part_is_reloaded_and_once_after() {
    #[redis_cache(prefix = "part", key = "1", ttl = "1h", refresh_ahead = "3599950ms")]
    async fn part(runs: Runs, reload: Gate) -> usize {
        let earlier_runs = runs.count();
        runs.record();
        if earlier_runs > 0 {
            reload.pass().await;
        }
        earlier_runs.min(1)
    }
    #[redis_cache(prefix = "page", key = "1", cascade)]
    async fn page(pages: &Runs, parts: &Runs, reload: &Gate) -> usize {
        pages.record();
        part(parts.clone(), reload.clone()).await
    }
    let (redis, pages, parts, reload) = (
        Redis::start(),
        Runs::default(),
        Runs::default(),
        Gate::default(),
    );
    let cache = redis.cache();
    let steps = async {
        part(parts.clone(), reload.clone()).await;
        tokio::time::sleep(Duration::from_millis(60)).await;
        part(parts.clone(), reload.clone()).await;
        reload.reached_by(1).await;
        for _ in 0..3 {
            let views = (0..32).map(|_| page(&pages, &parts, &reload));
            assert_eq!(futures_util::future::join_all(views).await, [0; 32]);
        }
        assert_eq!(pages.count(), 1);
        reload.open();
        eventually("the page has the new part", async || {
            page(&pages, &parts, &reload).await == 1
        })
        .await;
        assert_eq!(pages.count(), 2);
    };
    Box::pin(cache.scope(steps)).await;
}

#[tokio::test]
async fn a_value_with_too_many_parts_is_reported_with_the_limit() {
    #[redis_cache(prefix = "sheet", skip(runs), cascade)]
    async fn sheet(runs: &Runs, size: u32) -> usize {
        runs.record();
        cells((0..size).collect()).await.len()
    }
    let (redis, runs, logs) = (Redis::start(), Runs::default(), Logs::capture());
    let cache = redis.cache();
    for size in [1000, 1000, 1001, 1001] {
        cache.scope(sheet(&runs, size)).await;
    }
    assert_eq!(
        (
            runs.count(),
            cache.stats().prefix("sheet").errors.unstorable
        ),
        (3, 2)
    );
    let [warning] = &logs.warnings_with("\"sheet\"")[..] else {
        panic!("not one warning");
    };
    assert!(
        warning.contains("too many dependencies") && warning.contains("more than 1000"),
        "{warning}"
    );
}

#[tokio::test]
async fn too_many_tags_are_refused_before_any_is_written() {
    fn tags(first: u32, count: u32) -> impl Iterator<Item = Key> {
        (first..first + count).map(|number| key!(number))
    }
    #[redis_cache(prefix = "many", key = "1", value_tags = |count| tags(0, *count))]
    async fn of_value() -> u32 {
        200_000
    }
    #[redis_cache(prefix = "many", key = "2")]
    async fn of_body() {
        tags(0, 200_000).for_each(depends_on);
    }
    #[redis_cache(prefix = "many", batch = id in ids, value_tags = |id| tags(id.unwrap() * 1000, 1000))]
    async fn of_batch(ids: Vec<u32>) -> HashMap<u32, u32> {
        ids.into_iter().map(|id| (id, id)).collect()
    }
    let redis = Redis::start();
    let cache = redis.cache();
    cache.scope(of_value()).await;
    cache.scope(of_body()).await;
    cache.scope(of_batch((10..111).collect())).await;
    assert_eq!(
        (
            key_count(&redis),
            cache.stats().prefix("many").errors.unstorable
        ),
        (0, 103)
    );
}

#[tokio::test]
async fn a_key_counts_once_however_often_it_is_named() {
    #[redis_cache(prefix = "repeats", skip(runs), cascade)]
    async fn repeats(runs: &Runs) {
        runs.record();
        for _ in 0..3 {
            cells((0..600).collect()).await;
            (0..400).for_each(|number| depends_on(key!(number)));
        }
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    let loads = || loads_in_three_calls(&cache, &runs, || repeats(&runs));
    assert_eq!([loads().await, loads().await], [2, 0]);
}
