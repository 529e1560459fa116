//! Copies in the process.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use cache_runtime::{Cache, Options, key, redis_cache};
use tests::{Logs, PATIENT, Proxy, Redis, eventually, within};

use crate::support::{Broken, ENTRY, Row, cache_through, get};

#[redis_cache(prefix = "row", key = "1", tags = ["rows"], local = "10m", cache = cache)]
async fn near(cache: &Cache, row: &Row) -> Result<Arc<u32>, Broken> {
    row.read().await.map(Arc::new)
}

fn local_hits(cache: &Cache) -> u64 {
    cache.stats().prefix("row").local_hits
}

async fn until_local(cache: &Cache, row: &Row) {
    tests::until_local(cache, "row", async || near(cache, row).await.unwrap()).await;
}

#[tokio::test]
async fn a_local_hit_shares_the_arc_and_leaves_redis_alone() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    until_local(&cache, &row).await;
    let reads = redis.calls("mget");
    let first = near(&cache, &row).await.unwrap();
    for _ in 0..100 {
        assert!(Arc::ptr_eq(&first, &near(&cache, &row).await.unwrap()));
    }
    assert_eq!((row.reads(), redis.calls("mget")), (1, reads));
}

#[tokio::test]
async fn any_clients_write_drops_the_copy() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(0));
    let writes: [&[&str]; 5] = [
        &["DEL", ENTRY],
        &["SET", ENTRY, "x"],
        &["DEL", "tag:rows"],
        &["FLUSHALL"],
        &["PEXPIRE", ENTRY, "1"],
    ];
    for (value, write) in (1..).zip(writes) {
        until_local(&cache, &row).await;
        row.write(value);
        redis.run(write);
        eventually(&format!("{write:?} shows"), async || {
            *near(&cache, &row).await.unwrap() == value
        })
        .await;
    }
}

#[tokio::test]
async fn a_write_while_disconnected_is_not_missed() {
    let redis = Redis::start();
    let (proxy, row) = (Proxy::to(&redis).await, Row::holding(1));
    let cache = cache_through(&proxy);
    until_local(&cache, &row).await;
    proxy.set_silent(true);
    row.write(2);
    redis.run(&["DEL", ENTRY]);
    proxy.cut();
    tokio::task::yield_now().await;
    proxy.set_silent(false);
    eventually("the write shows", async || {
        *near(&cache, &row).await.unwrap() == 2
    })
    .await;
    until_local(&cache, &row).await;
    assert_eq!(*near(&cache, &row).await.unwrap(), 2);
}

#[tokio::test]
async fn a_silent_partition_ends_local_hits_within_two_seconds_whatever_the_timeout() {
    let redis = Redis::start();
    let (proxy, row) = (Proxy::to(&redis).await, Row::holding(1));
    let cache = Cache::builder(proxy.url())
        .timeout(Duration::from_secs(3))
        .build()
        .unwrap();
    until_local(&cache, &row).await;
    proxy.set_silent(true);
    row.write(2);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(*near(&cache, &row).await.unwrap(), 2);
}

#[tokio::test]
async fn an_invalidation_that_arrives_with_the_reply_still_counts() {
    let redis = Redis::start();
    let (proxy, row) = (Proxy::to(&redis).await, Row::holding(1));
    let cache = cache_through(&proxy);
    near(&cache, &row).await.unwrap();
    let reply = proxy.hold_reply_to("MGET");
    let mut filling = Box::pin(near(&cache, &row));
    tokio::select! {
        _ = &mut filling => panic!("the reply is held"),
        () = reply.reached_by(1) => {}
    }
    row.write(2);
    redis.run(&["DEL", ENTRY]);
    reply.open();
    // The push is handled before the caller sees the reply that it invalidates.
    cache.ping().await.unwrap();
    assert_eq!(*filling.await.unwrap(), 1);
    assert_eq!(*near(&cache, &row).await.unwrap(), 2);
}

#[tokio::test]
async fn a_copy_outlives_neither_its_option_nor_the_entrys_freshness() {
    let (short, long) = (Duration::from_millis(700), Duration::from_mins(1));
    for (ttl, local) in [(short, long), (long, short)] {
        let redis = Redis::start();
        let (cache, row) = (redis.cache(), Row::holding(1));
        // With a stale window the key doesn't expire, so no push comes.
        let options = || Options::new().ttl(ttl).stale(long).local(local);
        let read = async || {
            cache
                .get_or_load("row", key!(1), options(), || row.read())
                .await
                .unwrap()
        };
        assert_eq!(tests::until_local(&cache, "row", read).await, 1);
        tokio::time::sleep_until((Instant::now() + short).into()).await;
        let before = local_hits(&cache);
        read().await;
        assert_eq!(local_hits(&cache), before);
    }
}

