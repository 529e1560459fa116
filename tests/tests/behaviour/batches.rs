//! Many ids, each an entry of its own.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use async_trait::async_trait;
use cache_runtime::{Cache, key, redis_cache};
use futures_util::future::join_all;
use tests::{Gate, PATIENT, Proxy, Redis, Runs, eventually, until_local, within};

use crate::support::{Broken, cache_through};

/// Has a row for every id but the multiples of ten.
#[derive(Default)]
struct Table {
    queries: Mutex<Vec<Vec<u32>>>,
    is_broken: AtomicBool,
    delay: Duration,
}

impl Table {
    async fn select<M: FromIterator<(u32, u32)>>(&self, ids: &[u32]) -> Result<M, Broken> {
        self.queries.lock().unwrap().push(ids.to_vec());
        tokio::time::sleep(self.delay).await;
        if self.is_broken.load(SeqCst) {
            Err(Broken)
        } else {
            Ok(rows(ids))
        }
    }

    fn take_queries(&self) -> Vec<Vec<u32>> {
        std::mem::take(&mut self.queries.lock().unwrap())
    }
}

fn rows<M: FromIterator<(u32, u32)>>(ids: &[u32]) -> M {
    ids.iter()
        .filter(|id| *id % 10 != 0)
        .map(|id| (*id, id * 2))
        .collect()
}

#[redis_cache(prefix = "item", batch = id in ids, key = "{id}", tags = ["odd:{id}"], cache = cache)]
async fn tagged_items(
    cache: &Cache,
    table: &Table,
    ids: &[u32],
) -> Result<HashMap<u32, u32>, Broken> {
    table.select(ids).await
}

#[redis_cache(prefix = "item", batch = id in ids, key = "{id}", none_ttl = 20, cache = cache)]
async fn items(cache: &Cache, table: &Table, ids: &[u32]) -> Result<HashMap<u32, u32>, Broken> {
    table.select(ids).await
}

#[tokio::test]
async fn the_body_sees_only_the_distinct_missing_ids() {
    let (redis, table) = (Redis::start(), Table::default());
    let cache = redis.cache();
    for ids in [&[3, 1, 3, 10][..], &[10, 9, 1, 2, 9], &[2, 10, 3], &[]] {
        assert_eq!(items(&cache, &table, ids).await, Ok(rows(ids)));
    }
    assert_eq!(table.take_queries(), [vec![3, 1, 10], vec![9, 2]]);
    assert!(
        (1..=20).contains(&redis.query::<i64>(&["TTL", "cache:item:10"])),
        "absence is remembered"
    );

    assert_eq!(
        items(&Cache::disabled(), &table, &[1, 1, 2]).await,
        Ok(rows(&[1, 2]))
    );
    assert_eq!(table.take_queries(), [[1, 2]]);
}

#[tokio::test]
async fn entries_are_shared_with_a_function_of_one_id() {
    #[redis_cache(prefix = "item", key = "{id}", cache = cache)]
    async fn item(cache: &Cache, table: &Table, id: u32) -> Result<Option<u32>, Broken> {
        Ok(table.select::<HashMap<_, _>>(&[id]).await?.remove(&id))
    }
    let (redis, table) = (Redis::start(), Table::default());
    let cache = redis.cache();
    item(&cache, &table, 1).await.unwrap();
    items(&cache, &table, &[1, 2, 10]).await.unwrap();
    assert_eq!(
        (
            item(&cache, &table, 2).await,
            item(&cache, &table, 10).await
        ),
        (Ok(Some(4)), Ok(None))
    );
    assert_eq!(table.take_queries(), [vec![1], vec![2, 10]]);
}

