//! No stale read: every way of evicting, against every way of reading.

use std::{collections::HashMap, time::Duration};

use cache_runtime::{Cache, Options, TaggedKey, key};
use tests::{PATIENT, Redis, within};

use crate::support::{Broken, ENTRY, Row};

#[derive(Clone, Copy, Debug)]
enum Evictor {
    Key,
    Clear,
    Tag,
    PlainDel,
    Put,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reader {
    Plain,
    Stale,
    Batch,
    Local,
}

const EVICTORS: [Evictor; 5] = [
    Evictor::Key,
    Evictor::Clear,
    Evictor::Tag,
    Evictor::PlainDel,
    Evictor::Put,
];
const READERS: [Reader; 4] = [Reader::Plain, Reader::Stale, Reader::Batch, Reader::Local];

fn tagged() -> TaggedKey {
    key!(1).tagged([key!("rows")])
}

impl Evictor {
    async fn write(self, redis: &Redis, cache: &Cache, row: &Row, value: u32) {
        let update = async || {
            row.write(value);
            Ok::<_, Broken>(value)
        };
        if let Self::Put = self {
            cache
                .put("row", tagged(), Options::new(), update)
                .await
                .unwrap();
            return;
        }
        update().await.unwrap();
        match self {
            Self::Key => _ = cache.evict("row", key!(1)).await.unwrap(),
            Self::Clear => _ = cache.clear("row").await.unwrap(),
            Self::Tag => _ = cache.evict_tag(key!("rows")).await.unwrap(),
            _ => redis.run(&["DEL", ENTRY]),
        }
    }
}

impl Reader {
    async fn read(self, cache: Cache, row: Row) -> u32 {
        let minute = Duration::from_mins(1);
        let options = match self {
            Self::Plain => Options::new(),
            // Always past its freshness, so every read is a reload beside the old value.
            Self::Stale => Options::new().ttl(Duration::from_millis(1)).stale(minute),
            Self::Local => Options::new().local(minute),
            Self::Batch => {
                let load = async |_| Ok::<_, Broken>(HashMap::from([(1, row.read().await?)]));
                return cache
                    .get_or_load_many("row", &[1], |_| tagged(), minute, load)
                    .await
                    .unwrap()[&1];
            }
        };
        cache
            .get_or_load("row", tagged(), options, || row.read())
            .await
            .unwrap()
    }
}

#[tokio::test]
async fn a_slow_load_overtaken_by_a_write_is_never_stored_or_joined() {
    let redis = Redis::start();
    let (here, there) = (redis.cache(), redis.cache());
    for (evictor, reader) in EVICTORS
        .into_iter()
        .flat_map(|evictor| READERS.map(|reader| (evictor, reader)))
    {
        for reads_before_the_load_ends in [true, false] {
            redis.run(&["FLUSHALL"]);
            here.ping().await.unwrap();
            let row = Row::holding(1);
            if reader == Reader::Stale {
                reader.read(here.clone(), row.clone()).await;
                tokio::time::sleep(Duration::from_millis(3)).await;
            }
            let gate = row.hold_next_read();
            let slow = tokio::spawn(reader.read(here.clone(), row.clone()));
            gate.reached_by(1).await;
            evictor.write(&redis, &there, &row, 2).await;

            if reads_before_the_load_ends {
                let late = within(PATIENT, reader.read(here.clone(), row.clone())).await;
                assert_eq!(late, 2, "joined: {evictor:?}, {reader:?}");
            }
            gate.open();
            assert_eq!(slow.await.unwrap(), 1);
            for cache in [&here, &there] {
                assert_eq!(
                    reader.read(cache.clone(), row.clone()).await,
                    2,
                    "stored: {evictor:?}, {reader:?}"
                );
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_writer_reads_its_own_writes_under_load() {
    let redis = Redis::start();
    let (here, there) = (redis.cache(), redis.cache());
    for reader in READERS {
        let (row, mut crowd) = (Row::holding(0), tokio::task::JoinSet::new());
        for cache in [&here, &there].into_iter().cycle().take(8) {
            let (cache, row) = (cache.clone(), row.clone());
            crowd.spawn(async move {
                loop {
                    reader.read(cache.clone(), row.clone()).await;
                    tokio::task::yield_now().await;
                }
            });
        }
        // Another client's `DEL` reaches a local copy by a push, which takes a moment.
        let evictors = EVICTORS
            .into_iter()
            .filter(|e| reader != Reader::Local || !matches!(e, Evictor::PlainDel));
        let rounds = if reader == Reader::Local { 1000 } else { 150 };
        for (value, evictor) in (1..=rounds).zip(evictors.cycle()) {
            evictor.write(&redis, &here, &row, value).await;
            assert_eq!(
                reader.read(here.clone(), row.clone()).await,
                value,
                "{evictor:?}, {reader:?}"
            );
        }
        crowd.shutdown().await;
    }
    let stats = here.stats().prefix("row");
    assert!(
        stats.hits > stats.local_hits && stats.local_hits > 0,
        "the reads were really cached: {stats:?}"
    );
}
