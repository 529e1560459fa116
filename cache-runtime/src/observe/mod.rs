//! What operators see: counts for each prefix, and warnings that can't flood a log.

pub(crate) mod export;
mod reasons;
mod stats;
mod trace;

use std::{
    fmt::Display,
    ptr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;

use self::export::Series;
pub(crate) use self::trace::Trace;
pub use self::{
    reasons::{MissReason, UnstoredReason},
    stats::{ErrorCounts, PrefixStats, Stats},
    trace::Traces,
};
use crate::{
    error::{Error, ErrorKind},
    key::Declaration,
};

/// Prefixes can be made at run time. Those past this many are counted together, as `(other)`.
pub(crate) const MAX_PREFIXES: usize = 1024;
const OTHER: &str = "(other)";

/// The least time between two warnings of one kind for one prefix.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// How a call got its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ReadOutcome {
    LocalHit,
    Hit,
    Wait,
    Miss,
    StaleServe,
    Bypass,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Problem {
    Redis,
    Key,
    Undecodable,
    Unstorable,
    Oversized,
    Reload,
    Eviction,
    Widened,
    TooLargeToKeep,
    Uncleared,
    Conflict,
    Mismatch,
    AuditFailure,
    Database,
    Overload,
}

impl ReadOutcome {
    const NAMES: [&str; 6] = ["local_hit", "hit", "wait", "miss", "stale", "bypass"];
}

impl Problem {
    const NAMES: [&str; 15] = [
        "redis",
        "key",
        "undecodable",
        "unstorable",
        "oversized",
        "reload",
        "eviction",
        "widened",
        "too_large_to_keep",
        "uncleared",
        "conflict",
        "mismatch",
        "audit_failure",
        "database",
        "overload",
    ];

    /// For a failure of Redis, of the database that the cache follows, or of the key that a command was for.
    pub(crate) fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidInput => Self::Key,
            ErrorKind::Database => Self::Database,
            _ => Self::Redis,
        }
    }

    fn consequence(self) -> &'static str {
        match self {
            Self::Redis => "a Redis command failed, so the call runs uncached",
            Self::Database => "a row tag can't be trusted, so the call runs uncached",
            Self::Overload => {
                "calls are cancelled while they wait for their turn, so the link to Redis is overloaded"
            }
            Self::Key => "the key is unusable, so the cache is left out",
            Self::Undecodable => "an entry can't be decoded, so it is a miss and gets replaced",
            Self::Unstorable => "a value wouldn't read back unchanged, so it is returned uncached",
            Self::Oversized => "a value is over the size limit, so it is returned uncached",
            Self::Reload => "a reload failed, so the old value is served",
            Self::Eviction => "an eviction can't be delivered, so it is queued",
            Self::Widened => "the eviction queue is full, so the whole prefix will be cleared",
            Self::Uncleared => "a prefix can't be cleared, so its entries stay until they expire",
            Self::Conflict => "two typed entries declare this prefix differently",
            Self::Mismatch => {
                "an entry differs from its body's value, so an eviction is missing or the key is too narrow"
            }
            Self::AuditFailure => {
                "a body that ran for the audit has failed, so the caller gets the cached value"
            }
            Self::TooLargeToKeep => {
                "a value is too large for `local`, so it is read from Redis every time"
            }
        }
    }
}

/// One cache's meters.
#[derive(Default)]
pub(crate) struct Meters(Mutex<HashMap<Box<str>, Arc<Meter>>>);

impl Meters {
    /// It takes a lock, so ordinary calls get their meter from `Store::prefix`.
    pub(crate) fn of(&self, prefix: &str) -> Arc<Meter> {
        let mut meters = self.0.lock();
        let has_room = meters.len() < MAX_PREFIXES || meters.contains_key(prefix);
        let prefix = if has_room { prefix } else { OTHER };
        let meter = meters.entry(prefix.into());
        Arc::clone(meter.or_insert_with(|| Arc::new(Meter::new(prefix))))
    }

    pub(crate) fn stats(&self) -> Stats {
        Stats::from_meters(self.0.lock().values().map(Arc::as_ref))
    }
}

/// The counts of one prefix.
pub(crate) struct Meter {
    prefix: Box<str>,
    events: [AtomicU64; ReadOutcome::NAMES.len()],
    problems: [AtomicU64; Problem::NAMES.len()],
    misses: [AtomicU64; MissReason::NAMES.len()],
    unstored: [AtomicU64; UnstoredReason::NAMES.len()],
    misses_in_a_row: AtomicU64,
    /// Of the latest value that was to be stored.
    value_size: AtomicUsize,
    /// Of the first typed entry that used the prefix.
    declaration: OnceLock<(fn() -> Declaration, Declaration)>,
    loads: AtomicU64,
    load_micros: AtomicU64,
    load_wait_micros: AtomicU64,
    warned: Mutex<[Option<Instant>; Problem::NAMES.len()]>,
    exported: PrefixSeries,
}

struct PrefixSeries {
    events: [Series; ReadOutcome::NAMES.len()],
    problems: [Series; Problem::NAMES.len()],
    misses: [Series; MissReason::NAMES.len()],
    unstored: [Series; UnstoredReason::NAMES.len()],
    load_time: Series,
    load_wait: Series,
    redis_time: Series,
    value_size: Series,
}