#[tokio::test]
async fn vectors_tree_maps_borrowed_ids_and_trait_methods() {
    #[redis_cache(prefix = "length", batch = word in words)]
    async fn lengths(scale: usize, mut words: Vec<&str>) -> BTreeMap<String, usize> {
        words.reverse();
        words
            .into_iter()
            .map(|word| (word.to_owned(), word.len() * scale))
            .collect()
    }
    #[async_trait]
    trait Source {
        async fn many(&self, ids: &[u32])
        -> Result<BTreeMap<u32, u32>, Box<dyn std::error::Error>>;
    }
    #[async_trait]
    impl Source for Table {
        #[redis_cache(prefix = "many", batch = id in ids, key = id, local = "1m")]
        async fn many(
            &self,
            ids: &[u32],
        ) -> Result<BTreeMap<u32, u32>, Box<dyn std::error::Error>> {
            Ok(self.select(ids).await.map_err(|_| "broken")?)
        }
    }
    let (redis, table) = (Redis::start(), Table::default());
    let cache = redis.cache();
    for _ in 0..3 {
        assert_eq!(
            cache.scope(lengths(2, vec!["a", "bb"])).await,
            [("a".into(), 2), ("bb".into(), 4)].into()
        );
        assert_eq!(cache.scope(table.many(&[1, 10])).await.unwrap(), rows(&[1]));
    }
    assert_eq!(redis.keys()[..2], ["cache:length:2:a", "cache:length:2:bb"]);
    let copied = until_local(&cache, "many", || cache.scope(table.many(&[1, 10]))).await;
    assert_eq!(copied.unwrap(), rows(&[1]));
    let loads = ["length", "many"].map(|prefix| cache.stats().prefix(prefix).loads);
    assert_eq!(loads, [1, 1]);
}

#[tokio::test]
async fn each_id_has_its_own_tags() {
    let (redis, table) = (Redis::start(), Table::default());
    let cache = redis.cache();
    tagged_items(&cache, &table, &[1, 3, 5]).await.unwrap();
    cache.evict_tag(key!("odd:3")).await.unwrap();
    assert_eq!(
        tagged_items(&cache, &table, &[1, 3, 5]).await,
        Ok(rows(&[1, 3, 5]))
    );
    assert_eq!(table.take_queries(), [vec![1, 3, 5], vec![3]]);
}

#[tokio::test]
async fn round_trips_do_not_grow_with_the_ids() {
    let (redis, table) = (Redis::start(), Table::default());
    let proxy = Proxy::to(&redis).await;
    let cache = cache_through(&proxy);
    items(&cache, &table, &[0]).await.unwrap();
    let ids: Vec<_> = (100..200).collect();
    items(&cache, &table, &ids).await.unwrap();
    let after_miss = proxy.requests_with("cache:item:1").len();
    let reads = proxy.requests_with("MGET").len();
    items(&cache, &table, &ids).await.unwrap();
    // A read, the leases and the values, and perhaps a renewal or a write that arrives in two pieces.
    assert!((3..=6).contains(&after_miss), "{after_miss}");
    assert_eq!(proxy.requests_with("MGET").len(), reads + 1);
    assert_eq!(table.take_queries(), [vec![0], ids]);
}

#[tokio::test]
async fn a_very_large_batch_is_chunked() {
    let (redis, table) = (Redis::start(), Table::default());
    let (cache, ids): (_, Vec<_>) = (redis.cache(), (0..1500).collect());
    for _ in 0..2 {
        assert_eq!(items(&cache, &table, &ids).await, Ok(rows(&ids)));
    }
    assert_eq!((table.take_queries(), redis.calls("mget")), (vec![ids], 4));
}

#[tokio::test]
async fn a_huge_batch_takes_leases_that_outlast_its_round_trips() {
    let (redis, ids): (_, Vec<_>) = (Redis::start(), (0..10_001).collect());
    let cache = redis.cache();
    let hang =
        async |_: Vec<u32>| std::future::pending::<Result<HashMap<u32, u32>, Broken>>().await;
    let is_long = async || redis.query::<i64>(&["PTTL", "cache:item:0"]) > 2000;
    tokio::select! {
        _ = cache.get_or_load_many("item", &ids, |id| key!(id), PATIENT, hang) => panic!("it hangs"),
        () = eventually("a lease lasts over 2 s", is_long) => {}
    }
}

#[tokio::test]
async fn a_cancelled_batch_releases_every_lease() {
    let (redis, gate) = (Redis::start(), Gate::default());
    let (cache, ids): (_, Vec<_>) = (redis.cache(), (0..300).collect());
    let hang = async |ids: Vec<u32>| {
        gate.pass().await;
        Ok::<HashMap<_, _>, Broken>(rows(&ids))
    };
    tokio::select! {
        _ = cache.get_or_load_many("item", &ids, |id| key!(id), PATIENT, hang) => panic!("it hangs"),
        () = gate.reached_by(1) => {}
    }
    eventually("the leases are gone", async || redis.keys().is_empty()).await;
    assert_eq!(redis.calls("unlink"), 300, "some were left to lapse");
}

