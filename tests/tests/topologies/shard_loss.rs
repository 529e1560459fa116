//! One primary is dead or frozen.

use std::time::Duration;

use cache_runtime::{ConnectionState, Eviction, key, serial::Serial, stock::Stock};
use tests::{Cluster, eventually, within};

use crate::shop::{Shop, id_on, reserve};

#[tokio::test]
async fn the_other_shards_go_on_caching_and_evicting() {
    let mut cluster = Cluster::with_config(false, &[("appendonly", "yes")]).await;
    let (cache, other, shop) = (cluster.cache(), cluster.cache(), Shop::default());
    let ids @ [live, _, lost] = [0, 1, 2].map(|node| id_on(&cluster, "price", node));
    shop.prices(&cache, &ids).await;
    assert_eq!(shop.new_reads(), 3);
    cluster.nodes[2].kill();

    for cache in [&cache, &cluster.cache()] {
        assert_eq!(shop.prices(cache, &ids).await.len(), 3);
        assert_eq!(shop.new_reads(), 1);
    }
    let error = cache.ping().await.unwrap_err().to_string();
    assert!(
        error.contains(&cluster.nodes[2].port().to_string()),
        "{error}"
    );
    assert!(matches!(
        cache.connection_state(),
        ConnectionState::Disconnected(_)
    ));

    shop.write(1);
    assert_eq!(
        cache.evict("price", key!(lost)).await.unwrap(),
        Eviction::Queued
    );
    assert_eq!(
        cache.evict("price", key!(live)).await.unwrap(),
        Eviction::Delivered
    );
    assert_eq!(
        (
            shop.price(&cache, live).await,
            shop.price(&cache, live).await
        ),
        (1, 1)
    );
    assert_eq!(shop.new_reads(), 1);

    // A dropped guard's eviction goes through the queue, behind the one that is stuck.
    cache.eviction_guard().evict("price", key!(live));
    eventually("it arrives", async || cluster.nodes[0].keys().is_empty()).await;

    for _ in 0..2 {
        shop.until_hit(&other, live).await;
        assert_eq!(cache.clear("price").await.unwrap(), Eviction::Queued);
        assert!(cluster.nodes[..2].iter().all(|node| node.keys().is_empty()));
    }

    cluster.nodes[2].restart();
    cluster.settled().await;
    let left = cache.shutdown(Duration::from_secs(20)).await.undelivered;
    assert!(left.is_empty() && cluster.keys().is_empty(), "{left:?}");
    shop.until_hit(&cache, lost).await;
}

#[tokio::test]
async fn a_frozen_shard_holds_back_no_queued_eviction_of_another() {
    let cluster = Cluster::with_config(false, &[("cluster-node-timeout", "60000")]).await;
    // Longer than `eventually` waits, so the frozen node owes its reply all along.
    let builder = cluster.builder().timeout(Duration::from_mins(1));
    let (cache, shop) = (builder.build().unwrap(), Shop::default());
    let ids @ [live, frozen] = [0, 2].map(|node| id_on(&cluster, "price", node));
    shop.prices(&cache, &ids).await;
    assert_eq!((cluster.keys().len(), shop.new_reads()), (2, 2));
    cluster.nodes[2].freeze();

    // A dropped guard's evictions go through the queue: first beside the frozen node's, and then behind it.
    for ids in [&[frozen, live][..], &[live]] {
        let mut guard = cache.eviction_guard();
        for id in ids {
            guard.evict("price", key!(id));
        }
        drop(guard);
        eventually("it arrives", async || cluster.nodes[0].keys().is_empty()).await;
        for _ in 0..2 {
            within(Duration::from_secs(20), shop.price(&cache, live)).await;
        }
        assert_eq!(shop.new_reads(), 1, "the live key is cached again");
    }

    cluster.nodes[2].thaw();
    let left = cache.shutdown(Duration::from_secs(20)).await.undelivered;
    assert!(
        left.is_empty() && cluster.nodes[2].keys().is_empty(),
        "{left:?}"
    );
}

#[tokio::test]
async fn a_replica_takes_over_and_gets_the_queued_evictions() {
    let mut cluster = Cluster::with_replicas().await;
    let (cache, shop) = (cluster.cache(), Shop::default());
    let id = id_on(&cluster, "price", 2);
    shop.until_hit(&cache, id).await;
    eventually("the replica has it", async || {
        !cluster.nodes[5].keys().is_empty()
    })
    .await;
    cluster.nodes[2].kill();
    shop.write(1);
    assert_eq!(
        cache.evict("price", key!(id)).await.unwrap(),
        Eviction::Queued
    );

    cluster.settled().await;
    shop.until_hit(&cache, id).await;
    assert_eq!(
        (shop.price(&cluster.cache(), id).await, shop.new_reads()),
        (1, 0)
    );
    cache.ping().await.unwrap();
    assert_eq!(cache.clear("price").await.unwrap(), Eviction::Delivered);
}

#[tokio::test]
async fn a_resend_waits_for_its_own_node_and_counts_once() {
    const TIMEOUT: Duration = Duration::from_secs(2);
    let cluster = Cluster::with_config(false, &[("cluster-node-timeout", "60000")]).await;
    let (cache, shop) = (
        cluster.builder().timeout(TIMEOUT).build().unwrap(),
        Shop::default(),
    );
    // One name, so one slot.
    let stock = Stock::new(&cache, "phone");
    let serial = Serial::new(&cache, "phone", "{seq:1}").unwrap();
    let frozen = cluster.owner_of_key("{phone}");
    let live = id_on(&cluster, "price", (frozen + 1) % 3);
    stock.load(5).await.unwrap();
    reserve(&stock, "ann").await;
    serial.next().await.unwrap();

    cluster.nodes[frozen].freeze();
    let outage = async {
        eventually("the node counts as away", async || {
            shop.until_hit(&cache, live).await;
            matches!(cache.connection_state(), ConnectionState::Disconnected(_))
        })
        .await;
        // Long enough for a resend that didn't wait to be refused.
        tokio::time::sleep(TIMEOUT / 10).await;
        cluster.nodes[frozen].thaw();
    };
    let (_, number, ()) = tokio::join!(reserve(&stock, "bo"), serial.next(), outage);
    assert_eq!(number.unwrap(), "2");
    assert_eq!(serial.next().await.unwrap(), "3");
    assert_eq!(stock.remaining().await.unwrap(), 3);
}
