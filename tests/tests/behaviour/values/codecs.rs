//! Compact values, a cache's default codec, and transforms.

use std::fmt::Debug;

use cache_runtime::{
    Cache, Cacheable, Options, admin,
    codec::{Codec, CodecError, Json, Lz4, MessagePack, Postcard, Transform},
    key, redis_cache, redis_put,
};
use serde::{Deserialize, Serialize};
use tests::{Redis, Runs};

use crate::support::{Broken, Row, get};

/// Whether the entry `v:1` was a hit. Either way it must give `value`.
async fn hits<C: Codec, T: Cacheable + Clone + PartialEq + Debug>(cache: &Cache, value: T) -> bool {
    let runs = Runs::default();
    let load = async || {
        runs.record();
        Ok::<_, ()>(value.clone())
    };
    let got = cache
        .get_or_load("v", key!(1), Options::new().codec::<C>(), load)
        .await;
    assert_eq!(got, Ok(value));
    runs.count() == 0
}

fn stored_size(redis: &Redis) -> usize {
    redis.query(&["STRLEN", "cache:v:1"])
}

fn noise(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.u8(..)).collect()
}

macro_rules! types {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        $item
    )*};
}

#[tokio::test]
async fn bytes_take_their_own_size_with_postcard() {
    let redis = Redis::start();
    let cache = redis.cache();
    assert!(!hits::<Postcard, _>(&cache, noise(100_000)).await);
    assert!(hits::<Postcard, _>(&cache, noise(100_000)).await);
    assert!((100_000..100_100).contains(&stored_size(&redis)));
}

#[tokio::test]
async fn a_reordered_or_retyped_field_is_a_miss_with_postcard() {
    types! {
        struct Size { width: u32, height: u32 }
        struct Renamed { width: u32, height: u32 }
        struct Reordered { height: u32, width: u32 }
        struct Signed { width: i32, height: u32 }
        struct Wider { width: u64, height: u32 }
        struct UserId(u64);
        struct OrderId(u64);
        enum Role { Guest, Admin }
        enum Swapped { Admin, Guest }
    }
    let redis = Redis::start();
    let cache = redis.cache();
    macro_rules! after {
        ($old:expr, $new:expr) => {{
            redis.run(&["FLUSHALL"]);
            hits::<Postcard, _>(&cache, $old).await;
            hits::<Postcard, _>(&cache, $new).await
        }};
    }
    let (width, height) = (2, 4);
    let size = || Size { width, height };
    assert!(after!(size(), Renamed { width, height }));
    assert!(!after!(size(), Reordered { height, width }));
    assert!(!after!(size(), Signed { width: 2, height }));
    assert!(!after!(size(), Wider { width: 2, height }));
    assert!(!after!(
        vec![Some(size())],
        vec![Some(Reordered { height, width })]
    ));
    assert!(!after!((UserId(1), OrderId(2)), (OrderId(2), UserId(1))));
    assert!(!after!(Role::Guest, Swapped::Guest));
    assert!(!after!((2_u32, 4_i32), (2_i32, 4_u32)));
    assert!(!after!(vec![1_u8], Some(1_u8)));
    assert!(!after!((vec![1_u8], 2_u8), (vec![1_u8], 2_i8)));
}

#[tokio::test]
async fn a_type_that_postcard_cannot_hold_is_returned_uncached() {
    let redis = Redis::start();
    let cache = redis.cache();
    for _ in 0..2 {
        assert!(!hits::<Postcard, _>(&cache, serde_json::json!({ "a": 1 })).await);
    }
    assert_eq!(
        (cache.stats().prefix("v").errors.unstorable, redis.keys()),
        (2, vec![])
    );
}

#[tokio::test]
async fn lz4_shrinks_only_what_gains_by_it() {
    let redis = Redis::start();
    let cache = redis.cache();
    for (value, sizes) in [
        (vec![7; 100_000], 100..1000),
        (noise(5000), 5000..5100),
        (vec![7; 200], 200..300),
    ] {
        redis.run(&["FLUSHALL"]);
        hits::<Lz4<Postcard>, _>(&cache, value.clone()).await;
        assert!(hits::<Lz4<Postcard>, _>(&cache, value).await);
        assert!(
            sizes.contains(&stored_size(&redis)),
            "{}",
            stored_size(&redis)
        );
    }
}

#[tokio::test]
async fn unpacking_stops_at_the_size_limit() {
    let (redis, page) = (Redis::start(), "tea ".repeat(10_000));
    let small = redis.builder().max_value_size(10_000).build().unwrap();
    hits::<Lz4<Json>, _>(&redis.cache(), page.clone()).await;
    assert!(stored_size(&redis) < 1000);
    assert!(!hits::<Lz4<Json>, _>(&small, page).await);
    assert_eq!(small.stats().prefix("v").errors.oversized, 1);

    let packed = Lz4::<Json>::encode(&"a".repeat(1000)).unwrap();
    let unpack =
        |limit| Lz4::<Json>::decode::<String>(&packed, limit).map_err(|error| error.to_string());
    assert!(unpack(1002).is_ok() && unpack(1001).unwrap_err().contains("over the limit"));
}

