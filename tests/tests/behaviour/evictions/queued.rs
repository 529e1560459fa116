//! Evictions are kept until Redis has them.

use std::time::Duration;

use cache_runtime::{Cache, Eviction, Options, key};
use tests::{PATIENT, Proxy, Redis, eventually};

use crate::support::{ENTRY, Row, TAG_TOKEN, cache_through, get};

/// Reads go on working, so only the queue keeps the old entry from being read.
fn allow_evictions(redis: &Redis, allowed: bool) {
    redis.run(&[
        "ACL",
        "SETUSER",
        "default",
        if allowed { "+unlink" } else { "-unlink" },
    ]);
}

#[tokio::test]
async fn an_eviction_made_during_an_outage_is_delivered_after_it() {
    let mut redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    get(&cache, &row).await.unwrap();
    redis.run(&["SAVE"]);
    redis.kill();
    row.write(2);
    assert_eq!(cache.evict("row", key!(1)).await.unwrap(), Eviction::Queued);
    assert_eq!(
        cache.shutdown(Duration::from_millis(100)).await.undelivered,
        [ENTRY]
    );

    redis.restart();
    assert_eq!(redis.info("rdb_last_load_keys_loaded").unwrap(), "1");
    eventually("a call hits", async || {
        assert_eq!(get(&cache, &row).await, Ok(2));
        cache.stats().prefix("row").hits > 0
    })
    .await;
    assert!(cache.shutdown(PATIENT).await.undelivered.is_empty());
    assert_eq!(get(&redis.cache(), &row).await, Ok(2));
}

#[tokio::test]
async fn what_a_queued_eviction_covers_is_not_read_and_the_rest_is() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    let options = || Options::new().local(Duration::from_mins(1));
    let read = async |prefix, tag| {
        cache
            .get_or_load(prefix, key!(1).tagged([key!(tag)]), options(), || {
                row.read()
            })
            .await
            .unwrap()
    };
    let read_all = async || {
        [
            read("by.key", 1).await,
            read("by.prefix", 2).await,
            read("by.tag", 3).await,
            read("spared", 4).await,
        ]
    };
    assert_eq!((read_all().await, read_all().await), ([1; 4], [1; 4]));

    allow_evictions(&redis, false);
    row.write(2);
    assert_eq!(
        cache.evict("by.key", key!(1)).await.unwrap(),
        Eviction::Queued
    );
    assert_eq!(cache.clear("by.prefix").await.unwrap(), Eviction::Queued);
    assert_eq!(cache.evict_tag(key!(3)).await.unwrap(), Eviction::Queued);
    assert_eq!(read_all().await, [2, 2, 2, 1]);
    assert_eq!(
        cache.shutdown(Duration::ZERO).await.undelivered,
        ["cache:by.key:1", "cache:by.prefix:*", "tag:3"]
    );

    allow_evictions(&redis, true);
    assert!(cache.shutdown(PATIENT).await.undelivered.is_empty());
    assert_eq!(read_all().await, [2, 2, 2, 1]);
}

#[tokio::test]
async fn a_full_queue_widens_to_prefixes_and_forgets_nothing() {
    let redis = Redis::start();
    let cache = redis.builder().max_queued_evictions(9).build().unwrap();
    redis.run(&["SET", "cache:other:1", "kept"]);
    allow_evictions(&redis, false);
    for id in 0..100 {
        redis.run(&[
            "MSET",
            &format!("cache:user:{id}"),
            "old",
            &format!("tag:{id}"),
            TAG_TOKEN,
        ]);
        cache.evict("user", key!(id)).await.unwrap();
        cache.evict_tag(key!(id)).await.unwrap();
    }
    assert_eq!(
        cache.shutdown(Duration::ZERO).await.undelivered,
        ["cache:user:*", "tag:*"]
    );
    allow_evictions(&redis, true);
    eventually("all is delivered", async || {
        redis.keys() == ["cache:other:1"]
    })
    .await;
}

#[tokio::test]
async fn a_delivery_does_not_cancel_an_eviction_queued_after_it_was_sent() {
    let redis = Redis::start();
    let (proxy, row) = (Proxy::to(&redis).await, Row::holding(1));
    let cache = Cache::builder(proxy.url())
        .timeout(PATIENT)
        .second_eviction_delay(Duration::from_hours(1));
    let cache = cache.build().unwrap();
    let queue = || _ = cache.eviction_guard().evict("row", key!(1));

    let reply = proxy.hold_reply_to("UNLINK");
    queue();
    reply.reached_by(1).await;
    get(&redis.cache(), &row).await.unwrap();
    row.write(2);
    queue();
    reply.open();
    assert_eq!(get(&cache, &row).await, Ok(2));
}

#[tokio::test]
async fn an_eviction_cancelled_on_its_way_is_still_delivered() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let cache = cache_through(&proxy);
    redis.run(&["SET", ENTRY, "old"]);
    let request = proxy.hold_request("UNLINK");
    tokio::select! {
        _ = cache.evict("row", key!(1)) => panic!("the request is held"),
        () = request.reached_by(1) => proxy.cut(),
    }
    eventually("it is delivered", async || redis.keys().is_empty()).await;
}