#[tokio::test]
async fn overlapping_batches_in_different_processes_never_deadlock_and_load_each_id_once() {
    let redis = Redis::start();
    let caches = [(); 12].map(|()| {
        redis
            .builder()
            .max_wait(Duration::from_mins(1))
            .build()
            .unwrap()
    });
    let table = Table {
        delay: Duration::from_millis(10),
        ..Table::default()
    };
    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..20 {
        let lists = [(); 24].map(|()| {
            (0..8)
                .map(|_| round * 100 + random.u32(0..16))
                .collect::<Vec<_>>()
        });
        let calls = lists
            .iter()
            .zip(caches.iter().cycle())
            .map(|(ids, cache)| items(cache, &table, ids));
        let results = within(PATIENT * 2, join_all(calls)).await;
        assert!(
            results
                .into_iter()
                .zip(&lists)
                .all(|(result, ids)| result == Ok(rows(ids)))
        );

        let mut loaded = table.take_queries().concat();
        loaded.sort_unstable();
        assert!(
            loaded.is_sorted_by(|a, b| a < b),
            "round {round}: {loaded:?}"
        );
    }
}

#[tokio::test]
async fn a_batch_lets_go_of_later_keys_before_it_waits() {
    let (redis, table, gate) = (Redis::start(), Table::default(), Gate::default());
    let proxy = Proxy::to(&redis).await;
    let cache = Cache::builder(proxy.url())
        .timeout(PATIENT)
        .max_wait(Duration::from_mins(1));
    let (cache, other) = (cache.build().unwrap(), redis.cache());
    items(&cache, &table, &[9]).await.unwrap();

    // The batch bids for 1, 2 and 3, and finds that another process has just taken 2.
    let bids = proxy.hold_request("NX");
    let rival = async {
        bids.reached_by(1).await;
        let held = async || {
            gate.pass().await;
            Ok::<_, Broken>(Some(4))
        };
        other.get_or_load("item", key!(2), PATIENT, held).await
    };
    let referee = async {
        gate.reached_by(1).await;
        bids.open();
        let held = ["cache:item:1", "cache:item:2", "cache:item:9"];
        eventually("only 1 and 2 are leased", async || redis.keys() == held).await;
        gate.open();
    };
    let (batch, _, ()) = tokio::join!(items(&cache, &table, &[3, 2, 1]), rival, referee);
    assert_eq!(
        (batch, table.take_queries()),
        (Ok(rows(&[1, 2, 3])), vec![vec![9], vec![3, 1]])
    );
}

#[tokio::test]
async fn a_hung_batch_costs_another_one_wait_and_not_one_for_each_id() {
    let (redis, table, gate) = (Redis::start(), Table::default(), Gate::default());
    let waiter = redis.builder().max_wait(Duration::from_millis(500));
    let (holder, waiter) = (redis.cache(), waiter.build().unwrap());
    let ids: Vec<u32> = (1..=200).collect();
    let hang = async |ids: Vec<u32>| {
        gate.pass().await;
        table.select::<HashMap<_, _>>(&ids).await
    };
    let latecomer = async {
        gate.reached_by(1).await;
        within(PATIENT, items(&waiter, &table, &ids)).await
    };
    tokio::select! {
        _ = holder.get_or_load_many("item", &ids, |id| key!(id), PATIENT, hang) => panic!("it hangs"),
        taken_over = latecomer => assert_eq!(taken_over, Ok(rows(&ids))),
    }
    assert_eq!(items(&holder, &table, &ids).await, Ok(rows(&ids)));
    assert_eq!(table.take_queries(), [ids]);
}

