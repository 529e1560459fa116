//! Tags that a body names while it runs.

use std::collections::HashMap;

use cache_runtime::{CacheTag, depends_on, key, propagate, redis_cache, redis_put};
use tests::{Cluster, Gate, Redis, Runs};

use super::new_tags::loads_in_three_calls;
use crate::support::{Broken, HOUR, key_count};

#[derive(CacheTag)]
#[cache(name = "author")]
struct Author(u32);

fn query(runs: &Runs) {
    depends_on(Author(1));
    runs.record();
    depends_on(key!("shop:2"));
}

#[redis_cache(prefix = "feed", key = "1")]
async fn feed(runs: &Runs) {
    query(runs);
}

#[tokio::test]
async fn a_value_goes_with_a_tag_that_any_function_in_its_body_named() {
    let (redis, cluster, runs) = (Redis::start(), Cluster::start().await, Runs::default());
    for (here, there) in [
        (redis.cache(), redis.cache()),
        (cluster.cache(), cluster.cache()),
    ] {
        let loads = || loads_in_three_calls(&here, &runs, || feed(&runs));
        assert_eq!(loads().await, 2);
        there.evict_tag(Author(2)).await.unwrap();
        assert_eq!(loads().await, 0);
        for tag in [Author(1).into(), key!("shop:2")] {
            there.evict_tag(tag).await.unwrap();
            assert_eq!(loads().await, 2);
        }
    }
}

#[tokio::test]
async fn it_reaches_the_load_from_a_task_a_batch_and_a_part() {
    #[redis_cache(prefix = "spawned", skip(runs))]
    async fn spawned(runs: &Runs) {
        let runs = runs.clone();
        tokio::spawn(propagate(async move { query(&runs) }))
            .await
            .unwrap();
    }
    #[redis_cache(prefix = "many", skip(runs), batch = id in ids)]
    async fn many(runs: &Runs, ids: Vec<u32>) -> HashMap<u32, u32> {
        query(runs);
        (10..30).for_each(|id| depends_on(Author(id)));
        ids.into_iter().map(|id| (id, id)).collect()
    }
    #[redis_cache(prefix = "page", skip(runs), cascade)]
    async fn page(runs: &Runs) {
        runs.record();
        feed(&Runs::default()).await;
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    let evict = async || cache.evict_tag(Author(1)).await.unwrap();
    for _ in 0..2 {
        evict().await;
        assert_eq!(
            loads_in_three_calls(&cache, &runs, || spawned(&runs)).await,
            2
        );
        evict().await;
        assert_eq!(
            loads_in_three_calls(&cache, &runs, || many(&runs, vec![1, 2])).await,
            2
        );
        evict().await;
        assert_eq!(loads_in_three_calls(&cache, &runs, || page(&runs)).await, 2);
    }
}

#[tokio::test]
async fn a_load_is_not_stored_if_the_tag_was_evicted_before_the_body_named_it() {
    #[redis_cache(prefix = "late", skip(runs, gate))]
    async fn late(runs: &Runs, gate: &Gate) {
        runs.record();
        gate.pass().await;
        depends_on(Author(1));
    }
    let (redis, runs, gate) = (Redis::start(), Runs::default(), Gate::default());
    let cache = redis.cache();
    loads_in_three_calls(&cache, &runs, || feed(&runs)).await;
    let meanwhile = async {
        gate.reached_by(1).await;
        cache.evict_tag(Author(1)).await.unwrap();
        loads_in_three_calls(&cache, &runs, || feed(&runs)).await;
        gate.open();
    };
    tokio::join!(cache.scope(late(&runs, &gate)), meanwhile);
    assert_eq!(
        loads_in_three_calls(&cache, &runs, || late(&runs, &gate)).await,
        1
    );
}

#[tokio::test]
async fn a_put_does_not_cut_a_value_loose_from_its_tags() {
    #[redis_cache(prefix = "feed", key = "1")]
    async fn names_them_itself(runs: &Runs) {
        runs.record();
        depends_on(Author(1));
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let (reader, writer) = (redis.cache(), redis.cache());
    let put = async || {
        writer
            .put("feed", key!(1), HOUR, async || Ok::<_, Broken>(()))
            .await
            .unwrap();
    };
    put().await;
    assert_eq!(
        loads_in_three_calls(&redis.cache(), &runs, || names_them_itself(&runs)).await,
        2
    );
    // This reader's attribute can't see the call, but its cache has seen such a value.
    assert_eq!(
        loads_in_three_calls(&reader, &runs, || feed(&runs)).await,
        0
    );
    put().await;
    assert_eq!(
        loads_in_three_calls(&reader, &runs, || feed(&runs)).await,
        2
    );
}

#[tokio::test]
async fn a_put_learns_from_the_value_that_it_replaces() {
    #[redis_cache(prefix = "both", key = "1", value_tags = |()| ["all"])]
    async fn both(runs: &Runs) {
        query(runs);
    }
    #[redis_put(prefix = "both", key = "1", value_tags = |()| ["all"])]
    async fn put() {}

    let (redis, runs) = (Redis::start(), Runs::default());
    loads_in_three_calls(&redis.cache(), &runs, || both(&runs)).await;
    redis.cache().scope(put()).await;
    assert_eq!(
        loads_in_three_calls(&redis.cache(), &runs, || both(&runs)).await,
        1
    );
}

#[tokio::test]
async fn outside_a_load_it_does_nothing() {
    let redis = Redis::start();
    redis.cache().scope(async { depends_on(Author(1)) }).await;
    depends_on(Author(1));
    assert_eq!(key_count(&redis), 0);
}
