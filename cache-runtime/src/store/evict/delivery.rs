//! The background task that delivers queued evictions.
//!
//! Keys, stems and second evictions each have a loop of their own, so that a long scan delays no key.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashSet;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time;

use super::{
    pending::{Lists, Pending},
    victim::{Victim, unlink_keys, unlink_stem},
};
use crate::{error::ErrorKind, key::RedisKey, observe::Problem};

const RETRY: Duration = Duration::from_millis(150);

/// Second evictions that are due within this time go together.
const TICK: Duration = Duration::from_millis(10);

/// How long delivery goes on after the last handle to the cache is dropped.
const RETRY_AFTER_DROP: Duration = Duration::from_mins(1);

/// How many queued stems are scanned at once. One after another, the last could outlast other processes' grace.
const SCANS_AT_ONCE: usize = 16;

pub(super) async fn deliver(pending: Arc<Pending>) {
    tokio::select! {
        _ = deliver_keys(&pending) => {}
        _ = deliver_stems(&pending) => {}
        _ = queue_second_evictions(&pending) => {}
        () = outlive_the_cache(&pending) => {}
    }
}

async fn deliver_keys(pending: &Pending) -> Infallible {
    loop {
        let (keys, mark) = pending
            .until(|lists| {
                let keys: Vec<_> = lists.now.keys.keys().cloned().collect();
                (!keys.is_empty()).then_some((keys, lists.latest_mark))
            })
            .await;
        let results = unlink_keys(&pending.connection, &keys).await;
        let has_failed = pending.change(|lists| {
            lists.failure = None;
            for (key, result) in keys.into_iter().zip(results) {
                match result {
                    Ok(()) => {
                        lists.failed_keys.remove(&key);
                        lists.now.remove(&Victim::Key(key), mark);
                    }
                    Err(error) => {
                        // It may have been widened meanwhile.
                        if lists.now.keys.contains_key(&key) {
                            lists.failed_keys.insert(key);
                        }
                        lists.failure = Some(error);
                    }
                }
            }
            let left = lists.now.keys.len();
            lists.now.keys.shrink_to(2 * left + 1024);
            lists.failure.is_some()
        });
        if has_failed {
            time::sleep(RETRY).await;
        }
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
    match unlink_stem(&pending.connection, stem, &mut scan.sweep).await {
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
