//! Knowing, without asking Redis, that a key hasn't changed since it was read.
//!
//! Keys hash onto counters. A watch notes its key's counter before the read is sent, and an invalidation
//! raises it. So a push that overtakes the reply still counts, and nothing is kept per key.

use std::{
    hash::BuildHasher,
    iter,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use redis::{Pipeline, PushInfo, PushKind, Value};

use super::{
    Readings, RedisKey,
    reads::{self, Grouping},
};
use crate::Error;

/// Keys that share a counter break each other's watches, which costs a read and nothing else.
const COUNTERS: usize = 1 << 16;

/// How long an answered heartbeat vouches for the watches.
const TRUST: Duration = Duration::from_millis(1800);

pub(super) struct Tracker {
    counters: OnceLock<Box<[AtomicU32]>>,
    hasher: foldhash::quality::RandomState,
    /// Raised to break every watch at once.
    epoch: AtomicU64,
    born: Instant,
    /// Nanoseconds after `born`.
    trusted_until: AtomicU64,
    refused: AtomicBool,
}

/// Evidence that a key still holds what was read.
pub(crate) struct Watch {
    tracker: Arc<Tracker>,
    counter: usize,
    count: u32,
    epoch: u64,
    /// When the read was sent: everything that it saw was true at some moment after this.
    pub(crate) since: Instant,
    /// What was left of the key's TTL, because the push for an expiry can come seconds late.
    pub(crate) lifetime: Duration,
}

impl Watch {
    #[inline]
    pub(crate) fn is_intact(&self, now: Instant) -> bool {
        let tracker = &*self.tracker;
        tracker.counters()[self.counter].load(SeqCst) == self.count
            && tracker.epoch.load(SeqCst) == self.epoch
            && tracker.nanos(now) < tracker.trusted_until.load(SeqCst)
    }
}

impl Tracker {
    pub(super) fn new() -> Self {
        Self {
            counters: OnceLock::new(),
            hasher: foldhash::quality::RandomState::default(),
            epoch: AtomicU64::new(0),
            born: Instant::now(),
            trusted_until: AtomicU64::new(0),
            refused: AtomicBool::new(false),
        }
    }

    fn counters(&self) -> &[AtomicU32] {
        let zeroes = || {
            iter::repeat_with(AtomicU32::default)
                .take(COUNTERS)
                .collect()
        };
        self.counters.get_or_init(zeroes)
    }

    #[expect(
        clippy::cast_possible_truncation,
        reason = "any bits of a hash will do"
    )]
    fn counter_of(&self, key: &[u8]) -> usize {
        self.hasher.hash_one(key) as usize % COUNTERS
    }

    fn nanos(&self, instant: Instant) -> u64 {
        u64::try_from(instant.duration_since(self.born).as_nanos()).unwrap_or(u64::MAX)
    }

    pub(super) fn invalidate(&self, key: &[u8]) {
        if let Some(counters) = self.counters.get() {
            counters[self.counter_of(key)].fetch_add(1, SeqCst);
        }
    }

    pub(super) fn invalidate_all(&self) {
        self.epoch.fetch_add(1, SeqCst);
    }

    /// A command sent at `sent` was answered, so every earlier push has been handled.
    pub(super) fn vouch(&self, sent: Instant) {
        self.trusted_until
            .fetch_max(self.nanos(sent + TRUST), SeqCst);
    }

    pub(super) fn on_push(&self, push: &PushInfo) {
        match (&push.kind, push.data.first()) {
            (PushKind::Invalidate, Some(Value::Array(keys))) => {
                for key in keys {
                    if let Value::BulkString(key) = key {
                        self.invalidate(key);
                    }
                }
            }
            // A flush names no keys.
            (PushKind::Invalidate | PushKind::Disconnection, _) => self.invalidate_all(),
            _ => {}
        }
    }

    pub(super) fn is_refused(&self) -> bool {
        self.refused.load(SeqCst)
    }

    pub(super) fn set_refused(&self) {
        self.refused.store(true, SeqCst);
        self.invalidate_all();
    }
}

/// A read that asks Redis to push an invalidation when one of its keys changes.
pub(super) struct TrackedRead {
    watches: Vec<Watch>,
    grouping: Grouping,
}

impl TrackedRead {
    pub(super) fn begin(
        tracker: &Arc<Tracker>,
        keys: &[RedisKey],
        grouping: Grouping,
    ) -> (Self, Pipeline) {
        let since = Instant::now();
        let watch = |key: &RedisKey| {
            let counter = tracker.counter_of(key);
            Watch {
                tracker: Arc::clone(tracker),
                counter,
                count: tracker.counters()[counter].load(SeqCst),
                epoch: tracker.epoch.load(SeqCst),
                since,
                lifetime: Duration::ZERO,
            }
        };
        let watches = keys.iter().map(watch).collect();

        let mut pipeline =
            Pipeline::with_capacity(keys.len() + 2 * grouping.commands(keys.len()) + 2);
        // Repeating this is harmless, and saves remembering which connection has had it.
        pipeline.cmd("CLIENT").arg(&["TRACKING", "ON", "OPTIN"]);
        for mget in grouping.mgets(keys.iter(), keys.len()) {
            pipeline.cmd("CLIENT").arg(&["CACHING", "YES"]);
            pipeline.add_command(mget);
        }
        pipeline.cmd("TIME");
        for key in keys {
            pipeline.cmd("PTTL").arg(key.as_slice());
        }
        (Self { watches, grouping }, pipeline)
    }

    pub(super) fn finish(self, tracker: &Tracker, replies: Vec<Value>) -> Result<Readings, Error> {
        let mut replies = replies.into_iter();
        let is_error = |reply: Option<Value>| matches!(reply, Some(Value::ServerError(_)));
        let mut is_untracked = is_error(replies.next());
        let mgets = iter::from_fn(|| {
            is_untracked |= is_error(replies.next());
            replies.next()
        });
        let values = self.grouping.values(mgets, self.watches.len());
        let readings = reads::readings(self.watches.len(), values, replies.next())?;
        let watched = readings.zip(self.watches).map(|(reading, mut watch)| {
            watch.lifetime = match replies.next() {
                Some(Value::Int(-1)) => Duration::MAX,
                Some(Value::Int(millis)) => Duration::from_millis(millis.try_into().unwrap_or(0)),
                _ => Duration::ZERO,
            };
            let mut reading = reading?;
            // Only a server that served the read has refused tracking; one that is loading refuses everything.
            if is_untracked {
                tracker.set_refused();
            }
            reading.watch = (!tracker.is_refused()).then(|| Box::new(watch));
            Ok(reading)
        });
        Ok(watched.collect())
    }
}
