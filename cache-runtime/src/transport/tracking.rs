//! Knowing, without asking Redis, that a key hasn't changed since it was read.
//!
//! Keys hash onto counters. A watch notes its key's counter before the read is sent, and an invalidation
//! raises it. So a push that overtakes the reply still counts, and nothing is kept per key. A late push about an
//! earlier write counts too, which costs one more read.

use std::{
    hash::BuildHasher,
    iter,
    sync::{
        Arc, Once, OnceLock,
        atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use super::{profile::Dialect, wire::Frame};

/// Keys that share a counter break each other's watches, which costs a read and nothing else.
const COUNTERS: usize = 1 << 16;

/// How long a reply vouches for the watches of its socket.
const TRUST: Duration = Duration::from_millis(1800);

/// How long after its socket was last read a watch counts. A process that was frozen may have pushes waiting.
const UNREAD: Duration = Duration::from_millis(250);

/// How long after a refusal tracking is asked for again. An ACL can change, and an error can pass.
const AFTER_REFUSAL: Duration = Duration::from_secs(1);

/// The sockets of a server that carry tracked reads. Each gets the pushes for its own.
#[derive(Clone, Copy)]
pub(super) enum Carrier {
    Main,
    Bulk,
}

/// The watches of one server.
pub(super) struct Tracker {
    counters: OnceLock<Box<[AtomicU32]>>,
    hasher: foldhash::quality::RandomState,
    /// Raised to break every watch at once.
    epoch: AtomicU64,
    born: Instant,
    /// For each carrier, in nanoseconds after `born`.
    trusted_until: [AtomicU64; 2],
    /// In nanoseconds after `born`.
    refused_until: AtomicU64,
    refusal_warning: Once,
}

/// Evidence that a key still holds what was read.
#[derive(Clone)]
pub(crate) struct Watch {
    tracker: Arc<Tracker>,
    carrier: Carrier,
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
            && tracker.nanos(now) < tracker.trusted_until[self.carrier as usize].load(SeqCst)
    }
}

impl Tracker {
    pub(super) fn new() -> Self {
        Self {
            counters: OnceLock::new(),
            hasher: foldhash::quality::RandomState::default(),
            epoch: AtomicU64::new(0),
            born: Instant::now(),
            trusted_until: Default::default(),
            refused_until: AtomicU64::new(0),
            refusal_warning: Once::new(),
        }
    }

    #[inline]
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

    #[inline]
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

    /// Whether a tracked read is worth sending. If not, this says so once.
    pub(super) fn is_accepted(&self) -> bool {
        let until = self.refused_until.load(SeqCst);
        let is_refused = until > 0 && self.nanos(Instant::now()) < until;
        if is_refused {
            self.refusal_warning.call_once(|| {
                tracing::warn!(
                    "the server refuses client tracking (RESP3 and CLIENT TRACKING), \
                     so functions with `local` read from Redis every time"
                );
            });
        }
        !is_refused
    }
}

/// One socket's part in tracking. Redis forgets a closed socket's keys, so dropping this breaks the watches.
pub(super) struct Tracking {
    tracker: Arc<Tracker>,
    carrier: Carrier,
    /// When the latest command that has been answered was sent.
    answered: Option<Instant>,
}

impl Tracking {
    /// A new socket tries again what an earlier one was refused.
    pub(super) fn new(tracker: &Arc<Tracker>, carrier: Carrier, dialect: Dialect) -> Self {
        let refused_until = if dialect == Dialect::Resp3 {
            0
        } else {
            u64::MAX
        };
        tracker.refused_until.store(refused_until, SeqCst);
        Self {
            tracker: Arc::clone(tracker),
            carrier,
            answered: None,
        }
    }

    pub(super) fn has_watches(&self) -> bool {
        self.tracker.counters.get().is_some()
    }

    pub(super) fn is_possible(&self) -> bool {
        self.tracker.is_accepted()
    }

    /// For a read that is about to be sent.
    pub(super) fn watches(&self, keys: &[&[u8]]) -> Vec<Watch> {
        let (tracker, since) = (&self.tracker, Instant::now());
        let watch = |key: &&[u8]| {
            let counter = tracker.counter_of(key);
            Watch {
                tracker: Arc::clone(tracker),
                carrier: self.carrier,
                counter,
                count: tracker.counters()[counter].load(SeqCst),
                epoch: tracker.epoch.load(SeqCst),
                since,
                lifetime: Duration::ZERO,
            }
        };
        keys.iter().map(watch).collect()
    }

    /// A command sent at `sent` was answered, so every earlier push has been handled.
    pub(super) fn note_answer(&mut self, sent: Instant) {
        self.answered = Some(sent);
        self.note_read(sent);
    }

    /// Every push that had arrived by this time has been handled.
    pub(super) fn note_read(&self, time: Instant) {
        if let Some(answered) = self.answered {
            let until = self.tracker.nanos((answered + TRUST).min(time + UNREAD));
            self.tracker.trusted_until[self.carrier as usize].fetch_max(until, SeqCst);
        }
    }

    pub(super) fn on_push(&self, push: &[Frame]) {
        match push {
            [Frame::Text(kind), ..] if **kind != *b"invalidate" => {}
            [_, Frame::List(keys)] => {
                for key in keys {
                    if let Frame::Text(key) = key {
                        self.tracker.invalidate(key);
                    }
                }
            }
            // A flush names no keys.
            _ => self.tracker.invalidate_all(),
        }
    }

    /// Only a server that lacks or forbids tracking has refused it. One that is busy or loading will accept it later.
    pub(super) fn note_refusal(&self, refusal: &Frame) {
        if matches!(refusal.refusal(), Some(("ERR" | "NOPERM", _))) {
            let until = self.tracker.nanos(Instant::now() + AFTER_REFUSAL);
            self.tracker.refused_until.store(until, SeqCst);
        }
    }
}

impl Drop for Tracking {
    fn drop(&mut self) {
        self.tracker.invalidate_all();
    }
}
