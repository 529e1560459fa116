//! The searches that must find no stale read, no extra load and no deadlock.
//!
//! The body runs once for a key. Each put and each disturbance allows one more run, and a lost poll one
//! for each waiter that it served. Two deploys or a value tag multiply that. After a body has failed, every
//! caller may run its own.
//!
//! So the limit on loads says nothing once it reaches the number of readers. The searches with many
//! readers and few disturbances are the ones that test it.

use super::{
    entry::{Age, Held},
    scenario::{
        Disturbance::{
            self, BodyError, Cancellation, Expiry, KeyEviction, LostReply, TagEviction, WaitTimeout,
        },
        NEW_DEPLOYS, Participant, Scenario, batch, page, part_for, put, reader,
    },
    search::{name, search},
};
use crate::protocol::Purpose;

/// A put is a caller here, and not a disturbance.
const FIVE: [Disturbance; 5] = [KeyEviction, TagEviction, Expiry, LostReply, Cancellation];

const ALL: [Disturbance; 7] = [
    KeyEviction,
    TagEviction,
    Expiry,
    LostReply,
    Cancellation,
    WaitTimeout,
    BodyError,
];

/// How many disturbances the largest searches allow in one run. Two take minutes in a debug build.
const LARGE_SEARCH_LIMIT: usize = if cfg!(debug_assertions) { 1 } else { 2 };

/// Also checks that the search came to these actions, which are what the scenario is for.
#[track_caller]
fn assert_holds(scenario: &Scenario, expected: &[&str]) {
    let began = std::time::Instant::now();
    let searched = search(scenario).unwrap_or_else(|found| panic!("{found}\nin {scenario:?}"));
    println!("{} worlds in {:.1?}", searched.worlds, began.elapsed());
    let reached: Vec<_> = searched.actions.into_iter().map(name).collect();
    for action in expected {
        assert!(reached.iter().any(|name| name == action), "no {action}");
    }
}

#[test]
fn undisturbed_callers_load_once_whatever_the_key_holds() {
    for initial in [Held::Nothing, Held::Foreign, Held::OtherType] {
        let scenario = Scenario::new(&[0, 0, 1, 1].map(reader), &[]);
        assert_holds(
            &Scenario {
                initial,
                ..scenario
            },
            &["Serve(Awaited)", "Serve(Fresh)"],
        );
    }
}

/// With three, the limit after a disturbance would be only one below the number of callers.
#[test]
fn four_readers_load_once_more_for_a_disturbance() {
    let scenario = Scenario::new(&[0, 0, 1, 1].map(reader), &ALL);
    assert_holds(&scenario.at_most(1), &["Share", "Acquire(TakeOver)"]);
}

#[test]
fn two_readers_and_a_put_withstand_all_disturbances_together() {
    for callers in [
        [reader(0), reader(0), put(0)],
        [reader(0), reader(1), put(0)],
    ] {
        let expected = ["Evict", "Share", "Settle(Release)", "Acquire(Replace)"];
        assert_holds(&Scenario::new(&callers, &FIVE), &expected);
    }
}

#[test]
fn three_readers_withstand_any_two_disturbances() {
    for processes in [[0, 0, 0], [0, 0, 1]] {
        let scenario = Scenario::new(&processes.map(reader), &ALL);
        assert_holds(&scenario.at_most(2), &["Share", "Settle(Release)"]);
    }
}

#[test]
fn three_readers_and_a_put_withstand_any_disturbance() {
    let scenario = Scenario::new(&[reader(0), reader(0), reader(1), put(0)], &ALL);
    assert_holds(&scenario.at_most(1), &["Evict", "Acquire(TakeOver)"]);
}

#[test]
#[ignore = "takes minutes, unless built with --release"]
fn three_readers_and_a_put_withstand_any_three_disturbances() {
    let scenario = Scenario::new(&[reader(0), reader(0), reader(1), put(0)], &FIVE).at_most(3);
    assert_holds(
        &scenario,
        &["Evict", "Share", "Settle(Release)", "Acquire(Replace)"],
    );
}

#[test]
fn either_load_may_store_after_a_takeover() {
    let disturbances = [
        WaitTimeout,
        WaitTimeout,
        KeyEviction,
        TagEviction,
        LostReply,
    ];
    let readers = Scenario::new(&[0, 0, 1].map(reader), &disturbances);
    assert_holds(&readers.at_most(3), &["Acquire(TakeOver)"]);
    let with_put = Scenario::new(&[reader(0), reader(1), put(0)], &disturbances);
    assert_holds(&with_put.at_most(3), &["Acquire(TakeOver)", "Evict"]);
}

#[test]
fn overlapping_puts_leave_the_newer_value_or_none() {
    let scenario = Scenario::new(&[reader(0), put(0), put(1)], &ALL);
    assert_holds(&scenario.at_most(2), &["Evict"]);
}

#[test]
fn a_stale_value_is_never_an_evicted_one() {
    let expected = ["Serve(Stale)", "Acquire(Beside)", "Check(Stale)"];
    for callers in [
        [reader(0), reader(0), reader(1)],
        [reader(0), reader(1), put(0)],
    ] {
        assert_holds(
            &Scenario::new(&callers, &ALL)
                .with_stale_value()
                .at_most(LARGE_SEARCH_LIMIT),
            &expected,
        );
    }
}

