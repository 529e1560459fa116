//! What is stored comes back the same, and what wouldn't is not stored.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use cache_runtime::{
    Cache, Cacheable, Options,
    codec::{Codec, CodecError, MessagePack},
    key, redis_cache,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tests::{Logs, Redis, Runs};

use crate::support::{
    Broken, ENTRY, Row, get,
    nested::{self, Chain},
};

/// Loads the value twice, and gives the second result if that was a hit.
async fn hit_of<T: Cacheable + Clone>(
    cache: &Cache,
    prefix: &str,
    value: T,
    options: fn() -> Options<'static, T>,
) -> Option<T> {
    cache.clear(prefix).await.unwrap();
    let load = async || Ok::<_, Broken>(value.clone());
    cache
        .get_or_load(prefix, key!(1), options(), load)
        .await
        .unwrap();
    cache
        .get_or_load(prefix, key!(1), options(), async || Err(Broken))
        .await
        .ok()
}

#[tokio::test]
async fn floats_come_back_bit_for_bit() {
    let redis = Redis::start();
    let mut random = fastrand::Rng::with_seed(7);
    let doubles = (0..5000).map(|_| f64::from_bits(random.u64(..))).chain([
        -0.0,
        f64::MIN_POSITIVE,
        0.1 + 0.2,
    ]);
    let doubles: Vec<_> = doubles.filter(|x| x.is_finite()).collect();
    let singles: Vec<_> = (0..5000)
        .map(|_| f32::from_bits(random.u32(..)))
        .filter(|x| x.is_finite())
        .collect();
    let hit = hit_of(
        &redis.cache(),
        "floats",
        (doubles.clone(), singles.clone()),
        Options::new,
    )
    .await
    .unwrap();
    assert!(
        hit.0
            .iter()
            .map(|x| x.to_bits())
            .eq(doubles.iter().map(|x| x.to_bits()))
    );
    assert!(
        hit.1
            .iter()
            .map(|x| x.to_bits())
            .eq(singles.iter().map(|x| x.to_bits()))
    );
}

#[tokio::test]
async fn hash_maps_sets_and_wide_integers_are_stored() {
    let redis = Redis::start();
    let map: HashMap<u32, HashSet<u32>> = (0..30).map(|n| (n, (0..n).collect())).collect();
    let value = (
        map,
        u128::MAX,
        serde_json::json!({"a": [null, -1, 1.5]}),
        Some(Some(1)),
        Ok::<u8, u8>(1),
    );
    assert_eq!(
        hit_of(&redis.cache(), "maps", value.clone(), Options::new).await,
        Some(value)
    );
}

#[tokio::test]
async fn what_the_codec_would_change_is_not_stored() {
    #[derive(PartialEq, Clone, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Ambiguous {
        Small(u8),
        Large(u64),
    }
    let (logs, redis) = (Logs::capture(), Redis::start());
    let (cache, prefix) = (&redis.cache(), "lossy");
    assert!(
        hit_of(
            cache,
            prefix,
            ("secret".to_owned(), Some(None::<u8>)),
            Options::new
        )
        .await
        .is_none()
    );
    assert!(
        hit_of(cache, prefix, vec![Some(f64::NAN)], Options::new)
            .await
            .is_none()
    );
    assert!(
        hit_of(cache, prefix, f64::INFINITY, Options::new)
            .await
            .is_none()
    );
    assert!(
        hit_of(cache, prefix, Some(()), Options::new)
            .await
            .is_none()
    );
    assert!(
        hit_of(cache, prefix, Some(serde_json::Value::Null), Options::new)
            .await
            .is_none()
    );
    assert!(
        hit_of(cache, prefix, Ambiguous::Large(1), Options::new)
            .await
            .is_none()
    );
    assert!(
        hit_of(cache, prefix, HashMap::from([((1, 2), 3)]), Options::new)
            .await
            .is_none()
    );
    assert!(
        hit_of(cache, prefix, Some(None::<u8>), || Options::new()
            .codec::<MessagePack>())
        .await
        .is_none()
    );
    assert!(redis.keys().is_empty());

    assert_eq!(cache.stats().prefix(prefix).errors.unstorable, 8);
    let warnings = logs.warnings_with("\"lossy\"");
    assert!(
        matches!(&warnings[..], [only] if !only.contains("secret")),
        "{warnings:?}"
    );

    let kept = hit_of(cache, prefix, f64::NAN, || {
        Options::new().codec::<MessagePack>()
    })
    .await;
    assert!(kept.unwrap().is_nan(), "a format that has NaN stores it");
}

