//! A supervised connection to one server: the callers' handle, and the task that keeps it connected.

use std::{
    pin::pin,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use redis::{Pipeline, Value};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot, watch},
    time,
};

use super::{
    ReadMode, Readings, RedisKeys, failure,
    reads::{self, Grouping, Read},
    session::{Ending, Session},
    target::Target,
    tracking::{TrackedRead, Tracker},
};
use crate::Error;

/// Requests waiting for the link's task. Further callers wait for room, within their timeout.
const QUEUE: usize = 4096;

/// Short, so that hits resume well within two seconds of Redis's return.
const RECONNECT: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(Duration::from_millis(200))
    .with_jitter()
    .without_max_times();

/// A connection that closes sooner than this is not replaced at once, or a server that drops every
/// client would be dialled in a tight loop.
const SHORT_LIVED: Duration = Duration::from_millis(10);

/// Whether a [`Cache`](crate::Cache) can reach Redis.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ConnectionState {
    /// A connection is being made. Calls wait for it, within the timeout.
    Connecting,
    /// Redis answers.
    Connected,
    /// Redis is away, for this reason. Calls run uncached without waiting, and reconnection goes on.
    /// In a cluster one primary is enough for this, and the others' keys are still cached.
    Disconnected(Error),
    /// The cache is [disabled](crate::Cache::disabled).
    Disabled,
}

pub(super) struct Request {
    pub(super) queued: Instant,
    pub(super) work: Work,
}

pub(super) enum Work {
    Read(Read),
    Send(Arc<Pipeline>, Reply),
}

pub(super) type Reply = oneshot::Sender<Result<Vec<Value>, Error>>;

impl Work {
    pub(super) fn fail(self, error: &Error) {
        match self {
            Self::Read(read) => read.fail(error),
            Self::Send(_, reply) => _ = reply.send(Err(error.clone())),
        }
    }
}

/// Dropping it closes the connection.
pub(super) struct Link {
    requests: mpsc::Sender<Request>,
    state: watch::Receiver<ConnectionState>,
    tracker: Arc<Tracker>,
    grouping: Grouping,
    told_of_refusal: OnceLock<()>,
}

impl Link {
    pub(super) fn open(runtime: &Handle, target: Target, timeout: Duration) -> Self {
        let (requests, inbox) = mpsc::channel(QUEUE);
        let (publisher, state) = watch::channel(ConnectionState::Connecting);
        let tracker = Arc::new(Tracker::new());
        let grouping = target.grouping;
        let supervisor = Supervisor {
            target,
            timeout,
            inbox,
            state: publisher,
            tracker: Arc::clone(&tracker),
        };
        runtime.spawn(supervisor.run());
        Self {
            requests,
            state,
            tracker,
            grouping,
            told_of_refusal: OnceLock::new(),
        }
    }

    pub(super) fn state(&self) -> ConnectionState {
        self.state.borrow().clone()
    }

    pub(super) fn tracker(&self) -> &Tracker {
        &self.tracker
    }

    pub(super) async fn up(&self) {
        let connected = |state: &_| matches!(state, ConnectionState::Connected);
        _ = self.state.clone().wait_for(connected).await;
    }

    pub(super) async fn settled(&self) {
        settled(self.state.clone()).await;
    }

    pub(super) async fn read(&self, keys: RedisKeys, mode: ReadMode) -> Readings {
        let count = keys.len();
        let readings = if mode == ReadMode::Tracked && self.can_track() {
            Box::pin(self.read_tracked(keys)).await
        } else {
            let timed = mode != ReadMode::Plain;
            self.ask(|reply| Work::Read(Read { keys, timed, reply }))
                .await
        };
        readings.unwrap_or_else(|error| reads::failed(count, &error))
    }

    fn can_track(&self) -> bool {
        let refused = self.tracker.is_refused();
        if refused {
            self.told_of_refusal.get_or_init(|| {
                tracing::warn!(
                    "the server refuses client tracking (RESP3 and CLIENT TRACKING), \
                     so functions with `local` read from Redis every time"
                );
            });
        }
        !refused
    }

    async fn read_tracked(&self, keys: RedisKeys) -> Result<Readings, Error> {
        let (read, pipeline) = TrackedRead::begin(&self.tracker, &keys, self.grouping);
        let replies = self.ask(|r| Work::Send(Arc::new(pipeline), r)).await??;
        read.finish(&self.tracker, replies)
    }

