//! Evicting many entries by one name.

use std::time::Duration;

use cache_runtime::{Cache, EntryState, key, redis_cache, redis_evict};
use futures_util::future::join_all;
use tests::{Redis, Runs};

use crate::row::{Row, get};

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
async fn a_lost_or_damaged_tag_key_errs_toward_a_miss() {
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    let damages: [&[&str]; 3] = [
        &["PING"],
        &["SET", "tag:catalogue", "junk"],
        &["SADD", "tag:catalogue", "a"],
    ];
    for damage in damages {
        product(&cache, &runs, 1, 1).await;
        let before = runs.count();
        redis.run(&["DEL", "tag:catalogue"]);
        redis.run(damage);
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
        assert_eq!(runs.count(), before + 1, "{damage:?}");
    }
}
