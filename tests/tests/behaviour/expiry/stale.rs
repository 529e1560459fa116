//! Old values that cover a reload.

use std::time::Duration;

use cache_runtime::{Cache, EntryState, Options, TaggedKey, key, redis_cache};
use tests::{Logs, PATIENT, Redis, eventually, within};

use crate::support::{Broken, ENTRY, Row, get, settle};

fn tagged() -> TaggedKey {
    key!(1).tagged([key!("rows")])
}

/// The value 1 goes stale at once, and others stay fresh.
fn options(window: Duration) -> Options<'static, u32> {
    Options::new()
        .ttl_with(|value| Duration::from_millis(if *value == 1 { 1 } else { 60_000 }))
        .stale(window)
}

const LONG: Duration = Duration::from_mins(1);

async fn read(cache: &Cache, row: &Row) -> Result<u32, Broken> {
    cache
        .get_or_load("row", tagged(), options(LONG), || row.read())
        .await
}

/// A cache whose entry holds a stale 1, and a row that holds 2.
async fn gone_stale(redis: &Redis, key: impl Into<TaggedKey>, window: Duration) -> (Cache, Row) {
    let (cache, row) = (redis.cache(), Row::holding(1));
    cache
        .get_or_load("row", key, options(window), || row.read())
        .await
        .unwrap();
    let state = async || cache.inspect("row", key!(1)).await.unwrap().unwrap().state;
    eventually("it is stale", async || state().await == EntryState::Stale).await;
    row.write(2);
    (cache, row)
}

#[tokio::test]
async fn one_caller_in_the_fleet_reloads_and_the_rest_get_the_old_value() {
    let redis = Redis::start();
    let (cache, row) = gone_stale(&redis, tagged(), LONG).await;
    assert!((50_000..=60_001).contains(&redis.query::<u64>(&["PTTL", ENTRY])));
    let gate = row.hold_next_read();
    let (mut calls, caches) = (
        tokio::task::JoinSet::new(),
        [cache.clone(), redis.cache(), redis.cache()],
    );
    for cache in caches.iter().cycle().take(60) {
        let (cache, row) = (cache.clone(), row.clone());
        calls.spawn(async move { read(&cache, &row).await });
    }
    for _ in 0..59 {
        assert_eq!(
            within(PATIENT, calls.join_next()).await.unwrap().unwrap(),
            Ok(1)
        );
    }
    assert_eq!(
        cache.inspect("row", key!(1)).await.unwrap().unwrap().state,
        EntryState::Reloading
    );
    gate.open();
    assert_eq!(calls.join_all().await, [Ok(2)]);
    assert_eq!((read(&cache, &row).await, row.reads()), (Ok(2), 2));
}

#[tokio::test]
async fn an_old_value_that_no_longer_decodes_is_reloaded_once() {
    let redis = Redis::start();
    let (cache, row) = gone_stale(&redis, key!(1), LONG).await;
    let read_text = async || {
        let load = async || row.read().await.map(|value| value.to_string());
        let options = Options::new().stale(LONG);
        cache.get_or_load("row", key!(1), options, load).await
    };
    let gate = row.hold_next_read();
    let latecomer = async {
        gate.reached_by(1).await;
        let release = async {
            settle(&cache).await;
            gate.open();
        };
        tokio::join!(read_text(), release).0
    };
    let texts = tokio::join!(read_text(), latecomer);
    assert_eq!((texts, row.reads()), ((Ok("2".into()), Ok("2".into())), 2));
}

