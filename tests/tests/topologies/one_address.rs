//! One address over a primary and a replica, as a hosted service's endpoint is.

use std::time::Duration;

use cache_runtime::{Cache, Eviction, key};
use tests::{Proxy, Redis, eventually, within};

use crate::{shop::Shop, tour::connect};

async fn replicated_pair() -> [Redis; 2] {
    let pair = [(); 2].map(|()| Redis::with_config(&[("repl-diskless-sync-delay", "0")]));
    pair[1].run(&["REPLICAOF", "127.0.0.1", &pair[0].port().to_string()]);
    eventually("the replica is in touch", async || pair[1].is_replicating()).await;
    pair
}

#[tokio::test]
async fn readers_and_writers_follow_the_address_to_a_new_primary() {
    let ([old, new], shop) = (replicated_pair().await, Shop::default());
    let address = Proxy::to(&old).await;
    let [writer, reader] = &connect(|| Cache::builder(address.url())).await;
    shop.until_hit(reader, 1).await;
    shop.until_local(reader, 1).await;

    old.run(&["FAILOVER"]);
    eventually("the roles are swapped", async || {
        new.is_primary() && old.is_replicating()
    })
    .await;
    shop.write(2);
    for prefix in ["price", "near"] {
        assert_eq!(
            writer.evict(prefix, key!(1)).await.unwrap(),
            Eviction::Queued
        );
    }
    // The address lags behind, and meanwhile nobody believes the old primary.
    eventually("the reader has noticed", async || {
        reader.ping().await.is_err()
    })
    .await;
    assert_eq!(
        (shop.price(reader, 1).await, shop.near(reader, 1).await),
        (2, 2)
    );

    address.point_to(&new);
    let left = writer.shutdown(Duration::from_secs(2)).await.undelivered;
    assert_eq!(left, [""; 0]);
    within(Duration::from_secs(2), shop.until_hit(reader, 1)).await;
    assert_eq!(
        (shop.price(reader, 1).await, shop.near(reader, 1).await),
        (2, 2)
    );
    eventually("nobody reads from the old primary", async || {
        old.info("connected_clients").as_deref() == Some("2")
    })
    .await;
}

#[tokio::test]
async fn a_replica_that_is_given_on_purpose_serves_hits_without_strict() {
    let ([primary, replica], shop) = (replicated_pair().await, Shop::default());
    shop.until_hit(&primary.cache(), 1).await;
    eventually("the entry is copied", async || !replica.keys().is_empty()).await;
    let [cache, _] = &connect(|| replica.builder().strict(false)).await;
    // Longer than a demotion takes to be noticed.
    for _ in 0..10 {
        shop.price(cache, 1).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(shop.new_reads(), 0);
    assert_eq!(
        cache.evict("price", key!(1)).await.unwrap(),
        Eviction::Queued
    );
}
