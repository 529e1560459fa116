//! Looking at one entry.

use cache_runtime::{EntryState, Options, key};
use tests::Redis;

use crate::support::{ENTRY, Row};

#[tokio::test]
async fn an_entry_can_be_inspected() {
    let redis = Redis::start();
    let (cache, row) = (redis.cache(), Row::holding(12345));
    let inspect = async || cache.inspect("row", key!(1)).await.unwrap();
    assert_eq!(inspect().await, None);

    cache
        .get_or_load("row", key!(1), Options::new().version(3), || row.read())
        .await
        .unwrap();
    let entry = inspect().await.unwrap();
    assert_eq!(
        (entry.state, entry.version, entry.size),
        (EntryState::Fresh, Some(3), redis.query(&["STRLEN", ENTRY]))
    );
    assert!((290..=300).contains(&entry.ttl.unwrap().as_secs()));

    redis.run(&["SET", ENTRY, "garbage"]);
    let entry = inspect().await.unwrap();
    assert_eq!(
        (entry.state, entry.ttl, entry.codec),
        (EntryState::Foreign, None, None)
    );
}
