//! The evictions that no caller is waiting for, and the task that delivers them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{Target, backlog::Backlog, deliver};
use crate::{
    builder::Settings,
    connection::{Attempt, Connection},
    key::{Keyspace, Location},
};

const RETRY: Duration = Duration::from_millis(150);

/// How often second evictions are checked for being due.
const TICK: Duration = Duration::from_millis(50);

/// How long delivery goes on after the last handle to the cache is dropped.
const AFTERLIFE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    /// Nothing that is queued concerns the entry.
    Clear,
    /// An eviction of it is a round trip away from Redis.
    Leaving,
    /// An eviction of it may take long.
    Stuck,
}

pub(crate) struct EvictionQueue(Arc<Shared>);

struct Shared {
    connection: Connection,
    second_eviction_delay: Duration,
    state: Mutex<State>,
    /// Spares reads the lock.
    is_empty: AtomicBool,
    work: Notify,
    /// Sent after each attempt at delivery.
    attempts: watch::Sender<()>,
}

struct State {
    /// Marked by `queued_so_far`, so that a delivery removes only what was queued before it was sent.
    now: Backlog<u64>,
    queued_so_far: u64,
    /// Second evictions, marked by when they are due.
    later: Backlog<Instant>,
    is_failing: bool,
    orphaned: Option<Instant>,
}

impl EvictionQueue {
    pub(crate) fn start(connection: &Connection, keyspace: &Keyspace, settings: &Settings) -> Self {
        let shared = Arc::new(Shared {
            connection: connection.clone(),
            second_eviction_delay: settings.second_eviction_delay,
            state: Mutex::new(State {
                now: Backlog::new(keyspace.clone(), settings.max_queued_evictions),
                queued_so_far: 0,
                later: Backlog::new(keyspace.clone(), settings.max_queued_evictions),
                is_failing: false,
                orphaned: None,
            }),
            is_empty: AtomicBool::new(true),
            work: Notify::new(),
            attempts: watch::Sender::default(),
        });
        connection.spawn(Arc::clone(&shared).run());
        Self(shared)
    }

    pub(super) fn push(&self, targets: impl IntoIterator<Item = Target>) {
        self.0.queue(&mut self.0.state.lock(), targets);
        self.0.work.notify_one();
    }

    /// Evicts once more after the delay, for an update whose commit may still be on the way.
    pub(super) fn push_later(&self, targets: &[Target]) {
        let due = Instant::now() + self.0.second_eviction_delay;
        let mut state = self.0.state.lock();
        for target in targets {
            state.later.insert(target.clone(), due);
        }
        self.0.work.notify_one();
    }

    #[inline]
    pub(crate) fn coverage(&self, location: &Location) -> Coverage {
        if self.0.is_empty.load(SeqCst) {
            return Coverage::Clear;
        }
        let state = self.0.state.lock();
        if !state.now.covers(&location.key)
            && !location.tags.iter().any(|tag| state.now.covers(tag))
        {
            Coverage::Clear
        } else if state.is_failing || state.now.has_stems() {
            Coverage::Stuck
        } else {
            Coverage::Leaving
        }
    }

    /// Waits, for one timeout at most, while an eviction of the entry is [`Coverage::Leaving`].
    pub(crate) async fn let_leave(&self, location: &Location) {
        let deadline = Instant::now() + self.0.connection.timeout();
        self.0
            .wait_until(deadline, || self.coverage(location) != Coverage::Leaving)
            .await;
    }

    /// Waits for everything to be delivered, and gives what isn't when the time is up.
    pub(super) async fn drain(&self, limit: Duration) -> Vec<Target> {
        let shared = &self.0;
        let limit = limit.min(Duration::from_hours(24));
        let deadline = Instant::now() + limit;
        // Second evictions wait for their time as long as they can, and then go early rather than never.
        let last_call = Instant::now()
            + limit
                .saturating_sub(shared.connection.timeout())
                .max(limit / 2);
        shared
            .wait_until(last_call, || shared.state.lock().is_done())
            .await;
        shared.promote(deadline + shared.second_eviction_delay);
        shared.work.notify_one();
        shared
            .wait_until(deadline, || shared.state.lock().is_done())
            .await;

        let state = shared.state.lock();
        let later = state.later.targets().map(|(target, _)| target);
        state
            .now
            .targets()
            .map(|(target, _)| target)
            .chain(later)
            .collect()
    }
}

impl Drop for EvictionQueue {
    fn drop(&mut self) {
        self.0.state.lock().orphaned = Some(Instant::now());
        self.0.work.notify_one();
    }
}

impl State {
    fn is_done(&self) -> bool {
        self.now.is_empty() && self.later.is_empty()
    }
}

impl Shared {
    async fn run(self: Arc<Self>) {
        let mut next_tick = Instant::now();
        loop {
            if Instant::now() >= next_tick {
                self.promote(Instant::now());
                next_tick = Instant::now() + TICK;
            }
            self.attempt().await;
            let (is_done, is_failing, orphaned) = {
                let state = self.state.lock();
                (state.is_done(), state.is_failing, state.orphaned)
            };
            match orphaned {
                Some(_) if is_done => return,
                Some(since) if since.elapsed() > AFTERLIFE + self.second_eviction_delay => {
                    return tracing::warn!("a dropped cache gave up on its undelivered evictions");
                }
                _ if is_failing => self.connection.sleep(RETRY).await,
                _ if is_done => self.work.notified().await,
                _ => {
                    _ = self
                        .connection
                        .before(next_tick, self.work.notified())
                        .await;
                }
            }
        }
    }

    fn queue(&self, state: &mut State, targets: impl IntoIterator<Item = Target>) {
        state.queued_so_far += 1;
        for target in targets {
            state.now.insert(target, state.queued_so_far);
        }
        self.is_empty.store(state.now.is_empty(), SeqCst);
    }

    /// Queues the second evictions that are due by then.
    fn promote(&self, by: Instant) {
        let mut state = self.state.lock();
        let due = state
            .later
            .targets()
            .filter_map(|(target, due)| (due <= by).then_some(target));
        let due: Vec<_> = due.collect();
        for target in &due {
            state.later.remove(target, by);
        }
        self.queue(&mut state, due);
    }

    async fn attempt(&self) {
        let (targets, marks): (Vec<_>, Vec<_>) = self.state.lock().now.targets().unzip();
        let results = deliver(&self.connection, &targets, Attempt::Queued).await;
        let mut state = self.state.lock();
        state.is_failing = results.iter().any(Result::is_err);
        for ((target, mark), result) in targets.iter().zip(marks).zip(results) {
            if result.is_ok() {
                state.now.remove(target, mark);
            }
        }
        self.is_empty.store(state.now.is_empty(), SeqCst);
        drop(state);
        self.attempts.send_replace(());
    }

    async fn wait_until(&self, deadline: Instant, condition: impl Fn() -> bool) {
        let mut attempts = self.attempts.subscribe();
        while !condition()
            && self
                .connection
                .before(deadline, attempts.changed())
                .await
                .is_some()
        {}
    }
}
