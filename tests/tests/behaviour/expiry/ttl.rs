//! How long an entry lives.

use std::{collections::HashSet, time::Duration};

use cache_runtime::{key, redis_cache};
use tests::{Redis, eventually};

use super::rounded_ttl;
use crate::support::{Broken, Row};

#[tokio::test]
async fn every_form_of_ttl() {
    #[redis_cache(prefix = "default")]
    async fn default() {}
    #[redis_cache(prefix = "seconds", ttl = 90)]
    async fn seconds() {}
    #[redis_cache(prefix = "text", ttl = "1h 30 min")]
    async fn text() {}
    #[redis_cache(prefix = "argument", key = "", ttl = life)]
    async fn argument(life: Duration) {}
    #[redis_cache(prefix = "value", ttl = |token| Duration::from_secs(token.1))]
    async fn token(expires_in: u64) -> Result<(String, u64), Broken> {
        Ok(("token".into(), expires_in))
    }
    let redis = Redis::start();
    let calls = async {
        tokio::join!(
            default(),
            seconds(),
            text(),
            argument(Duration::from_secs(40))
        );
        (token(70).await, token(0).await, token(u64::MAX).await)
    };
    _ = redis.cache().scope(calls).await;
    let ttls = ["default:", "seconds:", "text:", "argument:", "value:70"]
        .map(|key| rounded_ttl(&redis, &format!("cache:{key}")));
    assert_eq!(ttls, [300, 90, 5400, 40, 70]);
    assert!(
        !redis.query::<bool>(&["EXISTS", "cache:value:0"]),
        "zero stores nothing"
    );
    assert!(rounded_ttl(&redis, &format!("cache:value:{}", u64::MAX)) > 99 * 365 * 86_400);
}

#[tokio::test]
async fn an_entry_is_loaded_again_after_its_ttl() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(1));
    let read = async || {
        cache
            .get_or_load("row", key!(1), Duration::from_millis(300), || row.read())
            .await
    };
    read().await.unwrap();
    row.write(2);
    eventually("it expires", async || read().await == Ok(2)).await;
    assert_eq!(row.reads(), 2);
}

#[tokio::test]
async fn none_has_a_ttl_of_its_own() {
    #[redis_cache(prefix = "short", ttl = 100, none_ttl = "20s")]
    async fn short(found: Option<u8>) -> Result<Option<u8>, Broken> {
        Ok(found)
    }
    #[redis_cache(prefix = "never", none_ttl = 0)]
    async fn never(found: Option<u8>) -> Option<u8> {
        found
    }
    let redis = Redis::start();
    _ = redis
        .cache()
        .scope(async { tokio::join!(short(None), short(Some(1)), never(None), never(Some(1))) })
        .await;
    assert_eq!(
        redis.keys(),
        ["cache:never:1", "cache:short:1", "cache:short:~"]
    );
    assert_eq!(
        (
            rounded_ttl(&redis, "cache:short:1"),
            rounded_ttl(&redis, "cache:short:~")
        ),
        (100, 20)
    );
}

#[tokio::test]
async fn jitter_only_shortens() {
    #[redis_cache(prefix = "spread", ttl = 1000, jitter = 500)]
    async fn spread(id: u8) {}
    let redis = Redis::start();
    redis
        .cache()
        .scope(futures_util::future::join_all((0..100).map(spread)))
        .await;
    let ttls: HashSet<_> = redis
        .keys()
        .iter()
        .map(|key| rounded_ttl(&redis, key))
        .collect();
    assert!(
        ttls.len() > 20 && ttls.iter().all(|ttl| (500..=1000).contains(ttl)),
        "{ttls:?}"
    );
}

#[tokio::test]
async fn a_ttl_may_be_a_product() {
    #[redis_cache(prefix = "hour", ttl = 60 * 60)]
    async fn hour() -> u8 {
        1
    }
    let redis = Redis::start();
    redis.cache().scope(hour()).await;
    assert!((3500..=3600).contains(&redis.query::<u32>(&["TTL", "cache:hour:"])));
}
