//! Row tags with each kind of call.

use std::{collections::HashMap, time::Duration};

use cache_runtime::{CacheEntry, depends_on, redis_cache};
use futures_util::future::join_all;
use tests::{Engine, Gate, eventually, until_local};

use crate::shop::{Db, ProductRow, Shop, cheapest_first, following, price};

on_every_engine!(
    processes_share_entries_and_deliveries,
    a_crowd_loads_once_after_a_write,
    a_commit_during_a_load_is_seen_by_the_next_call,
    a_batch_reloads_only_the_changed_rows,
    a_typed_entry_has_row_tags,
    a_body_can_name_rows_as_it_finds_them,
    an_outer_entry_follows_the_rows_of_inner_calls,
    a_local_copy_never_outlives_a_commit,
    a_local_copy_of_an_outer_entry_never_outlives_a_commit,
    a_lagging_function_is_brought_up_to_date_by_catch_up,
    a_lagging_function_catches_up_by_itself,
    a_load_does_not_build_on_a_lagging_value,
    refresh_ahead_does_not_hide_a_commit,
    stale_does_not_hide_a_commit,
);

async fn processes_share_entries_and_deliveries(engine: Engine) {
    let shop = Shop::open(engine).await;
    shop.warm(1).await;
    let other = shop.other_cache().await;
    assert_eq!(shop.price_in(&other, 1).await, (Some(100), 0));
    for price in 1..20 {
        shop.set_price(1, price).await;
        assert_eq!(shop.price_in(&other, 1).await, (Some(price), 1));
        assert_eq!(shop.price(1).await.0, Some(price));
    }
    // Two scans that overlap may both deliver a change.
    assert!(shop.db.runs.count() < 25, "{}", shop.db.runs.count());
}

async fn a_crowd_loads_once_after_a_write(engine: Engine) {
    let shop = Shop::open(engine).await;
    shop.warm(1).await;
    shop.set_price(1, 150).await;
    let (prices, runs) = shop
        .call(join_all((0..100).map(|_| price(&shop.db, 1))))
        .await;
    assert!(prices.into_iter().all(|price| price.unwrap() == Some(150)));
    assert_eq!(runs, 1);
}

async fn a_commit_during_a_load_is_seen_by_the_next_call(engine: Engine) {
    #[redis_cache(prefix = "price", key = "{id}", tags = [ProductRow { id }])]
    async fn held_price(db: &Db, gate: &Gate, id: i64) -> Option<i64> {
        let price = db.price(id).await.unwrap();
        gate.pass().await;
        price
    }
    let (shop, gate) = (Shop::open(engine).await, Gate::default());
    let early = shop.cache.scope(held_price(&shop.db, &gate, 1));
    let late = async {
        gate.reached_by(1).await;
        shop.set_price(1, 150).await;
        assert_eq!(shop.price(1).await, (Some(150), 1));
        gate.open();
    };
    assert_eq!(tokio::join!(early, late).0, Some(100));
    assert_eq!(shop.price(1).await, (Some(150), 0));
}

async fn a_batch_reloads_only_the_changed_rows(engine: Engine) {
    #[redis_cache(prefix = "prices", batch = id in ids, key = "{id}", tags = [ProductRow { id: *id }], local = "1m")]
    async fn prices(db: &Db, ids: &[i64]) -> HashMap<i64, i64> {
        db.prices(ids).await
    }
    let shop = Shop::open(engine).await;
    let all = || shop.call(prices(&shop.db, &[1, 2, 3]));
    assert_eq!([all().await.1, all().await.1], [3, 0]);
    until_local(&shop.cache, "prices", all).await;
    shop.set_price(2, 250).await;
    let local_hits = || shop.cache.stats().prefix("prices").local_hits;
    let before = local_hits();
    assert_eq!(all().await, ([(1, 100), (2, 250), (3, 300)].into(), 1));
    assert_eq!((local_hits() - before, shop.db.runs.count()), (2, 4));
}

