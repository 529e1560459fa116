//! A value that is built from cached parts goes when a part does.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use cache_runtime::{Cache, bypass, key, propagate, redis_cache, redis_put, refresh};
use tests::{Cluster, Gate, Logs, Redis, Runs, eventually, until_local};

#[derive(Default)]
struct Site {
    price: AtomicU32,
    pages: Runs,
    /// Passed after the page's part is read.
    gate: Gate,
}

impl Site {
    fn open() -> Arc<Self> {
        let site = Self::default();
        site.gate.open();
        Arc::new(site)
    }

    /// A price of 13 is an error.
    #[redis_cache(prefix = "part", skip(self), tags = ["parts"])]
    async fn part(&self, id: u32) -> Result<u32, ()> {
        Some(self.price.load(SeqCst))
            .filter(|price| *price != 13)
            .ok_or(())
    }

    #[redis_cache(prefix = "section", key = 1)]
    async fn section(&self) -> u32 {
        self.part(1).await.unwrap_or(0)
    }

    #[redis_cache(prefix = "page", skip(self))]
    async fn page(&self) -> u32 {
        self.pages.record();
        let price = self.section().await;
        self.gate.pass().await;
        price
    }

    #[redis_cache(prefix = "near", skip(self), local = "1h")]
    async fn near(&self) -> u32 {
        self.section().await
    }

    #[redis_cache(prefix = "old", skip(self, fails), ttl = "1ms", stale = "1h")]
    async fn old(&self, fails: bool) -> Result<u32, ()> {
        if fails {
            Err(())
        } else {
            Ok(self.section().await)
        }
    }

    #[redis_cache(prefix = "many", skip(self), batch = id in ids)]
    async fn many(&self, ids: &[u32]) -> HashMap<u32, u32> {
        self.pages.record();
        let price = self.section().await;
        ids.iter().map(|id| (*id, price)).collect()
    }

    #[redis_cache(prefix = "spawned", skip(self))]
    async fn spawned(self: Arc<Self>) -> u32 {
        self.pages.record();
        let part = async move { self.section().await };
        tokio::spawn(propagate(part)).await.unwrap()
    }

    async fn set_price(&self, cache: &Cache, price: u32) {
        self.price.store(price, SeqCst);
        cache.evict("part", key!(1)).await.unwrap();
    }

    /// The page's price, and how often a page has been built.
    async fn view(&self, cache: &Cache) -> (u32, usize) {
        (cache.scope(self.page()).await, self.pages.count())
    }
}

#[tokio::test]
async fn a_page_goes_with_a_part_or_its_tag_at_any_depth() {
    let (redis, cluster) = (Redis::start(), Cluster::start().await);
    for (here, there) in [
        (redis.cache(), redis.cache()),
        (cluster.cache(), cluster.cache()),
    ] {
        let site = Site::open();
        assert_eq!(
            [site.view(&here).await, site.view(&there).await],
            [(0, 1); 2]
        );
        site.set_price(&here, 1).await;
        assert_eq!(
            [site.view(&there).await, site.view(&here).await],
            [(1, 2); 2]
        );
        site.price.store(2, SeqCst);
        here.evict_tag(key!("parts")).await.unwrap();
        assert_eq!(
            [site.view(&there).await, site.view(&here).await],
            [(2, 3); 2]
        );
    }
}

#[tokio::test]
async fn a_deletion_during_the_load_reaches_even_those_who_wait_for_it() {
    let (redis, site) = (Redis::start(), Site::default());
    let (cache, other) = (redis.cache(), redis.cache());
    let later = async {
        site.gate.reached_by(1).await;
        site.price.store(1, SeqCst);
        redis.run(&["DEL", "cache:part:1"]);
        let release = async {
            tokio::time::sleep(Duration::from_millis(50)).await;
            site.gate.open();
        };
        let (here, there, ()) = tokio::join!(site.view(&cache), site.view(&other), release);
        (here.0, there.0)
    };
    let (first, later) = tokio::join!(site.view(&cache), later);
    assert_eq!((first.0, later, site.pages.count()), (0, (1, 1), 2));
}