#[tokio::test]
async fn leases_that_batches_let_go_are_not_taken_for_failed_loads() {
    let (redis, table, gate) = (Redis::start(), Table::default(), Gate::default());
    let (holder, waiter) = (redis.cache(), redis.cache());
    let held = async |ids: Vec<u32>| {
        gate.pass().await;
        table.select::<HashMap<_, _>>(&ids).await
    };
    let batch = holder.get_or_load_many("item", &[1, 2], |id| key!(id), PATIENT, held);
    let latecomer = async {
        gate.reached_by(1).await;
        items(&waiter, &table, &[2]).await
    };
    // Key 2 seems to pass through the hands of other batches, and then returns to the one that loads it.
    let referee = async {
        gate.reached_by(1).await;
        let mut lease: Vec<u8> = redis.query(&["GET", "cache:item:2"]);
        let (random_byte, busy_until) = (3, 18);
        lease[busy_until] = 0x7f;
        for change in [1, 2, 4, 7] {
            lease[random_byte] ^= change;
            let set = redis::Cmd::set("cache:item:2", &lease);
            set.exec(&mut redis.client()).unwrap();
            let reads = redis.calls("mget");
            eventually("the waiter has moved on", async || {
                redis.calls("mget") > reads + 2 || waiter.stats().prefix("item").misses > 0
            })
            .await;
        }
        gate.open();
    };
    let (_, late, ()) = tokio::join!(batch, latecomer, referee);
    assert_eq!(
        (late, table.take_queries()),
        (Ok(rows(&[2])), vec![vec![1, 2]])
    );
}

#[tokio::test]
async fn a_failed_batch_stores_nothing() {
    let (redis, table) = (Redis::start(), Table::default());
    let cache = redis.cache();
    items(&cache, &table, &[1]).await.unwrap();
    table.is_broken.store(true, SeqCst);
    assert_eq!(items(&cache, &table, &[1, 2, 3]).await, Err(Broken));
    assert_eq!(redis.keys(), ["cache:item:1"]);
}

#[tokio::test]
async fn stale_values_cover_a_failed_batch_only_if_they_cover_all_of_it() {
    #[redis_cache(prefix = "old", batch = id in ids, key = id, ttl = "1ms", stale = "1m", cache = cache)]
    async fn old(cache: &Cache, table: &Table, ids: Vec<u32>) -> Result<HashMap<u32, u32>, Broken> {
        table.select(&ids).await
    }
    let (redis, table) = (Redis::start(), Table::default());
    let cache = redis.cache();
    old(&cache, &table, vec![1, 2, 10]).await.unwrap();
    table.is_broken.store(true, SeqCst);
    eventually("a reload is covered", async || {
        assert_eq!(old(&cache, &table, vec![1, 10]).await, Ok(rows(&[1])));
        cache.stats().prefix("old").errors.reload > 0
    })
    .await;
    assert_eq!(old(&cache, &table, vec![2, 3]).await, Err(Broken));
}

#[tokio::test]
async fn two_ids_with_one_key_do_not_wait_for_each_other() {
    #[redis_cache(prefix = "folded", batch = name in names, key = name.to_lowercase(), cache = cache)]
    async fn folded(cache: &Cache, names: &[String]) -> HashMap<String, usize> {
        names
            .iter()
            .map(|name| (name.clone(), name.len()))
            .collect()
    }
    let redis = Redis::start();
    let cache = redis
        .builder()
        .max_wait(Duration::from_mins(1))
        .build()
        .unwrap();
    for _ in 0..2 {
        assert_eq!(
            within(PATIENT, folded(&cache, &["Ab".into(), "aB".into()]))
                .await
                .len(),
            2
        );
    }
    assert_eq!(cache.stats().prefix("folded").loads, 1);
}

#[tokio::test]
async fn an_answer_under_another_id_stores_no_absence() {
    #[redis_cache(batch = name in names, key = name)]
    async fn prices(runs: &Runs, names: &[&str]) -> HashMap<String, u32> {
        runs.record();
        names.iter().map(|name| (name.to_lowercase(), 5)).collect()
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    let expected = HashMap::from([("tea".to_owned(), 5), ("milk".to_owned(), 5)]);
    for _ in 0..2 {
        assert_eq!(cache.scope(prices(&runs, &["Tea", "milk"])).await, expected);
    }
    cache.scope(prices(&runs, &["milk"])).await;
    assert_eq!((runs.count(), redis.keys().len()), (2, 1));
}