#[test]
fn an_unread_claim_keeps_the_promises() {
    let eager = |process| Participant {
        expects_a_miss: true,
        ..reader(process)
    };
    let disturbances = [KeyEviction, Expiry, LostReply, Cancellation, WaitTimeout];
    for callers in [
        [eager(0), reader(0), eager(1)],
        [eager(0), eager(1), put(0)],
    ] {
        let scenario = Scenario::new(&callers, &disturbances).untagged();
        assert_holds(
            &scenario.at_most(2),
            &["Acquire(CreateOrRead)", "Serve(Awaited)"],
        );
    }
}

#[test]
fn a_refresh_keeps_the_promises() {
    let refresh = reader(0).to(Purpose::Refresh);
    let scenario = Scenario::new(&[reader(0), refresh, put(1)], &ALL);
    assert_holds(&scenario.at_most(1), &["Acquire(Beside)", "Evict"]);
}

#[test]
fn overlapping_batches_never_deadlock() {
    for process in [0, 1] {
        let scenario = Scenario::new(&[batch(0), batch(process)], &ALL);
        assert_holds(&scenario.at_most(1), &["Settle(Release)"]);
    }
    let second_key = Participant {
        keys: 1..2,
        ..reader(1)
    };
    let scenario = Scenario::new(&[batch(0), batch(1), second_key], &[KeyEviction]);
    assert_holds(&scenario.untagged(), &["Settle(Release)"]);
}

#[test]
fn two_deploys_do_not_keep_replacing_each_other() {
    for new in NEW_DEPLOYS {
        let callers = [reader(0), reader(0), reader(1).of(new), reader(1).of(new)];
        assert_holds(&Scenario::new(&callers, &[]), &["Acquire(Replace)"]);
    }
}

#[test]
fn neither_of_two_deploys_gets_an_evicted_value() {
    for new in NEW_DEPLOYS {
        let readers = [reader(0), reader(1).of(new), reader(1).of(new)];
        for callers in [readers, [reader(0), reader(1).of(new), put(0)]] {
            let scenario = Scenario::new(&callers, &ALL).holding(Age::FreshOnly);
            assert_holds(&scenario.at_most(LARGE_SEARCH_LIMIT), &["Acquire(Replace)"]);
        }
    }
}

#[test]
fn a_page_never_outlives_its_part() {
    let two_builders = [page(0), part_for(0, 0), page(1), part_for(2, 1)];
    let with_put = [page(0), part_for(0, 0), page(0), put(1)];
    for callers in [two_builders, with_put] {
        let scenario = Scenario::new(&callers, &ALL).with_cascade();
        assert_holds(
            &scenario.at_most(1),
            &["Settle(Discard)", "Acquire(Replace)"],
        );
    }
    let scenario = Scenario::new(&[page(0), part_for(0, 0), page(1)], &ALL).with_cascade();
    assert_holds(&scenario.at_most(2), &["Settle(Discard)", "Serve(Awaited)"]);
}

#[test]
fn a_value_never_outlives_its_value_tag() {
    for callers in [
        [reader(0), reader(0), reader(1)],
        [reader(0), reader(1), put(0)],
    ] {
        let scenario = Scenario::new(&callers, &ALL).with_value_tag();
        assert_holds(
            &scenario.at_most(LARGE_SEARCH_LIMIT),
            &["Settle(Release)", "Serve(Fresh)"],
        );
    }
}

#[test]
fn a_reload_ahead_keeps_the_promises() {
    let scenario = Scenario::new(&[reader(0), reader(1), put(0)], &ALL).reloading_ahead();
    let expected = ["ReloadAhead", "Acquire(Beside)", "Settle(ReleaseAndPause)"];
    assert_holds(&scenario.at_most(LARGE_SEARCH_LIMIT), &expected);
}

#[test]
fn a_page_never_outlives_a_part_that_is_being_reloaded() {
    for fourth in [reader(1), put(1)] {
        let scenario = Scenario::new(&[page(0), part_for(0, 0), page(1), fourth], &ALL);
        let scenario = scenario.with_cascade().reloading_ahead();
        assert_holds(&scenario.at_most(1), &["Acquire(Beside)", "Check(Fresh)"]);
    }
}

#[test]
fn a_put_that_wrote_nothing_never_brings_back_an_evicted_value() {
    let callers = [
        reader(0),
        Participant {
            has_unless_err: true,
            ..put(0)
        },
        put(1),
    ];
    let scenario = Scenario::new(&callers, &ALL).holding(Age::FreshOnly);
    assert_holds(&scenario.at_most(2), &["Settle(RestoreReplaced)"]);
}

#[test]
fn a_fill_never_stores_an_evicted_value() {
    let scenario = Scenario::new(&[reader(0), reader(0).to(Purpose::Fill), put(1)], &ALL);
    for scenario in [scenario.clone(), scenario.holding(Age::FreshOnly)] {
        assert_holds(
            &scenario.at_most(2),
            &["Settle(Release)", "Acquire(Replace)"],
        );
    }
}
