//! Storing with `SET … IFEQ` in place of the script. On a server that lacks it, the outcomes are the same.

use std::time::Duration;

use cache_runtime::{Cache, EntryState, Options, key};
use tests::{Proxy, Redis, eventually};

use crate::support::{Broken, ENTRY, HOUR, Row, cache_through, get};

struct Rig {
    redis: Redis,
    proxy: Proxy,
    cache: Cache,
}

impl Rig {
    async fn start(prepare: impl FnOnce(&Proxy)) -> Self {
        let redis = Redis::start();
        let proxy = Proxy::to(&redis).await;
        prepare(&proxy);
        let cache = cache_through(&proxy);
        Self {
            redis,
            proxy,
            cache,
        }
    }

    fn sets(&self) -> usize {
        self.proxy.requests_with("IFEQ").len()
    }

    fn server_has_set(&self) -> bool {
        let mut set = redis::cmd("SET");
        set.arg(&["absent", "new", "IFEQ", "old"]);
        set.exec(&mut self.redis.client()).is_ok()
    }

    /// A value with a short TTL is stored by the script, whose answer is the server's time.
    async fn learn_the_time(&self) {
        self.cache.evict("short", key!(0)).await.unwrap();
        let (ttl, load) = (Duration::from_secs(9), async || Ok::<_, Broken>(0));
        self.cache
            .get_or_load("short", key!(0), ttl, load)
            .await
            .unwrap();
    }

    /// The time is known only briefly, so on a busy machine it may take several tries.
    async fn until_a_set_is_used(&self, scenario: impl AsyncFn(Row)) {
        eventually("a store goes by SET where the server has it", async || {
            let before = self.sets();
            self.redis.run(&["DEL", ENTRY]);
            self.learn_the_time().await;
            scenario(Row::holding(1)).await;
            (self.sets() > before) == self.server_has_set()
        })
        .await;
    }
}

#[tokio::test]
async fn the_value_is_a_hit_for_others_and_has_its_times() {
    let rig = Rig::start(|_| {}).await;
    rig.until_a_set_is_used(async |row| {
        let options = Options::new().ttl(HOUR).stale(HOUR);
        let loaded = rig
            .cache
            .get_or_load("row", key!(1), options, || row.read())
            .await;
        let other = rig.redis.cache();
        assert_eq!(
            (loaded, get(&other, &row).await, row.reads()),
            (Ok(1), Ok(1), 1)
        );

        let entry: Vec<u8> = rig.redis.query(&["GET", ENTRY]);
        let time = |bytes: &[u8]| {
            bytes
                .iter()
                .fold(0, |time, byte| time << 8 | u64::from(*byte))
        };
        let expiry: u64 = rig.redis.query(&["PEXPIRETIME", ENTRY]);
        assert_eq!(
            [time(&entry[24..30]) + 3_600_000, time(&entry[30..36])],
            [expiry; 2]
        );
        let left: u64 = rig.redis.query(&["PTTL", ENTRY]);
        assert!((7_170_000..=7_200_000).contains(&left), "{left}");
    })
    .await;
}

#[tokio::test]
async fn a_load_that_an_eviction_overtook_leaves_the_next_lease_alone() {
    let rig = Rig::start(|_| {}).await;
    rig.until_a_set_is_used(async |row| {
        let (old_gate, old) = row.slow_get(&rig.cache).await;
        row.write(2);
        rig.redis.run(&["DEL", ENTRY]);
        let other = rig.redis.cache();
        let (new_gate, new) = row.slow_get(&other).await;
        rig.learn_the_time().await;
        old_gate.open();
        assert_eq!(old.await.unwrap(), Ok(1));
        let entry = other.inspect("row", key!(1)).await.unwrap().unwrap();
        assert_eq!(entry.state, EntryState::Loading);

        new_gate.open();
        assert_eq!(new.await.unwrap(), Ok(2));
        assert_eq!((get(&rig.cache, &row).await, row.reads()), (Ok(2), 2));
    })
    .await;
}

#[tokio::test]
async fn a_renewed_lease_needs_no_second_try() {
    let rig = Rig::start(|_| {}).await;
    rig.until_a_set_is_used(async |row| {
        let (before, (gate, slow)) = (rig.redis.calls("setrange"), row.slow_get(&rig.cache).await);
        eventually("it is renewed", async || {
            rig.redis.calls("setrange") > before
        })
        .await;
        rig.learn_the_time().await;
        row.write(2);
        let sends = || rig.proxy.requests_with("json").len();
        let before = sends();
        gate.open();
        assert_eq!((slow.await.unwrap(), sends() - before), (Ok(1), 1));
        assert_eq!((get(&rig.cache, &row).await, row.reads()), (Ok(1), 1));
    })
    .await;
}

#[tokio::test]
async fn a_load_that_was_taken_over_still_stores() {
    let rig = Rig::start(|_| {}).await;
    rig.until_a_set_is_used(async |row| {
        let (gate, slow) = row.slow_get(&rig.cache).await;
        let impatient = rig.redis.builder().max_wait(Duration::from_millis(50));
        let (_held, _successor) = row.slow_get(&impatient.build().unwrap()).await;
        rig.learn_the_time().await;
        gate.open();
        assert_eq!(slow.await.unwrap(), Ok(1));
        assert_eq!((get(&rig.cache, &row).await, row.reads()), (Ok(1), 2));
    })
    .await;
}

/// Every load is stored, and none counts as an error.
async fn load_several(rig: &Rig) {
    for _ in 0..10 {
        let row = Row::holding(1);
        rig.redis.run(&["DEL", ENTRY]);
        rig.learn_the_time().await;
        let values = [get(&rig.cache, &row).await, get(&rig.cache, &row).await];
        assert_eq!((values, row.reads()), ([Ok(1), Ok(1)], 1));
    }
    assert_eq!(rig.cache.stats().prefix("row").errors.redis, 0);
}

#[tokio::test]
async fn a_server_that_refuses_it_is_not_asked_again_soon() {
    let has_ifeq = |words: &[String]| words.iter().any(|word| word == "IFEQ");
    let rig = Rig::start(|proxy| proxy.forbid(has_ifeq, "ERR syntax error")).await;
    rig.until_a_set_is_used(async |_| load_several(&rig).await)
        .await;
    load_several(&rig).await;
    assert_eq!(rig.sets(), usize::from(rig.server_has_set()));
}

#[tokio::test]
async fn an_unknown_kind_of_server_is_never_asked() {
    let rig = Rig::start(|proxy| {
        proxy.rewrite_replies("server\r\n$5\r\nredis", "server\r\n$5\r\nother");
        proxy.rewrite_replies("server\r\n$6\r\nvalkey", "server\r\n$5\r\nother");
    })
    .await;
    load_several(&rig).await;
    assert_eq!(rig.sets(), 0);
}