#[tokio::test]
async fn a_page_is_not_stored_if_a_part_was_not() {
    let (redis, site) = (Redis::start(), Site::open());
    let cache = redis.cache();
    site.price.store(13, SeqCst);
    assert_eq!(
        [site.view(&cache).await, site.view(&cache).await],
        [(0, 1), (0, 2)]
    );
}

#[tokio::test]
async fn a_page_is_not_stored_if_a_part_left_the_cache_out() {
    #[redis_cache(prefix = "direct", skip(site))]
    async fn direct(site: &Site) -> u32 {
        bypass(site.section()).await
    }
    let (redis, site) = (Redis::start(), Site::open());
    redis.cache().scope(direct(&site)).await;
    assert_eq!(redis.keys(), [""; 0]);
}

#[tokio::test]
async fn a_page_that_is_built_while_its_part_is_refreshed_does_not_keep_the_old_part() {
    let (redis, site, gate) = (Redis::start(), Site::open(), Gate::default());
    let cache = redis.cache();
    cache.scope(site.part(1)).await.unwrap();
    let load = async || {
        gate.pass().await;
        Ok::<u32, ()>(1)
    };
    let key = key!(1).tagged([key!("parts")]);
    let refreshing = refresh(cache.get_or_load("part", key, Duration::from_hours(1), load));
    let meanwhile = async {
        gate.reached_by(1).await;
        assert_eq!(site.view(&cache).await, (0, 1));
        gate.open();
    };
    tokio::join!(refreshing, meanwhile).0.unwrap();
    assert_eq!(site.view(&cache).await, (1, 2));
}

#[tokio::test]
async fn local_copies_stale_values_and_batches_go_too() {
    let (redis, site) = (Redis::start(), Site::open());
    let (cache, other) = (redis.cache(), redis.cache());
    let steps = async {
        until_local(&cache, "near", || site.near()).await;
        site.old(false).await.unwrap();
        tokio::time::sleep(Duration::from_millis(5)).await;
        assert_eq!(site.old(true).await, Ok(0));
        for _ in 0..2 {
            site.many(&[1, 2]).await;
        }

        site.set_price(&other, 1).await;
        assert_eq!(site.old(true).await, Err(()));
        assert_eq!((site.many(&[1, 2]).await[&2], site.pages.count()), (1, 2));
        eventually("the copy is dropped", async || site.near().await == 1).await;
    };
    Box::pin(cache.scope(steps)).await;
}

#[tokio::test]
async fn propagate_carries_the_scope_the_load_and_bypass_into_a_task() {
    let (redis, site) = (Redis::start(), Site::open());
    let cache = redis.cache();
    let view = async || {
        (
            cache.scope(Arc::clone(&site).spawned()).await,
            site.pages.count(),
        )
    };
    assert_eq!([view().await, view().await], [(0, 1); 2]);
    site.set_price(&cache, 1).await;
    assert_eq!(view().await, (1, 2));
    site.price.store(2, SeqCst);
    assert_eq!(bypass(view()).await, (2, 3));
}

/// A reader takes over from a slow put and reads the old price. The put stores the new one under the same token.
#[tokio::test]
async fn a_page_is_not_stored_with_a_part_that_redis_refused() {
    #[redis_cache(prefix = "slow", key = "1")]
    async fn part(price: u32, gate: &Gate) -> u32 {
        gate.pass().await;
        price
    }
    #[redis_cache(prefix = "built", key = "1")]
    async fn page() -> u32 {
        part(0, &Gate::opened()).await
    }
    let redis = Redis::start();
    let readers = redis
        .builder()
        .max_wait(Duration::from_secs(1))
        .build()
        .unwrap();
    let (writer, update, load) = (redis.cache(), Gate::default(), Gate::default());
    let put = async {
        let body = async || {
            update.pass().await;
            Ok::<u32, ()>(549)
        };
        writer
            .put("slow", key!(1), Duration::from_hours(1), body)
            .await
            .unwrap();
        load.open();
    };
    let take_over = async {
        update.reached_by(1).await;
        readers.scope(part(499, &load)).await
    };
    let build = async {
        load.reached_by(1).await;
        let commit = async {
            tokio::time::sleep(Duration::from_millis(50)).await;
            update.open();
        };
        tokio::join!(readers.scope(page()), commit)
    };
    tokio::join!(put, take_over, build);
    assert_eq!(readers.scope(page()).await, 549);
}

