//! What the operations give when nothing goes wrong.

use std::{collections::HashSet, time::Duration};

use cache_runtime::{
    Cache,
    ErrorKind::{CounterFull, Disabled, InvalidInput},
    serial::Serial,
};
use tests::{Proxy, Redis, eventually};

use super::support::{Table, assert_fails, plain, serial, take, zone_at_noon};
use crate::support::cache_through;

#[tokio::test]
async fn an_order_number_has_its_date_its_count_and_random_digits() {
    let redis = Redis::start();
    let (zone, today) = zone_at_noon(&redis);
    let orders = serial(&redis.cache(), "OR{date:%Y%m%d}{seq:6}{random:3}");
    let orders = orders.time_zone(zone).unwrap();
    let mut numbers = vec![orders.next().await.unwrap()];
    numbers.extend(orders.next_many(300).await.unwrap());

    let mut endings = HashSet::new();
    for (seq, number) in (1..).zip(&numbers) {
        let ending = number.strip_prefix(&format!("OR{today}{seq:06}")).unwrap();
        assert!(
            ending.len() == 3 && ending.parse::<u16>().is_ok(),
            "{number}"
        );
        endings.insert(ending);
    }
    assert!(endings.len() > 150);
    assert!(endings.iter().any(|ending| ending.starts_with('0')));
}

#[tokio::test]
async fn every_name_and_chain_of_scopes_counts_alone() {
    let redis = Redis::start();
    let cache = redis.cache();
    let root = plain(&cache);
    let mut serials = vec![
        root.clone(),
        root.within("a").within("b"),
        root.within("b").within("a"),
        Serial::new(&cache, "order:a", "{seq:4}").unwrap(),
        plain(&redis.builder().namespace("other").build().unwrap()),
    ];
    let scopes = [
        "a", "A", "a:b", "a%3Ab", "a-b", "all", "}{", "* \n\0'", "华东",
    ];
    serials.extend(scopes.map(|scope| root.within(scope)));
    for serial in &serials {
        assert_eq!(take(serial, 1).await, [1], "{serial:?}");
        for (id, expected) in [("b", "0002"), ("a:b", "0003"), ("b", "0002")] {
            assert_eq!(serial.next_for(id).await.unwrap(), expected, "{serial:?}");
        }
    }
}

#[tokio::test]
async fn scopes_that_print_alike_never_print_the_same_number() {
    let redis = Redis::start();
    let files = serial(&redis.cache(), "{scope}/{seq:2}");
    let (nested, single) = (files.within("a").within("b"), files.within("a-b"));
    assert_eq!(nested.next_for("case").await.unwrap(), "a-b/01");
    assert_eq!(single.next_for("case").await.unwrap(), "a-b/02");
    assert_eq!(files.within("%d {x}").next().await.unwrap(), "%d {x}/01");
}

#[tokio::test]
async fn an_id_keeps_its_whole_number_with_others_in_between() {
    let redis = Redis::start();
    let build = || serial(&redis.cache(), "{seq:2}-{random:12}");
    let first = build().next_for("case-1").await.unwrap();
    assert!(build().next_for("case-2").await.unwrap().starts_with("02-"));
    assert_eq!(build().next_for("case-1").await.unwrap(), first);
    assert!(build().next().await.unwrap().starts_with("03-"));
}

#[tokio::test]
async fn an_id_is_forgotten_after_the_set_time() {
    let redis = Redis::start();
    let brief = plain(&redis.cache()).remember_for(Duration::from_millis(50));
    let brief = brief.unwrap();
    assert_eq!(brief.next_for("case").await.unwrap(), "0001");
    eventually("the id is forgotten", async || {
        brief.next_for("case").await.unwrap() == "0002"
    })
    .await;
}

#[tokio::test]
async fn a_full_counter_is_an_error_until_the_pattern_is_widened() {
    let redis = Redis::start();
    let narrow = serial(&redis.cache(), "{seq:1}");
    assert_eq!(narrow.next_for("case").await.unwrap(), "1");
    assert_eq!(
        narrow.next_many(6).await.unwrap(),
        ["2", "3", "4", "5", "6", "7"]
    );
    assert_fails(narrow.next_many(3).await, CounterFull, "has 2 left");
    assert_eq!(take(&narrow, 2).await, [8, 9]);
    assert_fails(narrow.next().await, CounterFull, "has 0 left");
    assert_fails(narrow.next_for("other").await, CounterFull, "order:all");
    assert_eq!(narrow.next_for("case").await.unwrap(), "1");
    assert_eq!(take(&plain(&redis.cache()), 1).await, [10]);
}