#[tokio::test]
async fn a_load_never_reads_a_copy() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    until_local(&cache, &row).await;
    let before = local_hits(&cache);
    cache
        .get_or_load("outer", key!(1), Options::new(), || near(&cache, &row))
        .await
        .unwrap();
    assert_eq!((local_hits(&cache), row.reads()), (before, 1));
}

#[tokio::test]
async fn functions_without_local_cause_no_tracking() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    row.until_hit(&cache).await;
    assert_eq!(redis.info("tracking_clients").unwrap(), "0");

    let tracked = || {
        cache.get_or_load("other", key!(1), Options::new().local(PATIENT), || {
            row.read()
        })
    };
    assert_eq!(
        (tracked().await, tracked().await, get(&cache, &row).await),
        (Ok(1), Ok(1), Ok(1))
    );
    assert_eq!(redis.info("tracking_total_keys").unwrap(), "1");
}

#[tokio::test]
async fn where_tracking_is_refused_reads_go_to_redis_after_one_warning() {
    let (logs, redis) = (Logs::capture(), Redis::start());
    redis.run(&["ACL", "SETUSER", "default", "-client|tracking"]);
    let (cache, row) = (redis.cache(), Row::holding(1));
    for _ in 0..5 {
        within(PATIENT, near(&cache, &row)).await.unwrap();
    }
    assert_eq!((row.reads(), local_hits(&cache)), (1, 0));
    assert_eq!(logs.warnings_with("refuses client tracking").len(), 1);
}

#[tokio::test]
async fn a_value_that_is_too_large_to_keep_is_reported_and_still_hits() {
    let (logs, redis) = (Logs::capture(), Redis::start());
    let cache = redis.builder().local_capacity(9 << 20).build().unwrap();
    for (prefix, length) in [("fits", 1_000_000), ("overlarge", 1_100_000)] {
        for _ in 0..4 {
            let load = async || Ok::<_, Broken>(Arc::new("x".repeat(length)));
            let options = Options::new().local(Duration::from_mins(1));
            cache
                .get_or_load(prefix, key!(1), options, load)
                .await
                .unwrap();
        }
    }
    let [fits, overlarge] = ["fits", "overlarge"].map(|prefix| cache.stats().prefix(prefix));
    assert!(fits.local_hits > 0 && fits.errors.too_large_to_keep == 0);
    assert_eq!(
        (
            overlarge.loads,
            overlarge.hits,
            overlarge.errors.too_large_to_keep
        ),
        (1, 3, 3)
    );
    assert!(logs.warnings_with("\"overlarge\"")[0].contains("local_capacity"));
}

#[tokio::test]
async fn copies_are_bounded_by_bytes() {
    let redis = Redis::start();
    let cache = redis.builder().local_capacity(200_000).build().unwrap();
    let read = |id: u32| {
        let load = async || Ok::<_, Broken>(Arc::new("x".repeat(2000)));
        cache.get_or_load(
            "row",
            key!(id),
            Options::new().local(Duration::from_mins(1)),
            load,
        )
    };
    let mut alive = Vec::new();
    for id in 0..500 {
        read(id).await.unwrap();
        alive.push(Arc::downgrade(&read(id).await.unwrap()));
    }
    alive.retain(|copy| copy.strong_count() > 0);
    assert!(
        (30..=100).contains(&alive.len()),
        "{} copies of 2 kB",
        alive.len()
    );
}

#[tokio::test]
async fn a_process_that_was_frozen_reads_its_pushes_before_its_copies() {
    let redis = Redis::start();
    let mut reader =
        tests::Worker::start(crate::support::WORKER, &["copy-reader", &redis.url()]).await;
    reader.go().await;
    reader.tell("first").await;
    assert_eq!(reader.line().await.unwrap(), "first");
    for row in ["a", "b", "c", "d"] {
        reader.signal("STOP");
        tokio::time::sleep(Duration::from_millis(500)).await;
        redis.run(&["DEL", "cache:row:1"]);
        reader.tell(row).await;
        reader.signal("CONT");
        assert_eq!(reader.line().await.unwrap(), row);
    }
}