async fn a_typed_entry_has_row_tags(engine: Engine) {
    #[derive(CacheEntry)]
    #[cache(prefix = "typed", value = Option<i64>, tags = [ProductRow { id: self.id }], max_lag = 0)]
    struct PriceEntry {
        id: i64,
    }
    #[redis_cache(entry = PriceEntry { id })]
    async fn typed(db: &Db, id: i64) -> Option<i64> {
        db.price(id).await.unwrap()
    }
    let shop = Shop::open(engine).await;
    // The entry's own `max_lag` comes before the database's.
    let cache = following(
        shop.redis.builder(),
        &shop.database.clone().max_lag(Duration::from_hours(1)),
    )
    .await;
    let call = || shop.count(&cache, typed(&shop.db, 1));
    assert_eq!(
        [call().await, call().await],
        [(Some(100), 1), (Some(100), 0)]
    );
    shop.set_price(1, 150).await;
    assert_eq!(cache.peek(PriceEntry { id: 1 }).await.unwrap(), None);
    assert_eq!(call().await, (Some(150), 1));
}

async fn a_body_can_name_rows_as_it_finds_them(engine: Engine) {
    #[redis_cache(prefix = "found", skip(db))]
    async fn found(db: &Db) -> Option<i64> {
        let price = db.price(1).await.unwrap();
        depends_on(ProductRow { id: 1 });
        price
    }
    #[redis_cache(prefix = "told", skip(db), value_tags = |pair| [ProductRow { id: pair.0 }])]
    async fn told(db: &Db) -> (i64, Option<i64>) {
        (1, db.price(1).await.unwrap())
    }
    let shop = Shop::open(engine).await;
    let both = || shop.call(async { [found(&shop.db).await, told(&shop.db).await.1] });
    eventually("both are cached", async || both().await.1 == 0).await;
    shop.set_price(2, 250).await;
    assert_eq!(both().await, ([Some(100); 2], 0));
    shop.set_price(1, 150).await;
    assert_eq!(both().await, ([Some(150); 2], 2));
    eventually("both are cached", async || both().await.1 == 0).await;
    // A bulk change evicts only the reset tag.
    shop.add_products(3000).await;
    assert_eq!(both().await.1, 2);
}

async fn total(db: &Db, category: i64) -> i64 {
    db.runs.record();
    let mut total = 0;
    for id in cheapest_first(db, category).await {
        total += price(db, id).await.unwrap().unwrap();
    }
    total
}

async fn an_outer_entry_follows_the_rows_of_inner_calls(engine: Engine) {
    #[redis_cache(prefix = "page", skip(db))]
    async fn page(db: &Db) -> i64 {
        total(db, 1).await
    }
    let shop = Shop::open(engine).await;
    assert_eq!(shop.call(page(&shop.db)).await, (300, 4));
    shop.set_price(3, 1).await;
    assert_eq!(shop.call(page(&shop.db)).await, (300, 0));
    // This process has never run the body, so only the entry tells it of the rows.
    let other = shop.other_cache().await;
    shop.set_price(1, 150).await;
    assert_eq!(shop.count(&other, page(&shop.db)).await, (350, 3));
}

async fn a_local_copy_never_outlives_a_commit(engine: Engine) {
    #[redis_cache(prefix = "near", skip(db), tags = [ProductRow { id }], local = "1m")]
    async fn near(db: &Db, id: i64) -> Option<i64> {
        db.price(id).await.unwrap()
    }
    let shop = Shop::open(engine).await;
    let other = shop.other_cache().await;
    for price in 1..=30 {
        shop.set_price(1, price).await;
        // Half the time another process delivers the change, and only Redis's push tells this one.
        if price % 2 == 0 {
            other.catch_up().await.unwrap();
        }
        until_local(&shop.cache, "near", async || {
            assert_eq!(shop.call(near(&shop.db, 1)).await.0, Some(price));
        })
        .await;
    }
}

