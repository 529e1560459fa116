//! Evicting many entries by one name.

use std::time::Duration;

use cache_runtime::{Cache, EntryState, Options, key, redis_cache, redis_evict};
use futures_util::future::join_all;
use tests::{Cluster, Redis, Runs, eventually};

use crate::support::{Row, TAG_TOKEN, get};

#[redis_cache(prefix = "product", key = "{shop}:{id}", tags = ["shop:{shop}", "catalogue"], ttl = "3d", cache = cache)]
async fn product(cache: &Cache, runs: &Runs, shop: u8, id: u16) -> u16 {
    runs.record();
    id
}

#[tokio::test]
async fn a_tag_evicts_its_entries_and_no_others_with_one_command() {
    #[redis_evict(tags = ["shop:{shop}"], cache = cache)]
    async fn close(cache: &Cache, shop: u8) {}

    let redis = Redis::start();
    let cache = redis.cache();
    let loads = async || {
        let runs = Runs::default();
        join_all((0..300).map(|id| product(&cache, &runs, u8::from(id < 100), id))).await;
        runs.count()
    };
    assert_eq!((loads().await, loads().await), (300, 0));
    close(&cache, 1).await;
    assert_eq!((redis.calls("unlink"), redis.calls("scan")), (1, 0));
    assert_eq!((loads().await, loads().await), (100, 0));
    let mut guard = cache.eviction_guard();
    guard.evict_tag(key!("catalogue"));
    guard.finish().await.unwrap();
    assert_eq!(loads().await, 300);
}

#[tokio::test]
async fn concurrent_misses_under_a_new_tag_load_once() {
    let (redis, runs) = (Redis::start(), Runs::default());
    let caches = [(); 4].map(|()| redis.cache());
    join_all(
        caches
            .iter()
            .cycle()
            .take(200)
            .map(|cache| product(cache, &runs, 1, 1)),
    )
    .await;
    assert_eq!(runs.count(), 1);
}

#[tokio::test]
async fn a_tagged_hit_is_one_read_and_tags_outlive_their_entries() {
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    product(&cache, &runs, 1, 1).await;
    redis.run(&["CONFIG", "RESETSTAT"]);
    product(&cache, &runs, 1, 1).await;
    assert_eq!(
        (runs.count(), redis.calls("mget"), redis.calls("evalsha")),
        (1, 1, 0)
    );

    assert_eq!(
        redis.keys(),
        ["cache:product:1:1", "tag:catalogue", "tag:shop:1"]
    );
    let days = redis
        .keys()
        .into_iter()
        .map(|key| redis.query::<u64>(&["TTL", &key]).div_ceil(86_400));
    assert_eq!(days.collect::<Vec<_>>(), [3, 7, 7]);
    product(&cache, &runs, 1, 2).await;
    assert_eq!(
        redis.calls("pexpire"),
        0,
        "a tag that lives long enough is left alone"
    );
}

#[tokio::test]
async fn an_entry_with_other_tags_than_the_readers_is_a_miss() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    let read = async |tags: &[&str]| {
        let key = key!(1).tagged(tags.iter().map(|tag| key!(tag)));
        cache
            .get_or_load("row", key, Duration::from_mins(1), || row.read())
            .await
            .unwrap();
        row.reads()
    };
    get(&cache, &row).await.unwrap();
    assert_eq!(read(&["a"]).await, 2);
    assert_eq!(read(&["a", "b"]).await, 3);
    assert_eq!(
        read(&["b", "a", "b"]).await,
        3,
        "order and repeats don't count"
    );
    assert_eq!(read(&[]).await, 4);
}

#[tokio::test]
async fn a_lost_or_replaced_tag_key_errs_toward_a_miss() {
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    let changes: [&[&str]; 2] = [&["PING"], &["SET", "tag:catalogue", TAG_TOKEN]];
    for change in changes {
        product(&cache, &runs, 1, 1).await;
        let before = runs.count();
        redis.run(&["DEL", "tag:catalogue"]);
        redis.run(change);
        let tagged = key!("1:1").tagged([key!("shop:1"), key!("catalogue")]);
        assert_eq!(
            cache
                .inspect("product", tagged)
                .await
                .unwrap()
                .unwrap()
                .state,
            EntryState::Invalidated
        );
        for _ in 0..2 {
            product(&cache, &runs, 1, 1).await;
        }
        assert_eq!(runs.count(), before + 1, "{change:?}");
    }
}

#[tokio::test]
async fn a_tag_made_between_the_reads_of_two_shards_causes_no_second_load() {
    let (cluster, row) = (Cluster::start().await, Row::holding(1));
    let cache = cluster.cache();
    let entry_shard = cluster.owner_of_key("cache:row:1");
    let shard_of = |tag| cluster.owner_of_key(&format!("tag:{tag}"));
    let tag = (0..100).find(|tag| shard_of(*tag) != entry_shard).unwrap();
    let (entry_node, tag_node) = (&cluster.nodes[entry_shard], &cluster.nodes[shard_of(tag)]);
    let read = || {
        cache.get_or_load("row", key!(1).tagged([key!(tag)]), Options::new(), || {
            row.read()
        })
    };
    read().await.unwrap();

    // The reader sees the tag's shard as it was before that load, and the entry's as it is after.
    let tag_key = format!("tag:{tag}");
    let token: Vec<u8> = tag_node.query(&["GETDEL", &tag_key]);
    let reads_before = tag_node.calls("mget");
    entry_node.freeze();
    let catch_up = async {
        eventually("the tag is read", async || {
            tag_node.calls("mget") > reads_before
        })
        .await;
        let restore = redis::Cmd::set(&tag_key, token);
        restore.exec(&mut tag_node.client()).unwrap();
        entry_node.thaw();
    };
    assert_eq!(tokio::join!(read(), catch_up).0, Ok(1));
    assert_eq!(row.reads(), 1);
}
