//! Values, loads, time bounds, recovery and memory.

use super::{OTHER_ROW, READER, ROW, WRITER, eviction, fails, fault, hit, miss, passes, span};
use crate::{
    check::Violation::{
        EvictionNotDelivered, MemoryGrowth, NoRecovery, SecondLoad, SlowCall, WrongValue,
    },
    events::{
        Answer, Event, Fault, FaultKind, Gauge, Grant, HelperCall, Method, Outage, Read, Update,
    },
    rows::Row,
    time::MS,
};

fn slow_read(from: u64, to: u64) -> Event {
    Event::Read(Read {
        span: span(from, to),
        ..hit(READER, 0, 0)
    })
}

fn outage() -> Event {
    outage_of(None)
}

fn outage_of(rows: Option<Vec<Row>>) -> Event {
    let frozen = span(1000, 4000);
    Event::Fault(Fault {
        outage: Some(Outage { span: frozen, rows }),
        ..fault(FaultKind::FreezeServer, None, frozen)
    })
}

fn failing(mut read: Read, answer: Answer) -> Read {
    read.load.as_mut().unwrap().succeeded = false;
    Read { answer, ..read }
}

#[test]
fn a_value_is_one_that_the_row_has_had() {
    let right = hit(READER, 0, 0);
    for wrong in [
        hit(READER, 80, 1),
        hit(READER, 200, 2),
        Read {
            rows: vec![OTHER_ROW],
            ..right.clone()
        },
        Read {
            answer: Answer::Values(Vec::new()),
            ..right.clone()
        },
        Read {
            answer: Answer::Failed,
            ..right.clone()
        },
        failing(miss(READER, 0), right.answer.clone()),
    ] {
        fails(
            WrongValue,
            [Event::Update(eviction(Some(100))), Event::Read(wrong)],
        );
    }
    passes([
        Event::Read(right),
        Event::Read(failing(miss(READER, 0), Answer::Failed)),
    ]);
}

#[test]
fn a_second_load_needs_a_reason() {
    let with = |event| {
        [
            Event::Read(miss(WRITER, 80)),
            Event::Read(miss(READER, 120)),
            event,
        ]
    };
    let flush = |span| Event::Fault(fault(FaultKind::FlushAll, None, span));
    passes(with(Event::Update(Update {
        version: None,
        ..eviction(Some(100))
    })));
    passes(with(flush(span(100, 101))));
    passes(with(Event::Trouble(READER, span(110, 120))));
    passes([
        Event::Read(failing(miss(WRITER, 80), Answer::Failed)),
        Event::Read(miss(READER, 120)),
    ]);

    fails(
        SecondLoad,
        with(Event::Update(Update {
            row: OTHER_ROW,
            ..eviction(Some(100))
        })),
    );
    fails(SecondLoad, with(flush(span(10, 79))));
    let during = |kind| with(Event::Fault(fault(kind, None, span(100, 101))));
    passes(during(FaultKind::MigrateSlots));
    fails(SecondLoad, during(FaultKind::ScriptFlush));
    fails(SecondLoad, with(Event::Trouble(READER, span(130, 140))));
}

#[test]
fn an_outage_costs_one_timeout_and_later_calls_none() {
    passes([outage(), slow_read(1000, 1510), slow_read(2500, 2510)]);
    fails(SlowCall, [outage(), slow_read(1000, 2000)]);
    fails(SlowCall, [outage(), slow_read(2500, 3000)]);
}

#[test]
fn the_outage_of_a_shard_bounds_the_reads_of_its_rows() {
    fails(
        SlowCall,
        [outage_of(Some(vec![ROW])), slow_read(1000, 2000)],
    );
    passes([outage_of(Some(vec![OTHER_ROW])), slow_read(1000, 2000)]);
}

#[test]
fn hits_resume_within_two_seconds() {
    let resuming = |at| {
        [
            outage(),
            Event::Read(hit(READER, 999, 0)),
            Event::Read(hit(READER, at, 0)),
        ]
    };
    passes(resuming(6000));
    fails(NoRecovery, resuming(6500));
}

#[test]
fn a_clear_may_take_longer_except_in_an_outage() {
    let clear = |from: u64, to: u64| {
        Event::Update(Update {
            method: Method::Clear,
            began: from * MS,
            ended: Some(to * MS),
            ..eviction(Some(to))
        })
    };
    passes([clear(0, 2000)]);
    fails(SlowCall, [clear(0, 3000)]);
    fails(SlowCall, [outage(), clear(1000, 2000)]);
}

#[test]
fn every_call_has_a_bound() {
    let helper = |span| {
        Event::Helper(HelperCall {
            client: READER,
            span,
            grant: Grant::Refusal,
        })
    };
    let update = Update {
        ended: Some(1100 * MS),
        ..eviction(Some(1100))
    };
    fails(SlowCall, [slow_read(0, 7000)]);
    fails(SlowCall, [Event::Update(update)]);
    fails(SlowCall, [helper(span(0, 12_000))]);
    fails(SlowCall, [outage(), helper(span(1000, 2500))]);
}

#[test]
fn a_call_is_not_charged_for_its_own_clients_freeze() {
    let frozen = |client| {
        [
            outage(),
            slow_read(1000, 3000),
            Event::Stall(client, span(1100, 2900)),
        ]
    };
    passes(frozen(READER));
    fails(SlowCall, frozen(WRITER));
}

#[test]
fn a_queued_eviction_arrives_soon_after_redis_is_back() {
    passes([outage(), Event::Update(eviction(Some(4100)))]);
    fails(EvictionNotDelivered, [Event::Update(eviction(Some(4100)))]);
    fails(
        EvictionNotDelivered,
        [outage(), Event::Update(eviction(None))],
    );
}

#[test]
fn hits_resume_after_the_last_fault() {
    let ending = |read| [outage(), Event::Read(read), Event::Stopped(READER)];
    passes(ending(hit(READER, 5000, 0)));
    fails(NoRecovery, ending(hit(READER, 500, 0)));
    fails(NoRecovery, ending(miss(READER, 5000)));
}

#[test]
fn memory_must_level_off() {
    for gauge in [Gauge::ServerMemory, Gauge::ClientMemory(0)] {
        let samples = |megabytes: [u64; 4]| megabytes.map(|size| Event::Sample(gauge, size << 20));
        passes(samples([5, 20, 21, 20]));
        fails(MemoryGrowth, samples([10, 20, 30, 40]));
    }
    let spike = |gauge| [9, 9, 9, 9, 30, 9].map(|size| Event::Sample(gauge, size << 20));
    passes(spike(Gauge::ServerMemory));
    fails(MemoryGrowth, spike(Gauge::ClientMemory(0)));
    let large =
        |sizes: [u64; 2]| sizes.map(|size| Event::Sample(Gauge::ClientMemory(1), size << 20));
    passes(large([40, 82]));
    fails(MemoryGrowth, large([40, 83]));
    passes([Event::Sample(Gauge::KeysWithoutExpiry, 7)]);
    fails(MemoryGrowth, [Event::Sample(Gauge::KeysWithoutExpiry, 8)]);
}