async fn a_local_copy_of_an_outer_entry_never_outlives_a_commit(engine: Engine) {
    #[redis_cache(prefix = "near.page", skip(db), local = "1m")]
    async fn page(db: &Db) -> i64 {
        total(db, 2).await
    }
    let shop = Shop::open(engine).await;
    for price in 1..=5 {
        shop.set_price(3, price).await;
        until_local(&shop.cache, "near.page", async || {
            assert_eq!(shop.call(page(&shop.db)).await.0, price);
        })
        .await;
    }
}

#[redis_cache(prefix = "lagging", skip(db), tags = [ProductRow { id }], max_lag = "1h", local = "1m")]
async fn lagging(db: &Db, id: i64) -> Option<i64> {
    db.price(id).await.unwrap()
}

async fn a_lagging_function_is_brought_up_to_date_by_catch_up(engine: Engine) {
    let shop = Shop::open(engine).await;
    for price in 1..=5 {
        shop.set_price(1, price).await;
        shop.cache.catch_up().await.unwrap();
        assert_eq!(shop.call(lagging(&shop.db, 1)).await, (Some(price), 1));
        until_local(&shop.cache, "lagging", async || {
            assert_eq!(shop.call(lagging(&shop.db, 1)).await, (Some(price), 0));
        })
        .await;
    }
}

async fn a_lagging_function_catches_up_by_itself(engine: Engine) {
    let shop = Shop::open(engine).await;
    assert_eq!(shop.call(lagging(&shop.db, 1)).await, (Some(100), 1));
    shop.set_price(1, 150).await;
    let is_new = async || shop.call(lagging(&shop.db, 1)).await.0 == Some(150);
    eventually("a scan has delivered it", is_new).await;
    assert_eq!(shop.db.runs.count(), 2);
}

async fn a_load_does_not_build_on_a_lagging_value(engine: Engine) {
    #[redis_cache(prefix = "on.lagging", skip(db), cascade = false)]
    async fn outer(db: &Db, round: i64) -> Option<i64> {
        lagging(db, 1).await
    }
    let shop = Shop::open(engine).await;
    for price in 1..=5 {
        shop.set_price(1, price).await;
        assert_eq!(shop.call(outer(&shop.db, price)).await, (Some(price), 1));
    }
}

async fn refresh_ahead_does_not_hide_a_commit(engine: Engine) {
    #[redis_cache(prefix = "ahead", skip(db), tags = [ProductRow { id }], ttl = "1m", refresh_ahead = "59999ms")]
    async fn ahead(db: &Db, id: i64) -> Option<i64> {
        db.price(id).await.unwrap()
    }
    let shop = Shop::open(engine).await;
    for price in 1..=10 {
        shop.set_price(1, price).await;
        let misses = shop.cache.stats().prefix("ahead").misses;
        let reloads = || shop.db.runs.count() as u64 - shop.cache.stats().prefix("ahead").misses;
        let before = reloads();
        eventually("a hit has started a reload", async || {
            assert_eq!(shop.call(ahead(&shop.db, 1)).await.0, Some(price));
            reloads() > before
        })
        .await;
        assert_eq!(shop.cache.stats().prefix("ahead").misses, misses + 1);
    }
}

async fn stale_does_not_hide_a_commit(engine: Engine) {
    #[redis_cache(prefix = "covered", key = "{id}", tags = [ProductRow { id }], stale = "1h")]
    async fn covered(db: &Db, id: i64, fails: bool) -> Result<Option<i64>, &'static str> {
        let price = db.price(id).await.unwrap();
        if fails { Err("failed") } else { Ok(price) }
    }
    let shop = Shop::open(engine).await;
    assert_eq!(
        shop.call(covered(&shop.db, 1, false)).await,
        (Ok(Some(100)), 1)
    );
    assert_eq!(
        shop.call(covered(&shop.db, 1, true)).await,
        (Ok(Some(100)), 0)
    );
    shop.set_price(1, 150).await;
    assert_eq!(
        shop.call(covered(&shop.db, 1, true)).await,
        (Err("failed"), 1)
    );
}
