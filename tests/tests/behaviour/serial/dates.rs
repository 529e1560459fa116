//! Midnight and daylight saving on the server's real clock, in zones made to have them now.

use std::collections::BTreeMap;

use cache_runtime::{Cache, ErrorKind::InvalidInput, serial::Serial};
use futures_util::future::join_all;
use jiff::Timestamp;
use tests::{Proxy, Redis};

use super::support::{Table, assert_fails, now, serial, wait_until, zone_with_midnight_at};
use crate::support::cache_through;

/// Time for a busy machine to get to the first number.
const SOON: i64 = 4;

/// Takes numbers from several clients until `end`, and gives each date's in order.
async fn take_until(
    redis: &Redis,
    end: i64,
    build: impl Fn(&Cache) -> Serial,
) -> BTreeMap<String, Vec<u64>> {
    let client = async |_| {
        let (serial, mut numbers) = (build(&redis.cache()), Vec::new());
        loop {
            let is_last = Timestamp::now().as_second() >= end;
            numbers.push(serial.next().await.unwrap());
            if is_last {
                return numbers;
            }
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
    };
    let mut numbers = join_all((0..4).map(client)).await.concat();
    numbers.sort();
    let mut by_date = BTreeMap::<_, Vec<_>>::new();
    for number in numbers {
        let (date, seq) = number.split_once('/').unwrap();
        by_date
            .entry(date.to_owned())
            .or_default()
            .push(seq.parse().unwrap());
    }
    by_date
}

fn assert_each_counts_from_one(by_date: &BTreeMap<String, Vec<u64>>) {
    for (date, seqs) in by_date {
        assert!(
            seqs.iter().copied().eq(1..=seqs.len() as u64),
            "{date}: {seqs:?}"
        );
    }
}

fn daily(cache: &Cache, zone: &str) -> Serial {
    serial(cache, "{date:%Y%m%d}/{seq:6}")
        .time_zone(zone)
        .unwrap()
}

#[tokio::test]
async fn the_counter_restarts_at_midnight_with_or_without_a_checkpoint() {
    let (redis, table) = (Redis::start(), Table::new());
    let midnight = now(&redis) + SOON;
    let (zone, days) = zone_with_midnight_at(midnight);
    let in_blocks = |cache: &Cache| {
        daily(cache, &zone)
            .within("blocks")
            .checkpoint(table.clone(), 20)
            .unwrap()
    };
    let (bare, checkpointed) = tokio::join!(
        take_until(&redis, midnight + 1, |cache| daily(cache, &zone)),
        take_until(&redis, midnight + 1, in_blocks),
    );
    for by_date in [bare, checkpointed] {
        assert!(by_date.keys().eq(&days));
        assert_each_counts_from_one(&by_date);
    }
}

#[tokio::test]
async fn midnight_changes_a_late_request_but_no_number_already_taken() {
    let redis = Redis::start();
    let (slow_out, slow_back) = (Proxy::to(&redis).await, Proxy::to(&redis).await);
    let midnight = now(&redis) + SOON;
    let (zone, [today, tomorrow]) = zone_with_midnight_at(midnight);
    let direct = daily(&redis.cache(), &zone);
    assert_eq!(
        direct.next_for("case").await.unwrap(),
        format!("{today}/000001")
    );

    let (request, reply) = (
        slow_out.hold_request(":counter:"),
        slow_back.hold_reply_to(":counter:"),
    );
    let [late, resent] = [&slow_out, &slow_back].map(|proxy| daily(&cache_through(proxy), &zone));
    let (late, resent, ()) = tokio::join!(late.next(), resent.next(), async {
        request.reached_by(1).await;
        reply.reached_by(1).await;
        wait_until(&redis, midnight).await;
        request.open();
        slow_back.cut();
    });
    assert_eq!(resent.unwrap(), format!("{today}/000002"));
    assert_eq!(late.unwrap(), format!("{tomorrow}/000001"));
    assert_eq!(
        direct.next_for("case").await.unwrap(),
        format!("{today}/000001")
    );
    assert_eq!(direct.next().await.unwrap(), format!("{tomorrow}/000002"));
}

#[tokio::test]
async fn seconds_that_come_twice_when_the_clocks_go_back_keep_counting() {
    let redis = Redis::start();
    let change = now(&redis) + SOON;
    // Summer time is 3 s ahead of UTC. It began an hour ago, and ends at `change`.
    let rule = |wall| {
        let wall = Timestamp::from_second(wall).unwrap();
        let day: u16 = wall.strftime("%j").to_string().parse().unwrap();
        format!("{}/{}", day - 1, wall.strftime("%T"))
    };
    let zone = format!(
        "WIN0SUM-0:00:03,{},{}",
        rule(change - 3600),
        rule(change + 3)
    );
    let build = |cache: &Cache| {
        serial(cache, "{date:%F %T}/{seq:6}")
            .time_zone(&zone)
            .unwrap()
    };
    let by_date = take_until(&redis, change + 2, build).await;

    assert_each_counts_from_one(&by_date);
    let print = |wall| {
        Timestamp::from_second(wall)
            .unwrap()
            .strftime("%F %T")
            .to_string()
    };
    assert!(by_date.contains_key(&print(change + 2)));
    assert!(
        !by_date.contains_key(&print(change + 5)),
        "the clocks didn't go back"
    );
    assert!(
        !by_date.contains_key(&print(change - 2)),
        "the clocks weren't ahead"
    );
}

#[tokio::test]
async fn the_date_is_printed_in_the_chosen_zone_or_else_in_utc() {
    let redis = Redis::start();
    for (zone, ahead) in [
        (None, 0),
        (Some("Asia/Shanghai"), 480),
        (Some(" asia/kolkata "), 330),
        (Some("+08:00"), 480),
        (Some("-0330"), -210),
        (Some("UTC"), 0),
    ] {
        let mut clock = serial(&redis.cache(), "{date:%FT%TZ} {seq:1}");
        if let Some(zone) = zone {
            clock = clock.time_zone(zone).unwrap();
        }
        let (before, number, after) = (now(&redis), clock.next().await.unwrap(), now(&redis));
        let printed: Timestamp = number.split_once(' ').unwrap().0.parse().unwrap();
        assert!(
            (before..=after).contains(&(printed.as_second() - ahead * 60)),
            "{zone:?}"
        );
    }
}

#[test]
fn a_zone_that_is_unknown_or_easily_misread_is_refused() {
    for zone in [
        "",
        "Mars/Olympus",
        "UTC+8",
        "GMT+08:00",
        "8",
        "+99:00",
        "a,b",
    ] {
        let result = serial(&Cache::disabled(), "{seq:1}").time_zone(zone);
        assert_fails(result, InvalidInput, "such as +08:00");
    }
}
