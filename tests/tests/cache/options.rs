//! The options about what is stored, and for how long.

use std::{collections::HashSet, time::Duration};

use cache_runtime::{Cache, Options, codec::MessagePack, key, redis_cache, refresh};
use tests::{PATIENT, Redis, Runs, eventually, within};

use crate::row::{Broken, Row, get};

/// The key's TTL, rounded up to tens of seconds so that a slow machine reads the same.
fn ttl(redis: &Redis, key: &str) -> u64 {
    redis.query::<u64>(&["PTTL", key]).next_multiple_of(10_000) / 1000
}

#[tokio::test]
async fn every_form_of_ttl() {
    #[redis_cache(prefix = "default")]
    async fn default() {}
    #[redis_cache(prefix = "seconds", ttl = 90)]
    async fn seconds() {}
    #[redis_cache(prefix = "text", ttl = "1h 30 min")]
    async fn text() {}
    #[redis_cache(prefix = "argument", key = "", ttl = life)]
    async fn argument(life: Duration) {}
    #[redis_cache(prefix = "value", ttl = |token| Duration::from_secs(token.1))]
    async fn token(expires_in: u64) -> Result<(String, u64), Broken> {
        Ok(("token".into(), expires_in))
    }
    let redis = Redis::start();
    let calls = async {
        tokio::join!(
            default(),
            seconds(),
            text(),
            argument(Duration::from_secs(40))
        );
        (token(70).await, token(0).await, token(u64::MAX).await)
    };
    _ = redis.cache().scope(calls).await;
    let ttls = ["default:", "seconds:", "text:", "argument:", "value:70"]
        .map(|key| ttl(&redis, &format!("cache:{key}")));
    assert_eq!(ttls, [300, 90, 5400, 40, 70]);
    assert!(
        !redis.query::<bool>(&["EXISTS", "cache:value:0"]),
        "zero stores nothing"
    );
    assert!(ttl(&redis, &format!("cache:value:{}", u64::MAX)) > 99 * 365 * 86_400);
}

#[tokio::test]
async fn an_entry_is_loaded_again_after_its_ttl() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    let read = async || {
        cache
            .get_or_load("row", key!(1), Duration::from_millis(300), || row.read())
            .await
    };
    read().await.unwrap();
    row.write(2);
    eventually("it expires", async || read().await == Ok(2)).await;
    assert_eq!(row.reads(), 2);
}

#[tokio::test]
async fn none_has_a_ttl_of_its_own() {
    #[redis_cache(prefix = "short", ttl = 100, none_ttl = "20s")]
    async fn short(found: Option<u8>) -> Result<Option<u8>, Broken> {
        Ok(found)
    }
    #[redis_cache(prefix = "never", none_ttl = 0)]
    async fn never(found: Option<u8>) -> Option<u8> {
        found
    }
    let redis = Redis::start();
    _ = redis
        .cache()
        .scope(async { tokio::join!(short(None), short(Some(1)), never(None), never(Some(1))) })
        .await;
    assert_eq!(
        redis.keys(),
        ["cache:never:1", "cache:short:1", "cache:short:~"]
    );
    assert_eq!(
        (ttl(&redis, "cache:short:1"), ttl(&redis, "cache:short:~")),
        (100, 20)
    );
}

#[tokio::test]
async fn jitter_only_shortens() {
    #[redis_cache(prefix = "spread", ttl = 1000, jitter = 500)]
    async fn spread(id: u8) {}
    let redis = Redis::start();
    redis
        .cache()
        .scope(futures_util::future::join_all((0..100).map(spread)))
        .await;
    let ttls: HashSet<_> = redis.keys().iter().map(|key| ttl(&redis, key)).collect();
    assert!(
        ttls.len() > 20 && ttls.iter().all(|ttl| (500..=1000).contains(ttl)),
        "{ttls:?}"
    );
}

