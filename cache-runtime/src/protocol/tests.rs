//! The main paths through the step function, and the order of a call's moves.

use std::time::Duration;

use super::{
    Action::{
        self, Acquire, Check, Done, Evict, Fail, MakeTags, Read, RunBody, Serve, Settle, Share,
        Wait,
    },
    BodyEnd, Claim, Content, Encoding, Entry,
    Event::{
        self, Accepted, BodyEnded, Granted, Refused, Settled, Tags, Unreachable, WaitTimedOut,
    },
    FromBody, KeyReading, Kind, Move, NewBody, Outcome, Progress, Purpose, Rules, Served,
    ServerTime, Settlement, Sources, TagsRead, Token,
    action::Patience,
    lease_entry, next_move, value_entry,
};

const ENCODING: Encoding = Encoding::new(1, "json");

const READER: Rules = Rules {
    purpose: Purpose::Read,
    encoding: ENCODING,
    sources: Sources::NONE,
    stale: Duration::ZERO,
    reload_window: Duration::ZERO,
    timeout: Duration::from_millis(500),
};
const STALE_READER: Rules = Rules {
    stale: Duration::from_secs(1),
    ..READER
};
const PUT: Rules = Rules {
    purpose: Purpose::Put,
    ..READER
};

const OURS: Token = Token([1; 16]);
const THEIRS: Token = Token([2; 16]);
const TAGS: &[Token] = &[Token([3; 16])];
const NEW_TAGS: &[Token] = &[Token([4; 16])];

const NOW: u64 = 10_000;

/// The times are when it stops being busy, fresh and usable.
fn entry(kind: u8, times: [u64; 3]) -> Vec<u8> {
    let body = NewBody {
        ttl: Duration::from_secs(5),
        value: b"7",
        ..NewBody::default()
    };
    let mut entry = value_entry(THEIRS, &ENCODING.stamp(TAGS), &body);
    entry[1] = kind;
    entry.splice(
        18..36,
        times
            .iter()
            .flat_map(|time| time.to_be_bytes().into_iter().skip(2)),
    );
    entry
}

fn beside() -> Action {
    Acquire(Claim::Beside(THEIRS.short_name()))
}

/// The events borrow from what is leaked here.
fn loaded() -> Event<'static> {
    Event::Loaded(Box::leak(Box::new(Entry::parse(fresh().leak()).unwrap())))
}

fn fresh() -> Vec<u8> {
    entry(b'V', [0, NOW + 1, NOW + 1])
}

fn stale() -> Vec<u8> {
    entry(b'V', [0, NOW, NOW + 1000])
}

fn lease(token: Token) -> Vec<u8> {
    lease_entry(token, &ENCODING.stamp(TAGS)).to_vec()
}

fn reading<'a>(bytes: Option<&'a [u8]>, tags: Option<&'a [Token]>, now: Option<u64>) -> Event<'a> {
    Event::Read(Box::leak(Box::new(KeyReading {
        content: Content::of(bytes),
        tags: tags.map_or(TagsRead::Incomplete, TagsRead::WithEntry),
        now: now.map(ServerTime),
        era: None,
        is_trusted: true,
    })))
}

fn found(bytes: &[u8]) -> Event<'_> {
    reading(Some(bytes), Some(TAGS), Some(NOW))
}

fn absent() -> Event<'static> {
    reading(None, Some(TAGS), None)
}

fn ended(outcome: Outcome) -> Event<'static> {
    Event::LoadEnded(outcome, Duration::from_millis(300))
}