#[tokio::test]
async fn the_largest_numbers_are_exact() {
    let redis = Redis::start();
    let cache = redis.cache();
    let wide = serial(&cache, "{seq:20}");
    for wide in [
        wide.within("blocks").checkpoint(Table::new(), 10).unwrap(),
        wide,
    ] {
        wide.start_above(999_999_999_999_996).await.unwrap();
        assert_eq!(wide.next().await.unwrap(), "00000999999999999997");
        let last = ["00000999999999999998", "00000999999999999999"];
        assert_eq!(wide.next_many(2).await.unwrap(), last);
        assert_fails(wide.next().await, CounterFull, "has 0 left");
    }
}

#[tokio::test]
async fn starting_above_a_number_never_lowers_the_counter() {
    let redis = Redis::start();
    let (zone, today) = zone_at_noon(&redis);
    let files = serial(&redis.cache(), "{date:%Y%m%d}{seq:5}");
    let files = files.time_zone(zone).unwrap();
    for expected in ["04712", "04713"] {
        files.start_above(4711).await.unwrap();
        assert_eq!(files.next().await.unwrap(), format!("{today}{expected}"));
    }
    assert_eq!(
        files.within("east").next().await.unwrap(),
        format!("{today}00001")
    );
}

#[tokio::test]
async fn an_operation_is_one_round_trip() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let orders = serial(&cache_through(&proxy), "{date:%Y%m%d}{seq:4}");
    let orders = orders.time_zone(zone_at_noon(&redis).0).unwrap();
    for orders in [
        orders
            .within("blocks")
            .checkpoint(Table::new(), 10)
            .unwrap(),
        orders,
    ] {
        orders.next().await.unwrap();
        let before = proxy.requests_with(":counter:").len();
        orders.next().await.unwrap();
        orders.next_for("case").await.unwrap();
        orders.next_many(5).await.unwrap();
        assert_eq!(proxy.requests_with(":counter:").len() - before, 3);
    }
}

#[tokio::test]
async fn bad_input_is_named_and_writes_nothing() {
    let redis = Redis::start();
    let (cache, long) = (redis.cache(), "x".repeat(257));
    let good = plain(&cache);
    let refused = |result: Result<(), _>, cause| assert_fails(result, InvalidInput, cause);
    refused(
        Serial::new(&cache, "", "{seq:1}").map(drop),
        "name is empty",
    );
    refused(Serial::new(&cache, &long, "{seq:1}").map(drop), "257 bytes");
    refused(good.within("").next().await.map(drop), "scope is empty");
    refused(good.within(&long).start_above(1).await, "257 bytes");
    let deep = (0..9).fold(good.clone(), |serial, _| serial.within("a"));
    refused(deep.next().await.map(drop), "8 deep");
    refused(
        serial(&cache, "{scope}{seq:1}").next().await.map(drop),
        "`within`",
    );
    refused(good.next_for("").await.map(drop), "id is empty");
    refused(good.next_for(&long).await.map(drop), "257 bytes");
    refused(good.next_many(0).await.map(drop), "from 1 to 10000");
    refused(
        good.next_many(usize::MAX).await.map(drop),
        "from 1 to 10000",
    );
    refused(good.start_above(10_000).await, "from 0 to 9999");
    for time in [Duration::ZERO, Duration::MAX] {
        refused(good.clone().remember_for(time).map(drop), "`remember_for`");
    }
    for size in [0, u64::MAX] {
        refused(
            good.clone().checkpoint(Table::new(), size).map(drop),
            "block size",
        );
    }
    assert_eq!(redis.keys(), [""; 0]);
}

#[tokio::test]
async fn a_disabled_cache_gives_no_numbers() {
    assert_fails(plain(&Cache::disabled()).next().await, Disabled, "disabled");
}

#[test]
fn calls_can_be_spawned_on_a_runtime_without_timers() {
    let redis = Redis::start();
    let orders = Table::new().serial(&redis.cache());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let tasks = [orders.clone(), orders].map(|orders| {
        runtime.spawn(async move {
            orders.start_above(7).await?;
            orders.next_many(2).await?;
            orders.next().await?;
            orders.next_for("case").await
        })
    });
    let [one, other] = tasks.map(|task| runtime.block_on(task).unwrap().unwrap());
    assert_eq!(one, other);
}