#[tokio::test]
async fn an_err_that_generic_code_hides_is_not_stored() {
    #[redis_cache(key = id, cache = cache)]
    async fn passed<T: Cacheable + PartialEq>(cache: &Cache, runs: &Runs, id: u8, value: T) -> T {
        runs.record();
        value
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis.cache();
    for _ in 0..2 {
        assert_eq!(passed(&cache, &runs, 1, Err::<u8, u8>(1)).await, Err(1));
        assert_eq!(passed(&cache, &runs, 2, Ok::<u8, u8>(1)).await, Ok(1));
    }
    assert_eq!(runs.count(), 3);
}

#[tokio::test]
async fn an_err_is_not_stored_at_any_depth() {
    type Rows = Vec<Option<Result<u8, u8>>>;
    #[redis_cache(key = id, cache = cache)]
    async fn list(cache: &Cache, runs: &Runs, id: u8) -> Rows {
        runs.record();
        vec![Some(Ok(1)), Some(if id == 0 { Err(1) } else { Ok(1) })]
    }
    #[redis_cache(batch = id in ids, key = id, cache = cache)]
    async fn each(cache: &Cache, runs: &Runs, ids: &[u8]) -> HashMap<u8, Result<u8, u8>> {
        let row = |id| {
            runs.record();
            (id, if id == 0 { Err(1) } else { Ok(1) })
        };
        ids.iter().copied().map(row).collect()
    }
    let (redis, lists, rows) = (Redis::start(), Runs::default(), Runs::default());
    let cache = redis.cache();
    for _ in 0..2 {
        assert_eq!(list(&cache, &lists, 0).await[1], Some(Err(1)));
        assert_eq!(list(&cache, &lists, 1).await[1], Some(Ok(1)));
        let expected = HashMap::from([(0, Err(1)), (1, Ok(1))]);
        assert_eq!(each(&cache, &rows, &[0, 1]).await, expected);
    }
    assert_eq!((lists.count(), rows.count()), (3, 3));
}

#[tokio::test]
async fn anything_else_under_the_key_is_a_miss_and_gets_replaced() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(5));
    let intruders: [&[&str]; 6] = [
        &["SET", ENTRY, "5"],
        &["SET", ENTRY, ""],
        &["SET", ENTRY, "\x01L but cut short"],
        &[
            "SET",
            ENTRY,
            "\x02V a format from the future, long enough for any header",
        ],
        &["HSET", ENTRY, "a", "b"],
        &["LPUSH", ENTRY, "a"],
    ];
    for (done, intruder) in intruders.into_iter().enumerate() {
        redis.run(&["DEL", ENTRY]);
        redis.run(intruder);
        assert_eq!(
            (get(&cache, &row).await, get(&cache, &row).await),
            (Ok(5), Ok(5))
        );
        assert_eq!(row.reads(), done + 1, "{intruder:?}");
    }
    assert_eq!(cache.stats().prefix("row").errors.undecodable, 6);
}

#[tokio::test]
async fn a_shape_that_no_longer_decodes_is_replaced_and_not_logged() {
    let (logs, redis) = (Logs::capture(), Redis::start());
    let (cache, row, ttl) = (redis.cache(), Row::holding(5), Duration::from_mins(1));
    let old_shape = async || Ok::<_, Broken>("a payload to keep private".to_owned());
    cache
        .get_or_load("reshaped", key!(1), ttl, old_shape)
        .await
        .unwrap();
    for _ in 0..2 {
        assert_eq!(
            cache
                .get_or_load("reshaped", key!(1), ttl, || row.read())
                .await,
            Ok(5)
        );
    }
    assert_eq!((row.reads(), logs.warnings_with("reshaped").len()), (1, 1));
    assert!(logs.with("keep private").is_empty());
}