#[tokio::test]
async fn condition_bypasses_and_unless_stores_nothing() {
    #[redis_cache(prefix = "page", key = page.unwrap(), condition = page.is_some(), unless = |rows| rows.len() > limit)]
    async fn rows(runs: &Runs, page: Option<usize>, limit: usize) -> Vec<u8> {
        runs.record();
        vec![0; page.unwrap_or_default()]
    }
    let redis = Redis::start();
    let cache = redis.cache();
    for (page, expected_runs) in [(None, 2), (Some(1), 1), (Some(9), 2)] {
        let runs = Runs::default();
        cache
            .scope(async { (rows(&runs, page, 5).await, rows(&runs, page, 5).await) })
            .await;
        assert_eq!(runs.count(), expected_runs, "{page:?}");
    }
    assert_eq!(redis.keys(), ["cache:page:1"]);
    assert_eq!(cache.stats().prefix("page").bypasses, 2);
}

#[redis_cache(prefix = "row", key = "1", version = 2, cache = cache)]
async fn get_v2(cache: &Cache, row: &Row) -> Result<u32, Broken> {
    Ok(row.read().await? + 100)
}

#[tokio::test]
async fn versions_miss_on_each_others_entries_and_share_evictions() {
    let redis = Redis::start();
    let (old, new, row) = (redis.cache(), redis.cache(), Row::holding(1));
    assert_eq!(
        (
            get(&old, &row).await,
            get_v2(&new, &row).await,
            get_v2(&new, &row).await
        ),
        (Ok(1), Ok(101), Ok(101))
    );
    assert_eq!(row.reads(), 2);
    row.write(2);
    old.evict("row", key!(1)).await.unwrap();
    assert_eq!(
        (get_v2(&new, &row).await, get(&old, &row).await),
        (Ok(102), Ok(2))
    );
}

#[tokio::test]
async fn another_versions_load_is_replaced_and_not_joined() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    let (gate, slow) = row.slow_get(&cache).await;
    assert_eq!(within(PATIENT, get_v2(&cache, &row)).await, Ok(101));
    gate.open();
    assert_eq!(slow.await.unwrap(), Ok(1));
    assert_eq!((get_v2(&cache, &row).await, row.reads()), (Ok(101), 2));
}

#[tokio::test]
async fn switching_the_codec_is_a_miss_and_not_a_misread() {
    #[redis_cache(prefix = "row", key = "1", codec = MessagePack, cache = cache)]
    async fn packed(cache: &Cache, row: &Row) -> Result<u32, Broken> {
        row.read().await
    }
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(7));
    // The JSON text `7` is the MessagePack for 55.
    get(&cache, &row).await.unwrap();
    assert_eq!(
        (
            packed(&cache, &row).await,
            packed(&cache, &row).await,
            row.reads()
        ),
        (Ok(7), Ok(7), 2)
    );
    assert_eq!(
        cache
            .inspect("row", key!(1))
            .await
            .unwrap()
            .unwrap()
            .codec
            .unwrap(),
        "msgpack"
    );
}

#[tokio::test]
async fn refresh_reloads_the_outer_call_only() {
    #[redis_cache(prefix = "outer", key = "1", local = "1m", cache = cache)]
    async fn outer(cache: &Cache, row: &Row, runs: &Runs) -> (usize, u32) {
        (runs.record(), get(cache, row).await.unwrap())
    }
    let redis = Redis::start();
    let (cache, row, runs) = (redis.cache(), Row::holding(1), Runs::default());
    for _ in 0..3 {
        assert_eq!(outer(&cache, &row, &runs).await, (1, 1));
    }
    row.write(2);
    assert_eq!(refresh(outer(&cache, &row, &runs)).await, (2, 1));
    assert_eq!(outer(&cache, &row, &runs).await, (2, 1));
}

#[tokio::test]
async fn others_keep_hitting_during_a_refresh_and_after_one_that_fails() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    get(&cache, &row).await.unwrap();
    row.set_broken(true);
    let gate = row.hold_next_read();
    let options = Options::new().stale(Duration::from_mins(1));
    let refreshing = refresh(cache.get_or_load("row", key!(1), options, || row.read()));
    let meanwhile = async {
        gate.reached_by(1).await;
        let hit = get(&cache, &row).await;
        gate.open();
        hit
    };
    assert_eq!(tokio::join!(refreshing, meanwhile), (Err(Broken), Ok(1)));
    assert_eq!(
        (
            get(&cache, &row).await,
            row.reads(),
            ttl(&redis, "cache:row:1")
        ),
        (Ok(1), 2, 300)
    );
}
