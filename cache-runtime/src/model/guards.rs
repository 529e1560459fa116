//! The search can fail: without any one guard, it finds a run that breaks a promise.

use super::{
    driver::Violation::{self, Deadlock, ExtraLoad, StaleRead},
    entry::Age,
    scenario::{
        Disturbance::{BodyError, Expiry, KeyEviction, LostReply, TagEviction, WaitTimeout},
        Guard, NEW_DEPLOYS, Scenario, batch, page, part_for, put, reader,
    },
    search::search,
};
use crate::protocol::Purpose;

/// The scenario passes with the guard. Without it, the shortest counter-example has these steps in this
/// order, among others.
#[track_caller]
fn assert_needed(guard: Guard, scenario: Scenario, violation: Violation, steps: &[&str]) {
    if let Err(found) = search(&scenario) {
        panic!("with the guard: {found}");
    }
    let Err(found) = search(&Scenario {
        missing: Some(guard),
        ..scenario
    }) else {
        panic!("the promises hold without {guard:?}");
    };
    println!("{found}");
    assert_eq!(found.violation, violation);
    let mut trace = found.trace.iter();
    for step in steps {
        assert!(trace.any(|line| line.contains(step)), "{step} is missing");
    }
}

#[test]
fn a_store_must_check_its_token() {
    let scenario = Scenario::new(&[0, 1].map(reader), &[KeyEviction]);
    let steps = ["Acquire", "EvictKey", "RunBody", "Read"];
    assert_needed(Guard::StoreChecksToken, scenario, StaleRead, &steps);
}

#[test]
fn a_waiter_must_join_by_token_and_not_by_key() {
    let scenario = Scenario::new(&[0, 0, 1].map(reader), &[KeyEviction]);
    let steps = ["Acquire", "EvictKey", "Acquire", "Wait", "RunBody"];
    assert_needed(Guard::JoinByToken, scenario, StaleRead, &steps);
}

#[test]
fn a_reader_must_check_the_stamp() {
    let scenario = Scenario::new(&[0, 0, 1].map(reader), &[TagEviction]);
    assert_needed(
        Guard::StampIsChecked,
        scenario,
        StaleRead,
        &["EvictTag", "Read"],
    );
}

#[test]
fn an_unanswered_acquire_must_count_as_not_granted() {
    let scenario = Scenario::new(&[0, 1].map(reader), &[LostReply, KeyEviction]);
    let steps = [
        "Acquire(Create), reply lost",
        "EvictKey",
        "RunLate",
        "RunBody",
    ];
    assert_needed(Guard::UnansweredIsNotGranted, scenario, StaleRead, &steps);
}

#[test]
fn a_new_lease_must_be_set_with_nx() {
    let scenario = Scenario::new(&[0, 1].map(reader), &[]);
    let steps = ["Acquire(Create)", "Acquire(Create)"];
    assert_needed(Guard::CreateOnlyIfAbsent, scenario, ExtraLoad, &steps);
}

#[test]
fn a_takeover_must_find_the_slow_lease() {
    let scenario = Scenario::new(&[0, 0, 1].map(reader), &[WaitTimeout, KeyEviction]);
    let steps = ["EvictKey", "Acquire(TakeOver)", "RunBody"];
    assert_needed(Guard::TakeoverNeedsSlowLease, scenario, StaleRead, &steps);
}

#[test]
fn tags_must_be_rechecked_before_a_stale_value_covers_a_failure() {
    let scenario = Scenario::new(&[reader(0)], &[TagEviction, BodyError]).with_stale_value();
    let steps = ["Acquire(Beside)", "EvictTag", "Check(Stale)"];
    assert_needed(
        Guard::TagsAreRechecked,
        scenario,
        Violation::EvictedValueCoversFailure,
        &steps,
    );
}

#[test]
fn a_put_that_lost_its_lease_must_evict() {
    let scenario = Scenario::new(&[reader(0), reader(1), put(0)], &[Expiry]);
    let steps = ["Acquire(Swap)", "Expire", "Evict", "Read"];
    assert_needed(Guard::UnstoredPutEvicts, scenario, StaleRead, &steps);
}

#[test]
fn without_a_lease_a_caller_must_share_only_later_loads() {
    let scenario = Scenario::new(&[0, 0].map(reader), &[LostReply, LostReply, KeyEviction]);
    let steps = ["Share", "EvictKey", "Share", "RunBody"];
    assert_needed(Guard::ShareOnlyLaterLoads, scenario, StaleRead, &steps);
}

#[test]
fn a_batch_must_let_later_keys_go_before_it_waits() {
    let scenario = Scenario::new(&[0, 1].map(batch), &[]).untagged();
    assert_needed(
        Guard::LaterKeysAreLetGo,
        scenario,
        Deadlock,
        &["key 1: Acquire", "key 0: Acquire"],
    );
}

#[test]
fn keeping_another_deploys_value_must_find_the_key_unchanged() {
    for new in NEW_DEPLOYS {
        let scenario = Scenario::new(&[reader(0), reader(1).of(new)], &[KeyEviction]);
        let steps = ["EvictKey", "Acquire(Replace)", "Read"];
        let scenario = scenario.holding(Age::FreshOnly);
        assert_needed(Guard::KeepingNeedsUnchangedKey, scenario, StaleRead, &steps);
    }
}

#[test]
fn a_hit_must_check_its_dependencies() {
    for (eviction, step) in [(KeyEviction, "EvictKey(0)"), (TagEviction, "EvictTag")] {
        let scenario = Scenario::new(&[page(0), part_for(0, 0), page(1)], &[eviction]);
        let (scenario, steps) = (scenario.with_cascade(), [step, "key 1: Check"]);
        assert_needed(Guard::DependenciesAreChecked, scenario, StaleRead, &steps);
    }
}

#[test]
fn a_page_must_not_be_stored_unless_its_part_was() {
    let scenario = Scenario::new(&[page(0), part_for(0, 0), page(1)], &[KeyEviction]);
    let (scenario, steps) = (scenario.with_cascade(), ["RunBody", "EvictKey(0)", "Read"]);
    assert_needed(Guard::UnstoredPartRefusesPage, scenario, StaleRead, &steps);
}

#[test]
fn a_value_tag_must_be_older_than_the_load() {
    let scenario = Scenario::new(&[0, 1].map(reader), &[TagEviction]).with_value_tag();
    let steps = ["Acquire", "EvictTag", "RunBody", "Check"];
    assert_needed(Guard::ValueTagIsOlderThanLoad, scenario, StaleRead, &steps);
}

#[test]
fn a_fill_must_find_that_nothing_was_removed_since_its_query() {
    for (eviction, step) in [(KeyEviction, "EvictKey(0)"), (TagEviction, "EvictTag")] {
        let scenario = Scenario::new(&[reader(0).to(Purpose::Fill), reader(1)], &[eviction]);
        assert_needed(
            Guard::FillNeedsNoRemoval,
            scenario,
            StaleRead,
            &[step, "RunBody", "Read"],
        );
    }
}