#[tokio::test]
async fn a_value_over_the_size_limit_is_returned_uncached() {
    let (logs, redis) = (Logs::capture(), Redis::start());
    let small = redis.builder().max_value_size(100).build().unwrap();
    assert!(
        hit_of(&small, "sized", "x".repeat(98), Options::new)
            .await
            .is_some()
    );
    assert!(
        hit_of(&small, "sized", "x".repeat(99), Options::new)
            .await
            .is_none()
    );
    assert!(logs.warnings_with("\"sized\"")[0].contains("101 bytes"));

    assert!(
        hit_of(&redis.cache(), "large", "x".repeat(4 << 20), Options::new)
            .await
            .is_some()
    );
    assert!(
        hit_of(&redis.cache(), "large", "x".repeat(16 << 20), Options::new)
            .await
            .is_none()
    );
}

#[tokio::test]
async fn a_value_nested_10000_deep_is_returned_uncached() {
    #[redis_cache(prefix = "deep", key = 1, cache = cache)]
    async fn chain(cache: &Cache) -> Chain {
        Chain::with_links(10_000)
    }
    #[redis_cache(prefix = "deep", key = 2, cache = cache, codec = MessagePack, local = "1m")]
    async fn packed(cache: &Cache) -> Chain {
        Chain::with_links(10_000)
    }
    #[redis_cache(prefix = "deep", key = levels, cache = cache)]
    async fn arrays(cache: &Cache, levels: usize) -> Value {
        std::mem::ManuallyDrop::into_inner(nested::arrays(levels))
    }
    let redis = Redis::start();
    let cache = redis.cache();
    let (first, second) = tokio::join!(chain(&cache), chain(&cache));
    assert_eq!((first.links(), second.links()), (10_000, 10_000));
    assert_eq!(packed(&cache).await.links(), 10_000);
    // The codec gets the deepest value that is within the limit.
    for levels in [1024, 10_000] {
        std::mem::forget(arrays(&cache, levels).await);
    }
    assert_eq!(cache.stats().prefix("deep").errors.unstorable, 5);
    assert!(redis.keys().is_empty());
}

#[tokio::test]
async fn a_value_as_deep_as_its_codec_reads_is_stored() {
    let redis = Redis::start();
    let cache = redis.cache();
    let codecs: [fn() -> _; 2] = [Options::new, || Options::new().codec::<MessagePack>()];
    for options in codecs {
        let hit = async |links| hit_of(&cache, "chain", Chain::with_links(links), options).await;
        assert_eq!(hit(126).await.unwrap().links(), 126);
        assert!(hit(127).await.is_none());
    }
}

#[tokio::test]
async fn a_value_that_reads_back_rearranged_is_not_stored() {
    /// Writes the first of a pair of values, and reads back the second.
    struct Rearranging;
    impl Codec for Rearranging {
        const NAME: &'static str = "rearranging";
        const IS_POSITIONAL: bool = false;

        fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, CodecError> {
            let value = serde_json::to_value(value)?;
            let pair = pairs().into_iter().find(|(written, _)| *written == value);
            Ok(serde_json::to_vec(&pair.map_or(value, |(_, read)| read))?)
        }

        fn decode<T: DeserializeOwned>(bytes: &[u8], _: usize) -> Result<T, CodecError> {
            Ok(serde_json::from_slice(bytes)?)
        }
    }
    fn pairs() -> [(Value, Value); 7] {
        [
            (json!({"a": 1, "b": 2}), json!({"a": 2, "b": 1})),
            (json!({"a": "b"}), json!({"b": "a"})),
            (json!({"a": {"b": 1}}), json!({"b": {"a": 1}})),
            (json!([[1, 2], [3]]), json!([[1], [2, 3]])),
            (json!([1, 4]), json!([2, 3])),
            (json!([]), json!({})),
            (json!(""), json!("\0")),
        ]
    }
    let redis = Redis::start();
    let cache = redis.cache();
    let options = || Options::new().codec::<Rearranging>();
    for (value, _) in pairs() {
        assert_eq!(hit_of(&cache, "moved", value, options).await, None);
    }
    assert!(hit_of(&cache, "moved", json!([1]), options).await.is_some());
}
