//! Slots on the move: `ASK`, `TRYAGAIN` and `MOVED`.

use std::time::Duration;

use cache_runtime::{Cache, ErrorKind, Eviction, key, serial::Serial, stock::Stock};
use tests::{Cluster, Redis, eventually};

use crate::shop::{Shop, reserve, sell, with_worker};

fn has_said(node: &Redis, error: &str) -> bool {
    node.info(&format!("errorstat_{error}")).is_some()
}

/// A strict cache misses a key that has moved, and the misses would hide a redirect that isn't followed.
fn trusting(cluster: &Cluster) -> Cache {
    cluster.builder().strict(false).build().unwrap()
}

#[tokio::test]
async fn a_strict_cache_loads_a_moved_entry_once_more() {
    let cluster = Cluster::start().await;
    let (cache, shop) = (cluster.cache(), Shop::default());
    shop.until_hit(&cache, 1).await;
    let slot = cluster.slot_of("cache:price:1");
    let migration = cluster.begin_migration(slot, (cluster.owner_of(slot) + 1) % 3);
    assert_eq!(migration.move_keys(10), 1);
    migration.finish().await;
    for _ in 0..5 {
        shop.price(&cache, 1).await;
    }
    assert_eq!(shop.new_reads(), 1);
}

#[tokio::test]
async fn an_entry_is_read_evicted_and_cleared_at_every_step() {
    let cluster = Cluster::start().await;
    let (cache, shop) = (trusting(&cluster), Shop::default());
    let slot = cluster.slot_of("cache:price:1");
    let from = cluster.owner_of(slot);
    let to = (from + 1) % 3;
    let check = async |step: &str| {
        shop.price(&cache, 1).await;
        assert_eq!(shop.new_reads(), 0, "{step}");
        assert_eq!(
            cache.evict("price", key!(1)).await.unwrap(),
            Eviction::Delivered
        );
        shop.price(&cache, 1).await;
        assert_eq!(cache.clear("price").await.unwrap(), Eviction::Delivered);
        shop.prices(&cache, &[1, 2, 3]).await;
        shop.prices(&cache, &[1, 2, 3]).await;
        assert_eq!(shop.new_reads(), 4, "{step}");
    };
    shop.until_hit(&cache, 1).await;
    let migration = cluster.begin_migration(slot, to);
    shop.price(&cache, 1).await;
    assert_eq!(migration.move_keys(10), 1);
    check("the key has left").await;
    assert!(has_said(&cluster.nodes[from], "ASK"));
    migration.finish().await;
    check("the slot has left").await;

    // The cache is unlikely to see the new layout first, and so gets `MOVED`.
    cluster.begin_migration(slot, from).hand_over();
    check("the slot is back").await;
    assert_eq!(cache.stats().prefix("price").errors.redis, 0);
}

#[tokio::test]
async fn a_local_copy_hears_of_evictions_wherever_its_entry_and_tag_go() {
    let cluster = Cluster::start().await;
    let (cache, shop) = (trusting(&cluster), Shop::default());
    for (price, key) in [(1, "cache:near:1"), (3, "tag:near")] {
        let slot = cluster.slot_of(key);
        let to = (cluster.owner_of(slot) + 1) % 3;
        shop.until_local(&cache, 1).await;
        shop.new_reads();
        let migration = cluster.begin_migration(slot, to);
        assert_eq!(migration.move_keys(10), 1);
        // A read that follows `ASK` must leave no copy, which nothing would invalidate.
        for _ in 0..20 {
            shop.near(&cache, 1).await;
        }
        shop.write(price);
        let mut delete = redis::pipe();
        delete.cmd("ASKING").cmd("DEL").arg(key);
        delete.exec(&mut cluster.nodes[to].client()).unwrap();
        shop.until_near_is(&cache, 1, price).await;

        migration.finish().await;
        shop.until_local(&cache, 1).await;
        shop.write(price + 1);
        cluster.nodes[to].run(&["DEL", key]);
        shop.until_near_is(&cache, 1, price + 1).await;
        assert_eq!(shop.new_reads(), 2, "{key}");
    }
}

#[tokio::test]
async fn helpers_wait_for_a_half_moved_slot_and_run_once() {
    let cluster = Cluster::start().await;
    let stock = Stock::new(&cluster.cache(), "phone");
    let slot = cluster.slot_of("stock:{phone}:sale");
    let from = cluster.owner_of(slot);
    let to = (from + 1) % 3;
    stock.load(5).await.unwrap();
    reserve(&stock, "ann").await;

    let migration = cluster.begin_migration(slot, to);
    assert_eq!(migration.move_keys(1), 1);
    let hasty = cluster
        .builder()
        .timeout(Duration::from_secs(1))
        .build()
        .unwrap();
    hasty.ping().await.unwrap();
    let error = Stock::new(&hasty, "phone")
        .reserve("cy", 1)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(
        !error.is_outcome_unknown() && error.to_string().contains("being moved"),
        "{error}"
    );

    cluster.nodes[from].run(&["CONFIG", "RESETSTAT"]);
    let finish = async {
        eventually("it is put off", async || {
            has_said(&cluster.nodes[from], "TRYAGAIN")
        })
        .await;
        migration.finish().await;
    };
    tokio::join!(reserve(&stock, "bo"), finish);
    assert_eq!(stock.remaining().await.unwrap(), 3);

    let work = async {
        sell(&stock, "cy").await;
        cluster.migrate(slot, from).await;
        eventually("the worker waits there", async || {
            cluster.nodes[from].calls("xread") > 0
        })
        .await;
        sell(&stock, "di").await;
    };
    assert_eq!(with_worker(&stock, work).await, 4);

    let serial = Serial::new(&cluster.cache(), "order", "{seq:1}").unwrap();
    assert_eq!(serial.next().await.unwrap(), "1");
    let slot = cluster.slot_of("{order}");
    cluster
        .migrate(slot, (cluster.owner_of(slot) + 1) % 3)
        .await;
    assert_eq!(serial.next().await.unwrap(), "2");
}
