//! Every feature once. Each topology has to give the same results.

use std::time::Duration;

use cache_runtime::{
    Cache, CacheBuilder, EntryState, Eviction, Options,
    codes::{Codes, Issue, Verdict},
    key, refresh,
    serial::{Checkpoint, Serial},
    stock::{Decision, Reserve, Sale, Status, Stock},
};
use futures_util::future::join_all;
use tests::{Gate, PATIENT, eventually};

use crate::shop::{Shop, reserve, sell, with_worker};

/// Ids that would choose a slot, or break a hash tag, if they reached a key as they are.
const NAMES: [&str; 7] = ["tea", "{}", "}{", "{a}", "a}b{c", "*", "茶"];

/// The builder is used twice, as by two processes.
pub async fn tour(builder: impl Fn() -> CacheBuilder) {
    let [here, there] = &connect(builder).await;
    caching(here, there).await;
    local_copies(here, there).await;
    helpers(here, there).await;
}

pub async fn helpers(here: &Cache, there: &Cache) {
    serials(here, there).await;
    stock(here, there).await;
    codes(here, there).await;
}

pub async fn connect(builder: impl Fn() -> CacheBuilder) -> [Cache; 2] {
    let caches = [(); 2].map(|()| builder().timeout(PATIENT).build().unwrap());
    for cache in &caches {
        cache.ping().await.unwrap();
    }
    caches
}

pub async fn caching(here: &Cache, there: &Cache) {
    caching_without_scans(here, there).await;
    clearing(here, there).await;
}

pub async fn caching_without_scans(here: &Cache, there: &Cache) {
    keys_and_batches(here, there).await;
    tags(here, there).await;
    stale_values(here, there).await;
    for prefix in ["price", "label", "old"] {
        let errors = [here, there].map(|cache| cache.stats().prefix(prefix).errors.redis);
        assert_eq!(errors, [0, 0], "{prefix}");
    }
}

async fn keys_and_batches(here: &Cache, there: &Cache) {
    let (shop, ids) = (Shop::default(), (0..60).collect::<Vec<_>>());
    join_all([here, there, here, there].map(|cache| shop.price(cache, 7))).await;
    assert_eq!(shop.new_reads(), 1);
    assert_eq!(shop.prices(here, &ids).await.len(), 60);
    assert_eq!(shop.new_reads(), 59);

    shop.set_price(here, 8, 5).await;
    assert_eq!(
        here.evict("price", key!(7)).await.unwrap(),
        Eviction::Delivered
    );
    let prices = shop.prices(there, &ids).await;
    assert_eq!(
        (prices[&6], prices[&7], prices[&8], shop.new_reads()),
        (0, 5, 5, 1)
    );

    shop.write(6);
    assert_eq!(refresh(shop.price(here, 9)).await, 6);
    assert_eq!((shop.price(there, 9).await, shop.new_reads()), (6, 1));
}

async fn clearing(here: &Cache, there: &Cache) {
    let (shop, ids) = (Shop::default(), (0..60).collect::<Vec<_>>());
    shop.write(5);
    assert_eq!(here.clear("price").await.unwrap(), Eviction::Delivered);
    assert!(
        shop.prices(there, &ids)
            .await
            .values()
            .all(|price| *price == 5)
    );
    assert_eq!(shop.new_reads(), 60);
}

async fn tags(here: &Cache, there: &Cache) {
    let shop = Shop::default();
    let reads_for_all = async |cache| {
        join_all(NAMES.map(|name| shop.label(cache, name))).await;
        shop.new_reads()
    };
    assert_eq!(reads_for_all(here).await, NAMES.len());
    assert_eq!(reads_for_all(there).await, 0);
    for name in NAMES {
        here.evict_tag(key!("name:{name}")).await.unwrap();
        assert_eq!(reads_for_all(there).await, 1);
    }
    here.evict_tag(key!("labels")).await.unwrap();
    assert_eq!(reads_for_all(there).await, NAMES.len());
}

async fn stale_values(here: &Cache, there: &Cache) {
    let read = async |cache: &Cache, gate: &Gate, result: Result<u32, &'static str>| {
        let options = Options::new()
            .ttl(Duration::from_millis(1))
            .stale(Duration::from_mins(1));
        let body = || async move {
            gate.pass().await;
            result
        };
        cache.get_or_load("old", key!(1), options, body).await
    };
    let (open, held) = (Gate::opened(), Gate::default());
    assert_eq!(read(here, &open, Ok(1)).await, Ok(1));
    eventually("it is stale", async || {
        here.inspect("old", key!(1)).await.unwrap().unwrap().state == EntryState::Stale
    })
    .await;
    let meanwhile = async {
        held.reached_by(1).await;
        let served = read(there, &open, Ok(2)).await;
        held.open();
        served
    };
    let served = tokio::join!(read(here, &held, Err("the database is down")), meanwhile);
    assert_eq!(served, (Ok(1), Ok(1)));
}