#[tokio::test]
async fn a_put_does_not_cut_a_page_loose_from_its_parts() {
    #[derive(cache_runtime::CacheEntry)]
    #[cache(prefix = "typed", value = u32, cascade)]
    struct PageEntry(u32);

    #[redis_cache(entry = PageEntry(1))]
    async fn page(site: &Site) -> u32 {
        site.part(1).await.unwrap()
    }
    #[redis_put(entry = PageEntry(1))]
    async fn put() -> u32 {
        0
    }
    let (redis, site) = (Redis::start(), Site::open());
    let cache = redis.cache();
    cache.scope(put()).await;
    site.price.store(5, SeqCst);
    cache.evict("part", key!(1)).await.unwrap();
    assert_eq!(cache.scope(page(&site)).await, 5);
}

#[tokio::test]
async fn a_put_serves_readers_unless_their_values_depend_on_others() {
    #[redis_cache(prefix = "plain", key = 1)]
    async fn plain() -> u32 {
        0
    }
    #[redis_put(prefix = "plain", key = 1)]
    async fn put_plain() -> u32 {
        7
    }
    #[redis_put(prefix = "section", key = 1)]
    async fn put_section() -> u32 {
        7
    }
    let (redis, site) = (Redis::start(), Site::open());
    let cache = redis.cache();
    let steps = async {
        assert_eq!([plain().await, put_plain().await, plain().await], [0, 7, 7]);
        site.section().await;
        put_section().await;
        site.set_price(&cache, 5).await;
        assert_eq!(site.section().await, 5);
    };
    Box::pin(cache.scope(steps)).await;
}

#[tokio::test]
async fn the_warning_about_an_unstored_part_names_the_option_that_stores_the_page() {
    #[redis_cache(prefix = "tied", skip(site))]
    async fn tied(site: &Site) -> u32 {
        site.pages.record();
        site.part(1).await.unwrap_or(0)
    }
    #[redis_cache(prefix = "loose", skip(site), cascade = false)]
    async fn loose(site: &Site) -> u32 {
        site.pages.record();
        site.part(1).await.unwrap_or(0)
    }
    let (logs, redis, site) = (Logs::capture(), Redis::start(), Site::open());
    let cache = redis.cache();
    site.price.store(13, SeqCst);
    for _ in 0..2 {
        cache.scope(tied(&site)).await;
        cache.scope(loose(&site)).await;
    }
    assert_eq!(site.pages.count(), 3);
    let warning = logs.warnings_with("prefix=\"tied\"").concat();
    assert!(warning.contains("`cascade = false`"), "{warning}");
}

#[tokio::test]
async fn recursion_runs_each_level_once_even_if_none_can_be_stored() {
    #[redis_cache(prefix = "paths", key = (n, is_stored))]
    async fn paths(runs: &Runs, n: u8, is_stored: bool) -> u64 {
        runs.record();
        if n >= 2 {
            let shorter = Box::pin(paths(runs, n - 1, is_stored)).await;
            return shorter + Box::pin(paths(runs, n - 2, is_stored)).await;
        }
        if !is_stored {
            _ = Site::open().old(true).await;
        }
        1
    }
    let redis = Redis::start();
    let cache = redis.cache();
    for (is_stored, bodies) in [(true, 21), (false, 42)] {
        let runs = Runs::default();
        for _ in 0..2 {
            assert_eq!(cache.scope(paths(&runs, 20, is_stored)).await, 10_946);
        }
        assert_eq!(runs.count(), bodies);
    }
}

#[tokio::test]
async fn the_first_put_of_a_value_that_is_built_from_a_part_is_not_cut_loose() {
    #[redis_put(prefix = "section", key = 1)]
    async fn rebuild(site: &Site) -> u32 {
        site.part(1).await.unwrap()
    }
    let (redis, site) = (Redis::start(), Site::open());
    redis.cache().scope(rebuild(&site)).await;
    site.set_price(&redis.cache(), 5).await;
    assert_eq!(redis.cache().scope(site.section()).await, 5);
}