    /// One result for each command, in order. An error reply is still a `Value` here.
    pub(super) async fn send(&self, pipeline: Arc<Pipeline>) -> Vec<Result<Value, Error>> {
        let count = pipeline.len();
        match self
            .ask(|reply| Work::Send(pipeline, reply))
            .await
            .flatten()
        {
            Ok(replies) if replies.len() == count => replies.into_iter().map(Ok).collect(),
            Ok(_) => vec![Err(failure::missing_reply()); count],
            Err(error) => vec![Err(error); count],
        }
    }

    async fn ask<T>(&self, work: impl FnOnce(oneshot::Sender<T>) -> Work) -> Result<T, Error> {
        let queued = Instant::now();
        let (reply, answer) = oneshot::channel();
        let room = self.requests.reserve().await;
        let work = work(reply);
        room.map_err(|_| failure::stopped())?
            .send(Request { queued, work });
        answer.await.map_err(|_| failure::stopped())
    }
}

/// Waits until the state is `Connected`, or an attempt that began after this call has failed.
pub(super) async fn settled(mut state: watch::Receiver<ConnectionState>) {
    let mut failures = 0;
    _ = state
        .wait_for(|state| {
            failures += usize::from(matches!(state, ConnectionState::Disconnected(_)));
            // The state at hand and the attempt under way may both predate the call.
            matches!(state, ConnectionState::Connected) || failures > 2
        })
        .await;
}

struct Supervisor {
    target: Target,
    timeout: Duration,
    inbox: mpsc::Receiver<Request>,
    state: watch::Sender<ConnectionState>,
    tracker: Arc<Tracker>,
}

impl Supervisor {
    /// Runs until the link is dropped.
    async fn run(mut self) -> Option<()> {
        let mut outage = None;
        loop {
            let session = self.connect(outage.take()).await?;
            self.publish(ConnectionState::Connected);
            let began = Instant::now();
            let ending = session.serve(&mut self.inbox).await;
            self.tracker.invalidate_all();
            match ending {
                Ending::Unused => return None,
                // Servers and proxies close connections routinely, so callers wait for the next one.
                Ending::Closed(_) if began.elapsed() > SHORT_LIVED => {
                    self.publish(ConnectionState::Connecting);
                }
                Ending::Closed(error) => {
                    self.refuse_during(&error, time::sleep(SHORT_LIVED)).await?;
                    outage = Some(error);
                }
                Ending::Silent(error) => outage = Some(error),
            }
        }
    }

    /// Dials until it succeeds. Requests wait for one timeout if there is no outage yet, and else fail at once.
    async fn connect(&mut self, mut outage: Option<Error>) -> Option<Session> {
        let mut pauses = RECONNECT.build();
        loop {
            let tracker = Arc::clone(&self.tracker);
            let mut attempt = pin!(Session::open(self.target.clone(), self.timeout, tracker));
            let result = if let Some(error) = &outage {
                self.refuse_during(error, attempt).await?
            } else if let Ok(result) = time::timeout(self.timeout, &mut attempt).await {
                result
            } else {
                let error = self.target.unanswered(self.timeout);
                self.refuse_during(&error, attempt).await?
            };
            let error = match result {
                Ok(session) => return Some(session),
                Err(error) => outage.insert(error),
            };
            // Published for every attempt, because `settled` counts them.
            self.publish(ConnectionState::Disconnected(error.clone()));
            let pause = time::sleep(pauses.next().unwrap_or_default());
            self.refuse_during(error, pause).await?;
        }
    }

    /// Fails every request until `future` is ready. `None` if the link is dropped first.
    async fn refuse_during<T>(
        &mut self,
        error: &Error,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        if !matches!(*self.state.borrow(), ConnectionState::Disconnected(_)) {
            self.publish(ConnectionState::Disconnected(error.clone()));
        }
        let mut future = pin!(future);
        loop {
            tokio::select! {
                biased;
                output = &mut future => return Some(output),
                request = self.inbox.recv() => request?.work.fail(error),
            }
        }
    }

    fn publish(&self, state: ConnectionState) {
        use ConnectionState::{Connected, Disconnected};
        match (self.state.send_replace(state.clone()), state) {
            (Disconnected(before), Disconnected(error)) if before.kind() == error.kind() => {}
            (_, Disconnected(error)) => tracing::warn!(%error, "Redis is away; calls run uncached"),
            (Disconnected(_), Connected) => {
                tracing::info!(address = %self.target, "Redis is back");
            }
            _ => {}
        }
    }
}