#[tokio::test]
async fn a_failed_reload_serves_the_old_value_reports_the_error_and_pauses() {
    #[redis_cache(prefix = "covered", key = "{name}", ttl = "1ms", stale = "1m", cache = cache)]
    async fn covered(cache: &Cache, row: &Row, name: &str) -> Result<u32, Broken> {
        row.read().await
    }
    let (logs, redis) = (Logs::capture(), Redis::start());
    let (cache, row) = (redis.cache(), Row::holding(1));
    covered(&cache, &row, "a").await.unwrap();
    row.set_broken(true);
    let mut calls = 0;
    eventually("the reload is tried twice", async || {
        calls += 1;
        assert_eq!(covered(&cache, &row, "a").await, Ok(1));
        row.reads() == 3
    })
    .await;
    assert!(calls > 5, "the calls during the pause don't reload");
    assert!(logs.warnings_with("\"covered\"")[0].contains("the database is broken"));
    assert_eq!(covered(&cache, &row, "never loaded").await, Err(Broken));

    row.set_broken(false);
    row.write(2);
    eventually("it recovers", async || {
        covered(&cache, &row, "a").await == Ok(2)
    })
    .await;
}

#[tokio::test]
async fn a_value_evicted_during_its_reload_does_not_cover_the_failure() {
    let evictions: [&[&str]; 3] = [
        &["DEL", ENTRY],
        &["DEL", "tag:rows"],
        &["SET", "tag:rows", "the tag's 2nd go"],
    ];
    for eviction in evictions {
        let redis = Redis::start();
        let (cache, row) = gone_stale(&redis, tagged(), LONG).await;
        let (gate, reload) = row.slow_get_with(&cache, tagged(), options(LONG)).await;
        redis.run(eviction);
        row.set_broken(true);
        gate.open();
        assert_eq!(
            (reload.await.unwrap(), read(&cache, &row).await),
            (Err(Broken), Err(Broken)),
            "{eviction:?}"
        );
    }
}

#[tokio::test]
async fn a_reload_that_outlasts_the_window_keeps_its_lease_but_not_the_old_value() {
    for is_broken in [false, true] {
        let (redis, window) = (Redis::start(), Duration::from_millis(1500));
        let (cache, row) = gone_stale(&redis, key!(1), window).await;
        let (gate, reload) = row.slow_get_with(&cache, key!(1), options(window)).await;
        tokio::time::sleep(window).await;
        row.set_broken(is_broken);
        let other = redis.cache();
        let late = other.get_or_load("row", key!(1), options(LONG), || row.read());
        let (late, ()) = tokio::join!(late, async {
            settle(&other).await;
            assert_eq!(row.reads(), 2, "the late caller waits");
            gate.open();
        });
        let expected = || if is_broken { Err(Broken) } else { Ok(2) };
        assert_eq!((reload.await.unwrap(), late), (expected(), expected()));
    }
}

#[tokio::test]
async fn a_cancelled_reload_leaves_the_old_value_to_the_next() {
    let redis = Redis::start();
    let (cache, row) = gone_stale(&redis, tagged(), LONG).await;
    row.slow_get_with(&cache, tagged(), options(LONG))
        .await
        .1
        .abort();
    row.set_broken(true);
    eventually("another call reloads", async || {
        assert_eq!(read(&cache, &row).await, Ok(1));
        row.reads() == 3
    })
    .await;
}

#[tokio::test]
async fn a_reload_whose_value_is_not_stored_removes_the_old_one() {
    let redis = Redis::start();
    let (cache, row) = gone_stale(&redis, key!(1), LONG).await;
    assert_eq!(
        cache
            .get_or_load("row", key!(1), options(LONG).unless(|_| true), || row
                .read())
            .await,
        Ok(2)
    );
    assert!(redis.keys().is_empty());
}

#[tokio::test]
async fn stale_values_go_neither_into_other_entries_nor_to_readers_without_the_option() {
    let redis = Redis::start();
    let (cache, row) = gone_stale(&redis, key!(1), LONG).await;
    row.set_broken(true);
    let inner = || cache.get_or_load("row", key!(1), options(LONG), || row.read());
    assert_eq!(inner().await, Ok(1));
    assert_eq!(
        cache.get_or_load("outer", key!(1), LONG, inner).await,
        Err(Broken)
    );
    assert_eq!(get(&cache, &row).await, Err(Broken));
}