impl PrefixSeries {
    fn new(prefix: &str) -> Self {
        let prefix = ("prefix", prefix);
        let counter = |metric, label, value| Series::new(metric, &[prefix, (label, value)]);
        Self {
            events: ReadOutcome::NAMES.map(|name| counter(export::READS, "outcome", name)),
            problems: Problem::NAMES.map(|name| counter(export::ERRORS, "kind", name)),
            misses: MissReason::NAMES.map(|name| counter(export::MISSES, "reason", name)),
            unstored: UnstoredReason::NAMES.map(|name| counter(export::UNSTORED, "reason", name)),
            load_wait: Series::new(export::LOAD_WAIT, &[prefix]),
            load_time: Series::new(export::LOAD_TIME, &[prefix]),
            redis_time: Series::new(export::REDIS_TIME, &[prefix]),
            value_size: Series::new(export::VALUE_SIZE, &[prefix]),
        }
    }
}

impl Meter {
    fn new(prefix: &str) -> Self {
        Self {
            prefix: prefix.into(),
            events: Default::default(),
            problems: Default::default(),
            misses: Default::default(),
            unstored: Default::default(),
            misses_in_a_row: AtomicU64::new(0),
            value_size: AtomicUsize::new(0),
            declaration: OnceLock::new(),
            loads: AtomicU64::new(0),
            load_micros: AtomicU64::new(0),
            load_wait_micros: AtomicU64::new(0),
            warned: Mutex::default(),
            exported: PrefixSeries::new(prefix),
        }
    }

    pub(crate) fn prefix(&self) -> &str {
        &self.prefix
    }

    #[inline]
    pub(crate) fn note_declaration(&self, declare: fn() -> Declaration) {
        let (declare_first, first) = self.declaration.get_or_init(|| (declare, declare()));
        if ptr::fn_addr_eq(*declare_first, declare) {
            return;
        }
        let declaration = declare();
        if let Some(difference) = first.difference_from(&declaration)
            && &*self.prefix != OTHER
        {
            let (first, second) = (first.name, declaration.name);
            let cause = format_args!("`{first}` and `{second}` differ in their {difference}");
            self.report(Problem::Conflict, cause);
        }
    }

    /// Since Redis last had a value for a read.
    #[inline]
    pub(crate) fn misses_in_a_row(&self) -> u64 {
        self.misses_in_a_row.load(Relaxed)
    }

    #[inline]
    pub(crate) fn count(&self, event: ReadOutcome) {
        self.events[event as usize].fetch_add(1, Relaxed);
        match event {
            ReadOutcome::Miss => _ = self.misses_in_a_row.fetch_add(1, Relaxed),
            ReadOutcome::LocalHit | ReadOutcome::Bypass => {}
            // Every call reads it, so a needless write would slow the other threads.
            _ if self.misses_in_a_row() == 0 => {}
            _ => self.misses_in_a_row.store(0, Relaxed),
        }
        tracing::trace!(
            prefix = &*self.prefix,
            outcome = ReadOutcome::NAMES[event as usize],
            "cache read"
        );
        self.exported.events[event as usize].increment();
    }

    /// Beside the count of the miss itself.
    pub(crate) fn count_reason(&self, reason: MissReason) {
        self.misses[reason as usize].fetch_add(1, Relaxed);
        self.exported.misses[reason as usize].increment();
    }

    pub(crate) fn count_unstored(&self, reason: UnstoredReason) {
        self.unstored[reason as usize].fetch_add(1, Relaxed);
        self.exported.unstored[reason as usize].increment();
    }

    pub(crate) fn note_load_wait(&self, waited: Duration) {
        self.load_wait_micros
            .fetch_add(waited.as_micros().try_into().unwrap_or(u64::MAX), Relaxed);
        self.exported.load_wait.record(waited.as_secs_f64());
    }

    /// What the next value will probably weigh.
    pub(crate) fn usual_value_size(&self) -> usize {
        self.value_size.load(Relaxed)
    }

    pub(crate) fn count_load(&self, took: Duration) {
        self.loads.fetch_add(1, Relaxed);
        self.load_micros
            .fetch_add(took.as_micros().try_into().unwrap_or(u64::MAX), Relaxed);
        tracing::debug!(prefix = &*self.prefix, ?took, "the body ran");
        self.exported.load_time.record(took.as_secs_f64());
    }

    pub(crate) fn note_redis_time(&self, took: Duration) {
        self.exported.redis_time.record(took.as_secs_f64());
    }

    #[inline]
    pub(crate) fn note_value_size(&self, bytes: usize) {
        self.value_size.store(bytes, Relaxed);
        self.exported
            .value_size
            .record(export::approximately(bytes));
    }

    /// Counts a problem, and now and then warns of it. `cause` must hold no key, value or password.
    pub(crate) fn report(&self, problem: Problem, cause: impl Display) {
        self.report_as(problem, problem.consequence(), &cause);
    }

    /// The same with another message, for a problem that has several causes.
    pub(crate) fn report_as(&self, problem: Problem, message: &str, cause: &dyn Display) {
        let total = self.problems[problem as usize].fetch_add(1, Relaxed) + 1;
        self.exported.problems[problem as usize].increment();
        {
            let last = &mut self.warned.lock()[problem as usize];
            if last.is_some_and(|last| last.elapsed() < WARNING_INTERVAL) {
                return;
            }
            *last = Some(Instant::now());
        }
        let kind = Problem::NAMES[problem as usize];
        tracing::warn!(prefix = &*self.prefix, kind, total, %cause, "{message}");
    }
}
