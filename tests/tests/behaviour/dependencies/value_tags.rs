//! Tags that are known only from the loaded value.

use cache_runtime::{Cache, CacheTag, key, redis_cache, redis_put};
use tests::{Cluster, Gate, Redis, Runs};

use super::new_tags;

#[derive(CacheTag)]
#[cache(name = "tenant")]
struct Tenant(u32);

#[redis_cache(prefix = "owner", key = "1", cache = cache, value_tags = |tenant| [Tenant(*tenant), "owner:{tenant}"])]
async fn owner(cache: &Cache, runs: &Runs, gate: &Gate) -> u32 {
    runs.record();
    gate.pass().await;
    3
}

#[redis_put(prefix = "owner", key = "1", cache = cache, value_tags = |tenant| Some(Tenant(*tenant)))]
async fn set_owner(cache: &Cache) -> u32 {
    3
}

async fn loads_in_three_calls(cache: &Cache) -> usize {
    let (runs, gate) = (Runs::default(), Gate::opened());
    new_tags::loads_in_three_calls(cache, &runs, || owner(cache, &runs, &gate)).await
}

#[tokio::test]
async fn the_second_load_under_a_new_tag_is_stored_and_goes_with_the_tag() {
    let (redis, cluster, timeless) = (
        Redis::start(),
        Cluster::start().await,
        Redis::without_commands(&["TIME"]),
    );
    let strict = redis
        .builder()
        .namespace("strict")
        .strict(true)
        .build()
        .unwrap();
    for cache in [redis.cache(), cluster.cache(), timeless.cache(), strict] {
        assert_eq!(loads_in_three_calls(&cache).await, 2);
        cache.evict_tag(Tenant(4)).await.unwrap();
        assert_eq!(loads_in_three_calls(&cache).await, 0);
        cache.evict_tag(key!("owner:3")).await.unwrap();
        assert_eq!(loads_in_three_calls(&cache).await, 2);
        set_owner(&cache).await;
        assert_eq!(loads_in_three_calls(&cache).await, 0);
        cache.evict_tag(Tenant(3)).await.unwrap();
        assert_eq!(loads_in_three_calls(&cache).await, 2);
    }
}

#[tokio::test]
async fn a_load_is_not_stored_if_its_tag_was_evicted_and_made_again_meanwhile() {
    #[redis_cache(prefix = "other", cache = cache, key = "1", tags = [Tenant(3)])]
    async fn other(cache: &Cache) {}

    let (redis, runs, gate) = (Redis::start(), Runs::default(), Gate::default());
    let cache = redis.cache();
    loads_in_three_calls(&cache).await;
    redis.run(&["DEL", "cache:owner:1"]);
    let meanwhile = async {
        gate.reached_by(1).await;
        cache.evict_tag(Tenant(3)).await.unwrap();
        other(&cache).await;
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        gate.open();
    };
    tokio::join!(owner(&cache, &runs, &gate), meanwhile);
    assert_eq!(loads_in_three_calls(&cache).await, 1);
}