#[test]
fn the_compact_formats_keep_their_bytes() {
    assert_eq!(
        Postcard::encode(&(300_u32, "ab")).unwrap(),
        b"\xac\x02\x02ab"
    );
    assert_eq!(
        (Lz4::<Json>::NAME, Lz4::<Json>::encode(&7).unwrap()),
        ("lz4+json", b"\x007".to_vec())
    );
    let packed = b"\x01\x0c\0\0\0\x20\"a\x01\0\x60aaaaa\"";
    assert_eq!(
        Lz4::<Json>::decode::<String>(packed, 1 << 20).unwrap(),
        "a".repeat(10)
    );
}

#[tokio::test]
async fn the_default_codec_is_for_functions_that_name_none() {
    #[redis_cache(prefix = "plain", key = "1")]
    async fn plain(runs: &Runs) -> Option<usize> {
        Some(runs.record())
    }
    #[redis_put(prefix = "plain", key = "1")]
    async fn put() -> usize {
        9
    }
    #[redis_cache(prefix = "named", key = "1", codec = Json)]
    async fn named() -> u32 {
        1
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let cache = redis
        .builder()
        .default_codec::<Lz4<Postcard>>()
        .build()
        .unwrap();
    assert_eq!(
        cache
            .scope(async { (plain(&runs).await, plain(&runs).await, named().await) })
            .await,
        (Some(1), Some(1), 1)
    );
    let codec = async |prefix| {
        cache
            .inspect(prefix, key!(1))
            .await
            .unwrap()
            .unwrap()
            .codec
            .unwrap()
    };
    assert_eq!(
        [codec("plain").await, codec("named").await],
        ["lz4+postcard", "json"]
    );

    // A put of `T` for a reader of `Option<T>` is the same JSON, but other bytes in Postcard.
    cache.scope(put()).await;
    assert_eq!(cache.scope(plain(&runs)).await, Some(2));
}

/// Not a cipher, but it has a key, and fails on another entry's value.
struct Mask(&'static str, u8);

impl Transform for Mask {
    fn name(&self) -> &'static str {
        self.0
    }

    fn apply(&self, bytes: &[u8], redis_key: &[u8]) -> Result<Vec<u8>, CodecError> {
        Ok(redis_key
            .iter()
            .chain(bytes)
            .map(|byte| byte ^ self.1)
            .collect())
    }

    fn undo(&self, bytes: &[u8], redis_key: &[u8]) -> Result<Vec<u8>, CodecError> {
        let plain = self.apply(bytes, b"")?;
        Ok(plain
            .strip_prefix(redis_key)
            .ok_or("another key's value")?
            .to_vec())
    }
}

#[tokio::test]
async fn a_transform_with_state_hides_every_value() {
    let (redis, secret) = (Redis::start(), || "a secret".to_owned());
    let masked = |name, key| redis.builder().transform(Mask(name, key)).build().unwrap();
    let cache = masked("first", 0x80);
    assert!(!hits::<Json, _>(&cache, secret()).await);
    assert!(hits::<Json, _>(&masked("first", 0x80), secret()).await);
    let stored: Vec<u8> = redis.query(&["GET", "cache:v:1"]);
    assert!(memchr::memmem::find(&stored, b"secret").is_none());

    let shown = async |cache| {
        admin::show(cache, "v", key!(1))
            .await
            .unwrap()
            .unwrap()
            .values
            .remove(0)
    };
    let plain = redis.cache();
    assert_eq!(shown(&cache).await.bytes, b"\"a secret\"");
    assert_eq!(shown(&plain).await.codec, "json/first");
    for other in [masked("first", 0x81), masked("second", 0x81), redis.cache()] {
        assert!(!hits::<Json, _>(&other, secret()).await);
    }
}

#[tokio::test]
async fn no_entry_from_redis_gets_past_the_transform() {
    let redis = Redis::start();
    let cache = redis
        .builder()
        .transform(Mask("mask", 0x80))
        .build()
        .unwrap();
    hits::<Json, _>(&cache, 1).await;
    let mut entry: Vec<u8> = redis.query(&["GET", "cache:v:1"]);
    // The token of a value that was never stored, and a plain number in place of the ten masked bytes.
    let value_at = entry.len() - 10;
    entry[2..18].fill(0);
    entry[value_at..].copy_from_slice(b"1234567890");
    redis::cmd("SET")
        .arg("cache:v:1")
        .arg(entry)
        .arg("KEEPTTL")
        .exec(&mut redis.client())
        .unwrap();
    assert!(!hits::<Json, _>(&cache, 1).await);
}

#[tokio::test]
async fn switching_the_codec_is_a_miss_and_not_a_misread() {
    #[redis_cache(prefix = "row", key = "1", codec = MessagePack, cache = cache)]
    async fn packed(cache: &Cache, row: &Row) -> Result<u32, Broken> {
        row.read().await
    }
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(7));
    // The JSON text `7` is the MessagePack for 55.
    get(&cache, &row).await.unwrap();
    assert_eq!(
        (
            packed(&cache, &row).await,
            packed(&cache, &row).await,
            row.reads()
        ),
        (Ok(7), Ok(7), 2)
    );
    assert_eq!(
        cache
            .inspect("row", key!(1))
            .await
            .unwrap()
            .unwrap()
            .codec
            .unwrap(),
        "msgpack"
    );
}