pub async fn local_copies(here: &Cache, there: &Cache) {
    let shop = Shop::default();
    for id in 0..6 {
        shop.until_local(here, id).await;
        shop.write(id + 1);
        there.evict("near", key!(id)).await.unwrap();
        shop.until_near_is(here, id, id + 1).await;
        shop.until_local(here, id).await;
        assert_eq!(shop.new_reads(), 2);
    }
    shop.write(9);
    there.evict_tag(key!("near")).await.unwrap();
    for id in 0..6 {
        shop.until_near_is(here, id, 9).await;
    }
    assert_eq!(shop.new_reads(), 6);
}

/// Enough for a Redis that loses nothing.
struct Forgetful;

#[async_trait::async_trait]
impl Checkpoint for Forgetful {
    async fn reserve(
        &self,
        _: &str,
        above: u64,
        count: u64,
    ) -> Result<u64, Box<dyn std::error::Error + Send + Sync>> {
        Ok(above + count)
    }
}

pub async fn serials(here: &Cache, there: &Cache) {
    for name in NAMES {
        let serial = |cache| {
            Serial::new(cache, name, "{date:%Y}-{seq:2}")
                .unwrap()
                .accept_data_loss()
        };
        let first = serial(here).within(name).next_for(name).await.unwrap();
        assert_eq!(
            serial(there).within(name).next_for(name).await.unwrap(),
            first
        );
        let second = serial(there).within(name).next().await.unwrap();
        assert_eq!((&first[4..], &second[4..]), ("-01", "-02"));
    }
    let blocks = Serial::new(here, "blocks", "{seq:1}").unwrap();
    let blocks = blocks.checkpoint(Forgetful, 2).unwrap();
    for number in ["1", "2", "3"] {
        assert_eq!(blocks.next().await.unwrap(), number);
    }
}

pub async fn stock(here: &Cache, there: &Cache) {
    for name in NAMES {
        let stock = Stock::new(here, name)
            .per_buyer(1)
            .hold_for(Duration::from_hours(1));
        let sale = async { anyhow::Ok(Sale::new(1, 5).bought("bo", 1)) };
        assert!(stock.rebuild(sale).await.unwrap());
        let dropped = reserve(&stock, name).await;
        let refusal = stock.reserve("bo", 1).await.unwrap();
        assert_eq!(refusal, Reserve::LimitReached { allowed: 0 });
        let status = stock.release(dropped.id()).await.unwrap();
        assert!(matches!(status, Status::Failed(_)));
        stock.restock(1).await.unwrap();
        assert_eq!(Stock::new(there, name).remaining().await.unwrap(), 6);
    }
    let stock = Stock::new(here, "phone").accept_data_loss();
    stock.load(5).await.unwrap();
    let sales = async {
        sell(&stock, "ann").await;
        sell(&stock, "bo").await;
    };
    assert_eq!(with_worker(&Stock::new(there, "phone"), sales).await, 2);

    let failing = reserve(&stock, "cy").await;
    let worker = stock
        .worker()
        .retry_after(Duration::from_millis(500))
        .max_attempts(1);
    let set_aside = eventually("it is set aside", async || {
        !stock.list_set_aside().await.unwrap().is_empty()
    });
    let fail = async |_| Err::<Decision, _>("the database is down");
    worker.run(fail, set_aside).await.unwrap();
    assert_eq!(stock.requeue(failing.id()).await.unwrap(), Status::Queued);
    let counts = stock.counts().await.unwrap().unwrap();
    assert_eq!([counts.remaining, counts.held, counts.sold], [2, 1, 2]);
}

pub async fn codes(here: &Cache, there: &Cache) {
    for name in NAMES {
        let Issue::Issued(code) = Codes::new(here, name).issue(name).await.unwrap() else {
            panic!("no code for {name}");
        };
        let codes = Codes::new(there, name);
        let wrong: String = code
            .chars()
            .map(|digit| if digit == '0' { '1' } else { '0' })
            .collect();
        assert_eq!(codes.verify(name, &wrong).await.unwrap(), Verdict::Wrong);
        assert_eq!(codes.verify(name, &code).await.unwrap(), Verdict::Accepted);
        assert_eq!(codes.verify(name, &code).await.unwrap(), Verdict::NoCode);
    }
}
