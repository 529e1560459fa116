//! Values that take longer than the timeout to cross the link.

use std::{pin::pin, time::Duration};

use cache_runtime::Cache;
use tests::{Redis, SlowLink, eventually};
use tokio::time;

use crate::support::{Table, assert_no_outage, at_once, connected, steadily};

/// A megabyte takes 0.8 s, and the default timeout is 0.5 s.
const MBIT_10: u64 = 10_000_000;
const MEGABYTE: usize = 1_000_000;

fn link_to(redis: &Redis) -> SlowLink {
    SlowLink::to(redis.port(), MBIT_10, Duration::ZERO)
}

async fn cache_behind(link: &SlowLink) -> Cache {
    connected(Cache::builder(link.url())).await
}

/// How often a value of this size crossed the link during the work.
async fn fetches<T>(link: &SlowLink, size: usize, work: impl Future<Output = T>) -> u64 {
    let before = link.bytes_to_clients();
    work.await;
    (link.bytes_to_clients() - before) / size as u64
}

/// Reads another key again and again during the work, and checks that it always hits.
async fn beside_small_reads<T>(cache: &Cache, work: impl Future<Output = T>) -> T {
    let (small, mut work) = (Table::new("small", 10), pin!(work));
    small.get(cache, 1).await;
    let loads = small.loads();
    let reads = async {
        loop {
            small.get(cache, 1).await;
            time::sleep(Duration::from_millis(10)).await;
        }
    };
    let output = tokio::select! {
        output = &mut work => output,
        output = reads => output,
    };
    assert_eq!(small.loads(), loads);
    assert_no_outage(cache);
    output
}

#[tokio::test]
async fn a_large_value_is_stored_and_hits() {
    let (redis, large) = (Redis::start(), Table::new("large", MEGABYTE));
    let link = link_to(&redis);
    let cache = cache_behind(&link).await;
    for _ in 0..2 {
        beside_small_reads(&cache, large.get(&cache, 1)).await;
    }
    assert_eq!(large.loads(), 1);
}

#[tokio::test]
async fn a_large_batch_is_stored_and_hits() {
    let (redis, large) = (Redis::start(), Table::new("large", 10_000));
    let link = link_to(&redis);
    let cache = cache_behind(&link).await;
    for _ in 0..2 {
        beside_small_reads(&cache, large.get_many(&cache, 0..100)).await;
    }
    assert_eq!(large.loads(), 100);
}

#[tokio::test]
async fn a_much_read_local_value_is_loaded_once_after_its_deletion() {
    let size = 100_000;
    let (redis, large) = (Redis::start(), Table::new("large", size).local());
    let link = link_to(&redis);
    let cache = cache_behind(&link).await;
    for _ in 0..2 {
        large.get(&cache, 1).await;
    }
    let reads = steadily(500, Duration::from_millis(1), |number| {
        if number == 50 {
            redis.run(&["DEL", "cache:large:1"]);
        }
        large.get(&cache, 1)
    });
    let fetches = beside_small_reads(&cache, fetches(&link, size, reads)).await;
    assert_eq!(large.loads(), 2);
    assert!(fetches <= 10, "{fetches} fetches");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_shares_a_few_fetches() {
    let size = 100_000;
    let (redis, large) = (Redis::start(), Table::new("large", size));
    large.get(&redis.cache(), 1).await;
    let link = link_to(&redis);
    let cache = cache_behind(&link).await;
    // In the first round the cache doesn't know yet that the value is large.
    for _ in 0..2 {
        let fetches = fetches(&link, size, at_once(1000, |_| large.get(&cache, 1))).await;
        assert!(fetches <= 20, "{fetches} fetches");
    }
    assert_eq!(large.loads(), 1);
}

#[tokio::test]
async fn readers_of_a_large_value_share_a_fetch_whatever_is_queued_between_them() {
    let size = 500_000;
    let (redis, large, small) = (
        Redis::start(),
        Table::new("large", size),
        Table::new("small", 10),
    );
    large.get(&redis.cache(), 1).await;
    let link = link_to(&redis);
    // One connection, so that no reader takes another before the value is known to be large.
    let cache = connected(Cache::builder(link.url()).background_io(true)).await;
    small.get(&cache, 1).await;
    let later = async {
        eventually("the value is arriving", async || {
            link.bytes_to_clients() > 150_000
        })
        .await;
        let either = |number: usize| [&large, &small][number % 2].get(&cache, 1);
        steadily(40, Duration::from_millis(1), either).await;
    };
    let all = async { tokio::join!(large.get(&cache, 1), later) };
    let fetches = fetches(&link, size, all).await;
    assert!(fetches <= 4, "{fetches} fetches");
    assert_eq!((large.loads(), small.loads()), (1, 1));
}

#[tokio::test]
async fn a_small_read_overtakes_a_large_value_that_this_process_stored() {
    let (redis, large, small) = (
        Redis::start(),
        Table::new("large", MEGABYTE),
        Table::new("small", 10),
    );
    let link = SlowLink::to(redis.port(), SlowLink::UNLIMITED, Duration::ZERO);
    let cache = connected(Cache::builder(link.url()).background_io(true)).await;
    tokio::join!(large.get(&cache, 1), small.get(&cache, 1));
    link.set_bandwidth(MBIT_10 / 4);
    tokio::select! {
        biased;
        () = large.get(&cache, 1) => panic!("the small read waited for the large one"),
        () = small.get(&cache, 1) => {}
    }
    assert!(link.bytes_to_clients() < MEGABYTE as u64);
    assert_eq!((large.loads(), small.loads()), (1, 1));
}
