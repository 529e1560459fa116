//! Dates that a real server's clock can't be made to show.

use std::collections::HashMap;

use proptest::{prelude::*, sample, test_runner::RngSeed};

use super::*;
use crate::serial::pattern::Pattern;

fn calendar(format: &str, zone: &str) -> Option<Calendar> {
    let pattern = Pattern::parse(&format!("{{date:{format}}}{{seq:1}}")).ok()?;
    Some(Calendar::new(
        pattern.date().clone(),
        parse_zone(zone).unwrap(),
    ))
}

fn time(text: &str) -> i64 {
    text.parse::<Timestamp>().unwrap().as_second()
}

const NEW_YORK: &str = "EST5EDT,M3.2.0,M11.1.0";
/// Its clocks change at midnight, so one day lacks its first hour and another repeats its last.
const SANTIAGO: &str = "<-04>4<-03>,M9.1.6/24,M4.1.6/24";
/// Its clocks go back from 00:01 to the day before.
const ST_JOHNS: &str = "NST3:30NDT,M3.2.0/0:01,M11.1.0/0:01";
const LORD_HOWE: &str = "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0";

#[test]
fn a_day_runs_from_midnight_to_midnight_in_its_zone() {
    let days = calendar("%Y-%m-%d", "+08:00").unwrap();
    let midnight = time("2026-12-31T16:00Z");
    let (before, after) = (days.at(midnight - 1).unwrap(), days.at(midnight).unwrap());
    assert_eq!(
        (&*before.label, &*before.dates[0]),
        ("20261231", "2026-12-31")
    );
    assert_eq!(before.span, midnight - 24 * HOUR..midnight);
    assert_eq!(before.expiry, Some(midnight + 48 * HOUR));
    assert_eq!((&*after.label, after.span.start), ("20270101", midnight));
}

#[test]
fn a_repeated_hour_has_one_counter() {
    let hours = calendar("%F %H", NEW_YORK).unwrap();
    let labels = ["04:30", "05:30", "06:30", "07:30"].map(|utc| {
        hours
            .at(time(&format!("2026-11-01T{utc}Z")))
            .unwrap()
            .label
            .clone()
    });
    assert_eq!(
        labels,
        ["2026110100", "2026110101", "2026110101", "2026110102"]
    );
}

#[test]
fn a_counter_outlives_a_return_to_the_day_before() {
    let days = calendar("%F", ST_JOHNS).unwrap();
    let [first, between, again] = ["02:29:59", "02:30:30", "03:29:59"]
        .map(|utc| days.at(time(&format!("2026-11-01T{utc}Z"))).unwrap());
    assert_eq!(
        [&first.label, &between.label, &again.label],
        ["20261031", "20261101", "20261031"]
    );
    assert!(first.expiry > Some(again.span.end));
}

/// Mostly formats that are accepted, or that miss one field.
fn formats() -> impl Strategy<Value = String> {
    let directives = [
        "%Y", "%Y", "%Y", "%y", "%G", "%q", "%m", "%m", "%^b", "%d", "%j", "%U", "%W", "%V", "%u",
        "%a", "%H", "%M", "%S", "%F", "%F", "%R", "%T",
    ];
    prop::collection::vec(sample::select(directives.to_vec()), 1..5).prop_map(|all| all.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(6379),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_period_prints_the_zones_date_from_end_to_end(
        format in formats(),
        zone in sample::select(vec![NEW_YORK, SANTIAGO, ST_JOHNS, LORD_HOWE]),
        nth_change in 0..8_usize,
        distance in prop_oneof![-2..2_i64, -2 * HOUR..2 * HOUR, -4000 * HOUR..4000 * HOUR],
    ) {
        let Some(calendar) = calendar(&format, zone) else { return Ok(()) };
        let change = calendar.zone.following("2026-01-01T00:00Z".parse()?).nth(nth_change).unwrap();
        let now = change.timestamp().as_second() + distance;
        let period = calendar.at(now)?;
        prop_assert!(period.span.contains(&now));
        let print = |at| {
            let wall = calendar.zone.to_datetime(Timestamp::from_second(at).unwrap());
            wall.strftime(&format).to_string()
        };
        for at in [period.span.start, now, period.span.end - 1] {
            prop_assert_eq!(&print(at), &period.dates[0]);
        }
        prop_assert_ne!(&print(period.expiry.unwrap()), &period.dates[0]);
    }

    #[test]
    fn an_accepted_date_never_comes_round_again(format in formats()) {
        let Some(calendar) = calendar(&format, "+00:00") else { return Ok(()) };
        let step = calendar.format.step().unwrap();
        // Runs of the finest unit, repeated at each coarser one, would meet any field's cycle.
        let mut times: Vec<i64> = (0..800).map(|day| day * 24 * HOUR).collect();
        times.extend((0..130).flat_map(|n| [n, n * 60, n * HOUR]).filter(|at| at % step == 0));
        times.sort_unstable();
        let mut last_seen = HashMap::new();
        for (place, at) in times.into_iter().enumerate() {
            let printed = calendar.format.print(time("2026-01-01T00:00Z") + at)?;
            let before = last_seen.insert(printed, place);
            prop_assert!(before.is_none_or(|before| before + 1 == place), "again after {at} s");
        }
    }
}

#[cfg(all(feature = "embedded", unix))]
#[tokio::test]
async fn clients_with_wrong_clocks_print_the_servers_date() {
    use crate::{Cache, embedded::Server, serial::Serial};

    let server = Server::start().unwrap();
    let patient = Cache::builder(server.url()).timeout(Duration::from_secs(5));
    let cache = patient.build().unwrap();
    // A zone where it is about noon, so that the date holds still.
    let now = Timestamp::now();
    let zone = format!("{:+03}:00", 12 - TimeZone::UTC.to_datetime(now).hour());
    let today = parse_zone(&zone).unwrap().to_datetime(now).date();
    for (seq, days) in (1..).zip([0, 1, -1, 400, -400]) {
        let serial = Serial::new(&cache, "order", "{date:%F}/{seq:1}").unwrap();
        let serial = serial.time_zone(&zone).unwrap();
        let calendar = &serial.settings.calendar;
        calendar.skew.store(days * 24 * HOUR * 1000, Relaxed);
        assert_eq!(serial.next().await.unwrap(), format!("{today}/{seq}"));
        assert_eq!(calendar.guess().unwrap().dates, [today.to_string()]);
    }
}
