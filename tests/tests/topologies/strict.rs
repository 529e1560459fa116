//! `strict`, which is the default: neither a restart nor a failover brings back an evicted value.

use cache_runtime::{Cache, CacheBuilder, EntryState, ErrorKind, key};
use tests::{Cluster, Redis, Sentinels, eventually};

use crate::{assert_refused, shop::Shop, tour};

async fn connected(builder: CacheBuilder) -> Cache {
    let cache = builder.build().unwrap();
    eventually("it connects", async || cache.ping().await.is_ok()).await;
    cache
}

async fn read_both(shop: &Shop, cache: &Cache) -> (u32, u32, usize) {
    let (price, label) = (shop.price(cache, 1).await, shop.label(cache, "tea").await);
    (price, label, shop.new_reads())
}

async fn update(shop: &Shop, cache: &Cache) {
    shop.write(2);
    cache.evict("price", key!(1)).await.unwrap();
    cache.evict_tag(key!("labels")).await.unwrap();
}

/// A cache that isn't strict shows that the evictions were lost.
async fn assert_only_strict_caches_miss(
    shop: &Shop,
    old: &Cache,
    builder: impl Fn() -> CacheBuilder,
) {
    assert_eq!(
        read_both(shop, &connected(builder().strict(false)).await).await,
        (0, 0, 0)
    );
    let new = connected(builder()).await;
    assert_eq!(read_both(shop, &new).await, (2, 2, 2));
    eventually("the first cache hits too", async || {
        let (price, label, reads) = read_both(shop, old).await;
        assert_eq!((price, label), (2, 2));
        reads == 0
    })
    .await;
}

#[tokio::test]
async fn every_feature_works_without_it() {
    let redis = Redis::start();
    tour::tour(|| redis.builder().strict(false)).await;
}

#[tokio::test]
async fn a_restart_from_a_snapshot_brings_back_nothing() {
    let (mut redis, shop) = (Redis::start(), Shop::default());
    let cache = connected(redis.builder()).await;
    assert_eq!(read_both(&shop, &cache).await, (0, 0, 2));
    redis.run(&["SAVE"]);
    update(&shop, &cache).await;
    redis.kill();
    redis.restart();
    cache.ping().await.unwrap();
    let entry = cache.inspect("price", key!(1)).await.unwrap().unwrap();
    assert_eq!(entry.state, EntryState::Invalidated);
    assert_only_strict_caches_miss(&shop, &cache, || redis.builder()).await;
    assert_eq!(cache.stats().prefix("price").errors.undecodable, 0);
}

async fn replica_of(primary: &Redis) -> Redis {
    primary.run(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
    let replica = Redis::start();
    replica.run(&["REPLICAOF", "127.0.0.1", &primary.port().to_string()]);
    eventually("it has the data", async || replica.is_replicating()).await;
    replica
}

#[tokio::test]
async fn the_cache_stays_warm_when_a_replica_attaches() {
    let (redis, shop) = (Redis::start(), Shop::default());
    let cache = connected(redis.builder()).await;
    assert_eq!(read_both(&shop, &cache).await, (0, 0, 2));
    let id = redis.info("master_replid");
    let _replica = replica_of(&redis).await;
    assert_ne!(redis.info("master_replid"), id);
    let new = connected(redis.builder()).await;
    assert_eq!(read_both(&shop, &new).await, (0, 0, 0));
    assert_eq!(read_both(&shop, &cache).await, (0, 0, 0));
}

#[tokio::test]
async fn a_replica_that_restarts_from_its_old_file_is_not_trusted() {
    let (mut primary, shop) = (Redis::start(), Shop::default());
    let port = primary.port().to_string();
    primary.run(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("replicaof 127.0.0.1 {port}")).unwrap();
    let mut replica = Redis::with_config(&[("include", file.path().to_str().unwrap())]);
    eventually("it has the data", async || replica.is_replicating()).await;
    let cache = connected(primary.builder()).await;
    assert_eq!(read_both(&shop, &cache).await, (0, 0, 2));
    cut_off(&replica, &primary);
    replica.run(&["SAVE"]);
    update(&shop, &cache).await;
    primary.kill();
    replica.kill();
    replica.restart();

    let trusting = connected(replica.builder().strict(false)).await;
    assert_eq!(shop.price(&trusting, 1).await, 0);
    let new = connected(replica.builder()).await;
    assert_eq!(read_both(&shop, &new).await, (2, 2, 2));
}

/// Waits for the replica to have all writes so far, and keeps later ones from it.
fn cut_off(replica: &Redis, primary: &Redis) {
    let mut client = primary.client();
    redis::cmd("FUNCTION")
        .arg("FLUSH")
        .exec(&mut client)
        .unwrap();
    let replicas: u8 = redis::cmd("WAIT")
        .arg(&[1, 10_000])
        .query(&mut client)
        .unwrap();
    assert_eq!(replicas, 1);
    replica.run(&[
        "CONFIG",
        "SET",
        "masterauth",
        "wrong",
        "masteruser",
        "nobody",
    ]);
    primary.run(&["CLIENT", "KILL", "TYPE", "replica"]);
}

#[tokio::test]
async fn a_sentinel_failover_brings_back_nothing() {
    let (mut group, shop) = (Sentinels::start().await, Shop::default());
    let cache = connected(group.builder()).await;
    assert_eq!(read_both(&shop, &cache).await, (0, 0, 2));
    cut_off(&group.servers[1], &group.servers[0]);
    update(&shop, &cache).await;
    group.servers[0].kill();
    group.settled().await;
    assert_only_strict_caches_miss(&shop, &cache, || group.builder()).await;
}

#[tokio::test]
async fn a_cluster_failover_brings_back_no_tag_for_an_entry_on_another_shard() {
    let (mut cluster, shop) = (Cluster::with_replicas().await, Shop::default());
    let shard = cluster.owner_of_key("tag:labels");
    let is_elsewhere = |name: &&str| cluster.owner_of_key(&format!("cache:label:{name}")) != shard;
    let name = ["tea", "milk", "rice", "salt"]
        .into_iter()
        .find(is_elsewhere)
        .unwrap();
    let cache = connected(cluster.builder()).await;
    shop.label(&cache, name).await;
    cut_off(&cluster.nodes[shard + 3], &cluster.nodes[shard]);
    shop.write(2);
    cache.evict_tag(key!("labels")).await.unwrap();
    cluster.nodes[shard].kill();
    cluster.settled().await;

    assert_eq!(
        shop.label(&connected(cluster.builder().strict(false)).await, name)
            .await,
        0
    );
    let new = connected(cluster.builder()).await;
    shop.new_reads();
    for _ in 0..2 {
        assert_eq!(shop.label(&new, name).await, 2);
    }
    assert_eq!(shop.new_reads(), 1);
}

#[tokio::test]
async fn a_server_that_will_not_say_is_an_error_and_serves_nothing() {
    let (redis, shop) = (Redis::without_commands(&["INFO"]), Shop::default());
    let builder = redis.builder().strict(true);
    assert_refused(builder.clone(), ErrorKind::Unsupported, "`strict` needs").await;
    shop.until_hit(&redis.cache(), 1).await;
    shop.price(&builder.build().unwrap(), 1).await;
    assert_eq!(shop.new_reads(), 1);
}
