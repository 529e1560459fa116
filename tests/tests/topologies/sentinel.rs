//! Following the sentinels.

use std::time::Duration;

use cache_runtime::{Cache, ErrorKind, Eviction, key, stock::Stock};
use tests::{PATIENT, Redis, Sentinels, eventually, within};

use crate::{
    assert_refused,
    shop::{Shop, sell, with_worker},
    tour::tour,
};

#[tokio::test]
async fn everything_works_and_a_failover_is_followed_while_the_old_primary_lives() {
    let group = Sentinels::start().await;
    tour(|| group.builder().namespace("tour")).await;

    let (cache, shop) = (group.cache(), Shop::default());
    let [old, new] = [&group.servers[0], &group.servers[1]];
    let stock = Stock::new(&cache, "phone");
    stock.load(5).await.unwrap();
    let work = async {
        sell(&stock, "ann").await;
        shop.until_local(&cache, 1).await;
        shop.until_hit(&cache, 1).await;
        eventually("the replica has it all", async || new.keys() == old.keys()).await;
        group.fail_over().await;

        // Only the new primary knows of this write.
        shop.write(1);
        new.run(&["DEL", "cache:near:1"]);
        within(Duration::from_secs(3), async {
            shop.until_near_is(&cache, 1, 1).await;
            eventually("a load is stored on the new primary", async || {
                shop.price(&cache, 2).await;
                new.query(&["EXISTS", "cache:price:2"])
            })
            .await;
        })
        .await;
        assert!(old.is_primary(), "the old primary hasn't been told yet");
        shop.new_reads();
        shop.prices(&cache, &[1, 2]).await;
        assert_eq!(shop.new_reads(), 1, "only the entry from before is a miss");

        eventually("the worker waits there", async || new.calls("xread") > 0).await;
        sell(&stock, "bo").await;
    };
    assert_eq!(with_worker(&stock, work).await, 2);
    assert_eq!(stock.remaining().await.unwrap(), 3);
}

#[tokio::test]
async fn a_dead_primarys_evictions_reach_its_successor_and_dead_sentinels_stop_nothing() {
    let mut group = Sentinels::start().await;
    let (cache, shop) = (group.cache(), Shop::default());
    shop.until_hit(&cache, 1).await;
    eventually("the replica has it", async || {
        !group.servers[1].keys().is_empty()
    })
    .await;
    group.servers[0].kill();
    shop.write(1);
    assert_eq!(
        cache.evict("price", key!(1)).await.unwrap(),
        Eviction::Queued
    );
    group.settled().await;
    shop.until_hit(&cache, 1).await;

    group.sentinels[0].freeze();
    group.sentinels[1].kill();
    let late = group.cache();
    assert_eq!((shop.price(&late, 1).await, shop.new_reads()), (1, 0));

    group.sentinels[2].kill();
    group.servers[1].run(&["CLIENT", "KILL", "TYPE", "normal"]);
    shop.until_hit(&cache, 2).await;
}

#[tokio::test]
async fn logins_databases_and_mistakes() {
    let primary = Redis::start();
    primary.run(&["ACL", "SETUSER", "app", "on", ">hunter2", "~*", "+@all"]);
    let file = format!("sentinel monitor shop 127.0.0.1 {} 1\n", primary.port());
    let sentinel = Redis::sentinel(&file, &[]);
    let via = |redis: &Redis, path: &str| {
        Cache::builder(format!(
            "redis+sentinel://app:hunter2@127.0.0.1:{}/{path}",
            redis.port()
        ))
    };
    let wrong_url = ErrorKind::InvalidUrl;
    assert_refused(via(&sentinel, "shoe"), wrong_url, "sentinel monitor").await;
    assert_refused(via(&primary, "shop"), wrong_url, "is not a sentinel").await;
    assert_refused(
        Cache::builder(sentinel.url()),
        wrong_url,
        "redis+sentinel://",
    )
    .await;

    sentinel.run(&["ACL", "SETUSER", "default", "resetpass", ">hunter3"]);
    let login = |password| via(&sentinel, "shop/2").sentinel_login("default", password);
    for builder in [via(&sentinel, "shop"), login("hunter4")] {
        assert_refused(builder, ErrorKind::Authentication, "`sentinel_login`").await;
    }
    let cache = login("hunter3").timeout(PATIENT).build().unwrap();
    Shop::default().until_hit(&cache, 1).await;
    assert!(primary.info("db2").is_some());

    let needless = primary.builder().sentinel_login("a", "b").build();
    assert!(
        needless
            .unwrap_err()
            .to_string()
            .contains("redis+sentinel://")
    );
}