/// Each event must lead to the action beside it.
#[track_caller]
fn assert_path(rules: Rules, path: &[(Event<'_>, Action)]) {
    assert_path_from(Progress::new(rules.purpose), rules, path);
}

#[track_caller]
fn assert_path_from(mut progress: Progress, rules: Rules, path: &[(Event<'_>, Action)]) {
    for (number, (event, action)) in path.iter().enumerate() {
        assert_eq!(progress.step(&rules, *event), *action, "step {number}");
    }
}

#[test]
fn a_hit_needs_no_clock_unless_the_entry_outlives_its_freshness() {
    let (fresh, stale) = (fresh(), stale());
    let untimed = |bytes| reading(Some(bytes), Some(TAGS), None);
    assert_path(
        READER,
        &[(untimed(&fresh), Serve(Served::Fresh)), (Accepted, Done)],
    );
    assert_path(
        READER,
        &[(untimed(&stale), Read), (found(&stale), beside())],
    );
}

#[test]
fn a_miss_takes_the_lease_and_settles_it_by_how_the_body_ended() {
    for (end, settlement, last) in [
        (BodyEnd::Value, Settlement::Store, Done),
        (BodyEnd::Unstorable, Settlement::Discard, Done),
        (BodyEnd::Error, Settlement::Release, Fail),
        (BodyEnd::Cancelled, Settlement::Release, Done),
    ] {
        assert_path(
            READER,
            &[
                (absent(), Acquire(Claim::Create)),
                (Granted(OURS), RunBody(Some(OURS))),
                (BodyEnded(end), Settle(OURS, settlement)),
                (Settled(true), last),
            ],
        );
    }
}

#[test]
fn an_entry_that_this_reader_cannot_use_is_replaced() {
    let (fresh, replace) = (fresh(), Acquire(Claim::Replace));
    let next_version = Rules {
        encoding: Encoding {
            version: 2,
            ..ENCODING
        },
        ..READER
    };
    assert_path(next_version, &[(found(&fresh), replace)]);
    assert_path(
        READER,
        &[(reading(Some(&fresh), Some(NEW_TAGS), None), replace)],
    );
    assert_path(READER, &[(found(b"not an entry"), replace)]);
    assert_path(
        READER,
        &[
            (found(&fresh), Serve(Served::Fresh)),
            (Event::Undecodable, replace),
        ],
    );
}

#[test]
fn a_tag_without_a_token_gets_one_before_the_lease() {
    let fresh = fresh();
    let untagged = (reading(Some(&fresh), None, None), MakeTags);
    assert_path(
        READER,
        &[untagged, (Tags(NEW_TAGS), Acquire(Claim::Replace))],
    );
    // The tag was only too new for the first read to see.
    assert_path(READER, &[untagged, (Tags(TAGS), Read)]);
}

#[test]
fn the_loser_of_a_race_waits_for_the_winner() {
    assert_path(
        READER,
        &[
            (absent(), Acquire(Claim::Create)),
            (Refused, Read),
            (found(&lease(THEIRS)), Wait(THEIRS, Patience::Single)),
            (loaded(), Serve(Served::Awaited)),
        ],
    );
}

#[test]
fn a_caller_that_keeps_losing_races_gives_up_on_the_lease() {
    let mut path = vec![(absent(), Acquire(Claim::Create))];
    path.extend([(Refused, Read), (absent(), Acquire(Claim::Replace))].repeat(15));
    path.push((Refused, Share));
    assert_path(READER, &path);
}

#[test]
fn a_waiter_sits_out_two_vanished_loads_or_one_failed() {
    let lease = lease(THEIRS);
    let waits = (found(&lease), Wait(THEIRS, Patience::Single));
    let vanishes = (ended(Outcome::Vanished), Read);
    assert_path(
        READER,
        &[waits, vanishes, waits, vanishes, (found(&lease), Share)],
    );
    assert_path(
        READER,
        &[
            waits,
            (ended(Outcome::Failed), Read),
            (found(&lease), RunBody(None)),
        ],
    );
}

#[test]
fn tentative_leases_that_vanish_do_not_count_for_one_timeout() {
    let lease = lease(THEIRS.tentative());
    let waits = (found(&lease), Wait(THEIRS.tentative(), Patience::Single));
    let mut path = [waits, (ended(Outcome::Vanished), Read)].repeat(3);
    path.push((found(&lease), Share));
    assert_path(READER, &path);
}

#[test]
fn a_slow_load_is_taken_over() {
    let (slow, successor) = (lease(THEIRS), THEIRS.successor(OURS.short_name()));
    let waits = (found(&slow), Wait(THEIRS, Patience::Single));
    assert_path(
        READER,
        &[
            waits,
            (WaitTimedOut, Acquire(Claim::TakeOver(THEIRS))),
            (Refused, Read),
            (found(&lease(successor)), Wait(successor, Patience::Double)),
        ],
    );
}

#[test]
fn without_redis_a_load_is_shared_and_not_stored() {
    let away = (Unreachable, Share);
    assert_path(READER, &[away, (loaded(), Serve(Served::Awaited))]);
    assert_path(
        READER,
        &[
            (absent(), Acquire(Claim::Create)),
            away,
            (Event::Alone, RunBody(None)),
            (BodyEnded(BodyEnd::Value), Done),
        ],
    );
}

#[test]
fn a_stale_value_is_served_during_a_reload_but_only_within_the_window() {
    let reloading = |fresh_until| entry(b'R', [NOW + 1, fresh_until, NOW + 1]);
    assert_path(
        STALE_READER,
        &[(found(&reloading(NOW - 999)), Serve(Served::Stale))],
    );
    assert_path(
        STALE_READER,
        &[(
            found(&reloading(NOW - 1000)),
            Wait(THEIRS, Patience::Single),
        )],
    );
}

#[test]
fn a_stale_value_is_served_at_the_load_limit() {
    let (stale, beside) = (stale(), beside());
    assert_path(
        STALE_READER,
        &[
            (found(&stale), beside),
            (Event::LimitReached, Serve(Served::Stale)),
        ],
    );
    assert_path(
        READER,
        &[(found(&stale), beside), (Event::LimitReached, beside)],
    );
}

#[test]
fn a_stale_value_covers_a_failure_unless_it_was_evicted() {
    let stale = stale();
    let fails = [
        (found(&stale), beside()),
        (Granted(OURS), RunBody(Some(OURS))),
        (
            BodyEnded(BodyEnd::Error),
            Settle(OURS, Settlement::ReleaseAndPause),
        ),
    ];
    let checks = (Settled(true), Check(Served::Stale));
    for end in [
        &[checks, (Event::Unchanged, Serve(Served::Stale))][..],
        &[checks, (Event::Outdated, Fail)],
        &[(Settled(false), Fail)],
    ] {
        assert_path(STALE_READER, &[&fails, end].concat());
    }
}

#[test]
fn a_refresh_loads_whatever_is_stored() {
    let refresh = Rules {
        purpose: Purpose::Refresh,
        ..READER
    };
    assert_path(refresh, &[(found(&fresh()), beside())]);
    assert_path(refresh, &[(found(&lease(THEIRS)), Acquire(Claim::Replace))]);
}

#[test]
fn a_put_evicts_unless_it_stored() {
    let (forces, commits) = (
        (Tags(TAGS), Acquire(Claim::Swap)),
        BodyEnded(BodyEnd::Value),
    );
    for (is_stored, last) in [(true, Done), (false, Evict)] {
        assert_path(
            PUT,
            &[
                forces,
                (Granted(OURS), RunBody(Some(OURS))),
                (commits, Settle(OURS, Settlement::Store)),
                (Settled(is_stored), last),
            ],
        );
    }
    assert_path(
        PUT,
        &[forces, (Unreachable, RunBody(None)), (commits, Evict)],
    );
}

#[test]
fn waiters_get_an_unstored_value_from_a_load_but_not_from_a_put() {
    let outcome = |rules: &Rules, first, is_stored| {
        let mut progress = Progress::new(rules.purpose);
        for event in [first, Granted(OURS), BodyEnded(BodyEnd::Value)] {
            progress.step(rules, event);
        }
        progress.outcome(rules, is_stored)
    };
    assert_eq!(outcome(&READER, absent(), false), Outcome::Value);
    assert_eq!(outcome(&PUT, Tags(TAGS), false), Outcome::Abandoned);
    assert_eq!(outcome(&PUT, Tags(TAGS), true), Outcome::Value);
}

#[test]
fn a_put_that_wrote_nothing_restores_only_a_value() {
    for (replaced, settlement) in [
        (Kind::Value, Settlement::RestoreReplaced),
        (Kind::Reloading, Settlement::Release),
    ] {
        let path = [
            (Tags(TAGS), Acquire(Claim::Swap)),
            (Event::Swapped(OURS, replaced), RunBody(Some(OURS))),
            (BodyEnded(BodyEnd::NothingWritten), Settle(OURS, settlement)),
            (Settled(false), Done),
        ];
        assert_path(PUT, &path);
    }
}

#[test]
fn a_peek_and_a_fill_never_wait() {
    for purpose in [Purpose::Peek, Purpose::Fill] {
        assert_path(
            Rules { purpose, ..READER },
            &[(found(&lease(THEIRS)), Done)],
        );
        assert_path(Rules { purpose, ..READER }, &[(Unreachable, Done)]);
    }
}

#[test]
fn a_value_without_the_dependencies_that_this_reader_needs_is_replaced() {
    for (value_tags, body) in [(true, FromBody::Unknown), (false, FromBody::Something)] {
        let sources = Sources {
            value_tags,
            body,
            ..Sources::NONE
        };
        assert_path(
            Rules { sources, ..READER },
            &[(found(&fresh()), Acquire(Claim::Replace))],
        );
    }
}

#[test]
fn an_unread_claim_ends_in_a_lease_or_a_reading() {
    let theirs = lease_entry(THEIRS, &ENCODING.stamp(&[]));
    for step in [
        (Granted(OURS), RunBody(Some(OURS))),
        (
            reading(Some(&theirs), Some(&[]), None),
            Wait(THEIRS, Patience::Single),
        ),
        (Unreachable, Read),
    ] {
        assert_path_from(Progress::expecting_a_miss(ENCODING), READER, &[step]);
    }
}

#[test]
fn a_postponed_key_gives_its_lease_back_and_is_read_again() {
    assert_path(
        READER,
        &[
            (absent(), Acquire(Claim::Create)),
            (Granted(OURS), RunBody(Some(OURS))),
            (Event::Postponed, Settle(OURS, Settlement::Release)),
            (Settled(false), Read),
        ],
    );
}

#[test]
fn a_call_takes_leases_only_before_the_first_key_that_it_waits_for() {
    let (acquire, wait) = (Acquire(Claim::Create), Wait(THEIRS, Patience::Single));
    for (actions, expected) in [
        ([acquire, wait, Read], Move::Read),
        ([acquire, wait, Serve(Served::Fresh)], Move::Serve),
        ([acquire, MakeTags, wait], Move::MakeTags(2)),
        ([acquire, wait, acquire], Move::Acquire(1)),
        ([RunBody(Some(OURS)), wait, acquire], Move::Wait(1)),
        ([RunBody(Some(OURS)), Share, Done], Move::Share),
        ([Done, RunBody(None), Done], Move::RunBody),
        ([Done; 3], Move::Done),
    ] {
        assert_eq!(next_move(actions.into_iter()), expected, "{actions:?}");
    }
}
