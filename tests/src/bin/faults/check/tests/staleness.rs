//! Stale reads, and the edges of each excuse.

use super::{READER, WRITER, eviction, fails, fault, hit, passes, span};
use crate::{
    check::{Violation::StaleRead, staleness::Excuse},
    events::{ClientId, Event, FaultKind, Read, Update},
    time::MS,
};

#[track_caller]
fn excused(excuse: Excuse, events: impl IntoIterator<Item = Event>) {
    assert_eq!(passes(events).figures[&excuse.figure()], 1);
}

fn delivered(at: u64) -> Event {
    Event::Update(eviction(Some(at)))
}

fn old(client: ClientId, at: u64) -> Event {
    Event::Read(hit(client, at, 0))
}

fn old_copy(client: ClientId, at: u64) -> Event {
    Event::Read(Read {
        from_local_copy: true,
        ..hit(client, at, 0)
    })
}

#[test]
fn a_read_that_begins_after_an_eviction_must_see_its_commit() {
    passes([delivered(100), old(READER, 99)]);
    passes([delivered(100), Event::Read(hit(READER, 101, 1))]);
    fails(StaleRead, [delivered(100), old(READER, 101)]);
}

#[test]
fn a_slow_update_does_not_hide_a_later_one() {
    let slow = Update {
        ended: Some(300 * MS),
        ..eviction(Some(300))
    };
    let quick = Update {
        number: 1,
        version: Some(2),
        ..eviction(Some(100))
    };
    fails(
        StaleRead,
        [Event::Update(slow), Event::Update(quick), old(READER, 200)],
    );
}

fn struck(kind: FaultKind, client: Option<ClientId>) -> Event {
    Event::Fault(fault(kind, client, span(50, 450)))
}

#[test]
fn an_evictor_that_is_cut_off_alone_excuses_other_processes_until_its_eviction_arrives() {
    let cut = || struck(FaultKind::SilenceLinks, Some(WRITER));
    excused(
        Excuse::EvictorCutOff,
        [cut(), delivered(500), old(READER, 499)],
    );
    fails(StaleRead, [cut(), delivered(500), old(READER, 501)]);
    fails(StaleRead, [cut(), delivered(500), old(WRITER, 499)]);
}

#[test]
fn an_eviction_that_was_queued_in_a_shared_outage_excuses_nothing() {
    let after = |fault| [fault, delivered(500), old(READER, 499)];
    fails(StaleRead, after(struck(FaultKind::KillServer, None)));
    fails(
        StaleRead,
        after(struck(FaultKind::SilenceLinks, Some(READER))),
    );
    excused(
        Excuse::EvictionRefused,
        after(struck(FaultKind::RefuseWrites, None)),
    );
}

#[test]
fn a_dropped_update_has_a_moment_to_evict() {
    let dropped = || {
        Event::Update(Update {
            is_dropped: true,
            ..eviction(Some(2100))
        })
    };
    excused(Excuse::UpdateDropped, [dropped(), old(READER, 110)]);
    fails(StaleRead, [dropped(), old(READER, 600)]);
}

#[test]
fn an_excuse_for_one_update_is_none_for_another() {
    let second = Update {
        number: 1,
        version: Some(2),
        ..eviction(Some(100))
    };
    fails(
        StaleRead,
        [
            struck(FaultKind::SilenceLinks, Some(WRITER)),
            delivered(500),
            Event::Update(second),
            old(READER, 200),
        ],
    );
}

#[test]
fn a_kill_excuses_only_what_was_undelivered() {
    let kill = || Event::Fault(fault(FaultKind::KillClient, Some(WRITER), span(200, 210)));
    for ended in [None, Some(100 * MS)] {
        let undelivered = Event::Update(Update {
            ended,
            ..eviction(None)
        });
        excused(
            Excuse::EvictorKilled,
            [undelivered, kill(), old(READER, 9000)],
        );
    }
    fails(StaleRead, [delivered(100), kill(), old(READER, 9000)]);
}

#[test]
fn a_local_copy_in_another_process_lags_by_a_push() {
    excused(
        Excuse::PushOnItsWay,
        [delivered(100), old_copy(READER, 110)],
    );
    fails(StaleRead, [delivered(100), old_copy(READER, 600)]);
    fails(StaleRead, [delivered(100), old_copy(WRITER, 110)]);
}

#[test]
fn a_local_copy_lags_by_two_seconds_in_its_own_partition() {
    let silent =
        |client| Event::Fault(fault(FaultKind::SilenceLinks, Some(client), span(50, 5000)));
    excused(
        Excuse::LocalCopyCutOff,
        [delivered(100), silent(READER), old_copy(READER, 2099)],
    );
    fails(
        StaleRead,
        [delivered(100), silent(READER), old_copy(READER, 2101)],
    );
    fails(
        StaleRead,
        [delivered(100), silent(WRITER), old_copy(READER, 2099)],
    );
}

#[test]
fn a_server_that_lost_writes_excuses_nothing() {
    let lost = Event::Fault(fault(FaultKind::Failover, None, span(0, 900)));
    fails(StaleRead, [delivered(100), lost, old(READER, 300)]);
}
