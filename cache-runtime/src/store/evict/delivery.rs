//! The background task that delivers queued evictions.
//!
//! Keys, their retries, stems and second evictions each have a loop of their own, so that a long scan delays no key.

use std::{
    convert::Infallible,
    slice,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashSet;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time;

use super::{
    backlog::Mark,
    pending::{Lists, Pending},
    victim::{Victim, unlink_keys, unlink_stem},
};
use crate::{
    error::{Error, ErrorKind},
    key::RedisKey,
    observe::Problem,
    transport::missing_reply,
};

const RETRY: Duration = Duration::from_millis(150);

/// Second evictions that are due within this time go together.
const TICK: Duration = Duration::from_millis(10);

/// How long delivery goes on after the last handle to the cache is dropped.
const RETRY_AFTER_DROP: Duration = Duration::from_mins(1);

/// How many queued keys are on their way at once.
const KEYS_AT_ONCE: usize = 1000;

/// How many queued stems are scanned at once. One after another, the last could outlast other processes' grace.
const SCANS_AT_ONCE: usize = 16;

pub(super) async fn deliver(pending: Arc<Pending>) {
    tokio::select! {
        _ = deliver_keys(&pending) => {}
        _ = retry_keys(&pending) => {}
        _ = deliver_stems(&pending) => {}
        _ = queue_second_evictions(&pending) => {}
        () = outlive_the_cache(&pending) => {}
    }
}

/// Each key has an attempt of its own, so a shard that doesn't answer holds back no other shard's keys.
async fn deliver_keys(pending: &Pending) -> Infallible {
    let mut attempts = FuturesUnordered::new();
    loop {
        let room = KEYS_AT_ONCE - attempts.len();
        let ended = async { attempts.by_ref().ready_chunks(KEYS_AT_ONCE).next().await };
        tokio::select! {
            (keys, mark) = pending.until(|lists| lists.take_unsent(room)) => {
                attempts.extend(keys.into_iter().map(|key| attempt_key(pending, key, mark)));
            }
            Some(ended) = ended => pending.change(|lists| settle(lists, ended)),
        }
    }
}

struct KeyAttempt {
    key: RedisKey,
    mark: Mark,
    result: Result<(), Error>,
}

async fn attempt_key(pending: &Pending, key: RedisKey, mark: Mark) -> KeyAttempt {
    let mut results = unlink_keys(
        &pending.connection,
        &pending.keyspace,
        slice::from_ref(&key),
    )
    .await;
    let result = results.pop().unwrap_or_else(|| Err(missing_reply()));
    KeyAttempt { key, mark, result }
}

fn settle(lists: &mut Lists, attempts: Vec<KeyAttempt>) {
    for KeyAttempt { key, mark, result } in attempts {
        match result {
            Ok(()) => lists.note_delivered(key, mark),
            Err(error) => lists.note_failed(key, error),
        }
    }
    let left = lists.now.keys.len();
    lists.now.keys.shrink_to(2 * left + 1024);
}

async fn retry_keys(pending: &Pending) -> Infallible {
    loop {
        pending
            .until(|lists| lists.has_keys_to_retry().then_some(()))
            .await;
        time::sleep(RETRY).await;
        pending.change(Lists::retry_keys);
    }
}

async fn deliver_stems(pending: &Pending) -> Infallible {
    let (mut attempts, mut busy) = (FuturesUnordered::new(), HashSet::default());
    // Filled only when it is empty, so stems that keep failing can't hold back the others.
    let mut waiting = Vec::new();
    loop {
        let idle_stems = |lists: &mut Lists| {
            let stems = &lists.now.stems;
            lists.scans.retain(|stem, _| stems.contains_key(stem));
            let idle = stems.keys().filter(|stem| !busy.contains(*stem));
            Some(idle.cloned().collect::<Vec<_>>()).filter(|idle| !idle.is_empty())
        };
        tokio::select! {
            stems = pending.until(idle_stems), if waiting.is_empty() => waiting = stems,
            Some(stem) = attempts.next() => {
                busy.remove(&stem);
            }
        }
        while busy.len() < SCANS_AT_ONCE
            && let Some(stem) = waiting.pop()
        {
            busy.insert(stem.clone());
            attempts.push(async move {
                attempt_stem(pending, &stem).await;
                stem
            });
        }
    }
}

async fn attempt_stem(pending: &Pending, stem: &RedisKey) {
    let Some(mut scan) = pending.change(|lists| lists.scan_for(stem)) else {
        return;
    };
    match unlink_stem(
        &pending.connection,
        &pending.keyspace,
        stem,
        &mut scan.sweep,
    )
    .await
    {
        Ok(()) => {}
        // Trying again would keep the prefix uncached for ever.
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            pending.report(stem, Problem::Uncleared, error);
        }
        Err(_) => {
            // A scan that a caller has left meanwhile is newer, and covers more.
            pending.change(|lists| _ = lists.scans.entry(stem.clone()).or_insert(scan));
            return time::sleep(RETRY).await;
        }
    }
    pending.change(|lists| {
        if lists.now.keys.is_empty() {
            lists.failure = None;
        }
        lists.now.remove(&Victim::Stem(stem.clone()), scan.mark);
    });
}

async fn queue_second_evictions(pending: &Pending) -> Infallible {
    loop {
        let due = pending.until(|lists| Some(lists.later.front()?.0)).await;
        time::sleep_until((due + TICK).into()).await;
        pending.change(|lists| lists.queue_due(Instant::now()));
    }
}

/// Ends when the cache is dropped and all is delivered, or there has been time enough for that.
async fn outlive_the_cache(pending: &Pending) {
    pending
        .until(|lists| lists.is_cache_dropped.then_some(()))
        .await;
    let delivered = pending.until(|lists| lists.is_done().then_some(()));
    let limit = RETRY_AFTER_DROP + pending.second_eviction_delay;
    if time::timeout(limit, delivered).await.is_err() {
        tracing::warn!("a cache was dropped before its queued evictions were delivered");
    }
}
