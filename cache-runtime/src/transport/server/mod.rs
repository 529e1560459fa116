//! One Redis server: its pipes, and which of them a request takes.
//!
//! | Pipe | Runs on | Carries |
//! |---|---|---|
//! | Main | the background thread | tracked reads, the cache's own work, and callers that have no lane |
//! | Lanes | each tokio runtime that calls | that runtime's reads and commands |
//! | Bulk | the background thread | large values and large batches |

mod lanes;
mod pipes;
mod relogin;
mod session;
mod state;
mod supervisor;

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Instant,
};

use futures_util::FutureExt;
use tokio::sync::{oneshot, watch};

pub(crate) use self::pipes::ConnectionSettings;
pub use self::state::ConnectionState;
pub(super) use self::state::settled;
use self::{pipes::Pipes, supervisor::Supervisor};
use super::{
    clock::ServerClock,
    era::History,
    failure,
    pipe::{
        Commands, Extent, Pipe, Queued, ReadMode, ReadRequest, Readings, RedisKeys, Replies,
        Request, RunRequest, all_failed,
    },
    profile::{Grouping, Storing},
    sizes::LARGE,
    target::Target,
    tracking::Tracker,
    trust::Trust,
    wire::{Command, FromFrame},
};
use crate::error::Error;

/// A read of more keys than this, or commands of more bytes, would hold up small requests.
const MANY_KEYS: usize = 256;
const MANY_BYTES: usize = 4 * LARGE;

/// Dropping it closes the connections.
pub(super) struct RemoteServer {
    pipes: Arc<Pipes>,
    state: watch::Receiver<ConnectionState>,
    _stop: oneshot::Sender<()>,
}

impl RemoteServer {
    pub(super) fn open(
        runtime: &tokio::runtime::Handle,
        target: Target,
        settings: ConnectionSettings,
    ) -> Self {
        let pipes = Arc::new(Pipes::new(settings, target.grouping, runtime.id()));
        let (publisher, state) = watch::channel(ConnectionState::Connecting);
        let (stop, stopped) = oneshot::channel();
        let supervisor = Supervisor::new(target, Arc::clone(&pipes), publisher);
        runtime.spawn(async move {
            tokio::select! {
                () = supervisor.run() => {}
                _ = stopped => {}
            }
        });
        Self {
            pipes,
            state,
            _stop: stop,
        }
    }

    pub(super) fn state(&self) -> ConnectionState {
        self.state.borrow().clone()
    }

    pub(super) fn tracker(&self) -> &Tracker {
        &self.pipes.tracker
    }

    pub(super) fn trust(&self) -> &Trust {
        &self.pipes.trust
    }

    /// Whether there may be several servers behind its address.
    pub(super) fn is_proxy(&self) -> bool {
        self.pipes.profile.get().grouping == Grouping::ByKey
    }

    /// `None` while it isn't connected.
    pub(super) fn history(&self) -> Option<History> {
        let is_connected = matches!(*self.state.borrow(), ConnectionState::Connected);
        is_connected.then(|| self.last_history())
    }

    /// That of the latest connection. A server that lacks a command answers the helpers, but doesn't count as connected.
    pub(super) fn last_history(&self) -> History {
        self.pipes.profile.get().history
    }

    /// How often it has been connected to. While this stays the same, so does the process that answers.
    pub(super) fn sessions(&self) -> u64 {
        self.pipes.sessions.load(SeqCst)
    }

    pub(super) async fn up(&self) {
        let connected = |state: &_| matches!(state, ConnectionState::Connected);
        _ = self.state.clone().wait_for(connected).await;
    }

    pub(super) async fn settled(&self) {
        settled(self.state.clone()).await;
    }

    pub(super) fn holds_large_value(&self, key: &[u8]) -> bool {
        self.pipes.large.size_of(key).is_some()
    }

    pub(super) fn clock_for_set(&self) -> Option<&ServerClock> {
        (self.pipes.profile.get().storing == Storing::BySet).then_some(&self.pipes.clock)
    }

    /// Queues a read of at least one key.
    #[inline]
    pub(super) fn read(
        &self,
        keys: RedisKeys,
        mode: ReadMode,
        extent: Extent,
    ) -> impl Future<Output = Readings> + use<> {
        let (count, pipes) = (keys.len(), &*self.pipes);
        let is_large = count > MANY_KEYS
            || (extent == Extent::Whole && keys.iter().any(|key| self.holds_large_value(key)));
        let is_tracked = mode == ReadMode::Tracked && pipes.tracker.is_accepted();
        let (caller, readings) = oneshot::channel();
        let request = Request::Read(ReadRequest {
            keys,
            mode,
            extent,
            queued: Instant::now(),
            closes_met: 0,
            caller,
        });
        if is_large {
            pipes.submit_to_bulk(request);
        } else if is_tracked {
            // Pushes have to be handled even while the caller's runtime is blocked.
            pipes.main.submit(request);
        } else {
            pipes.submit_to_lane(request);
        }
        readings.map(move |sent| sent.unwrap_or_else(|_| all_failed(count, &failure::stopped())))
    }

    /// Queues at least one command, and gives them back with their replies. A refusal is still a frame here.
    pub(super) fn send(
        &self,
        commands: Commands,
    ) -> impl Future<Output = (Commands, Replies)> + use<> {
        let count = commands.len();
        let (caller, replies) = oneshot::channel();
        let run = RunRequest {
            commands,
            queued: Instant::now(),
            caller,
        };
        if run.size() > MANY_BYTES || run.commands.iter().any(|c| c.size() >= LARGE) {
            for command in &run.commands {
                if let Some(key) = command.first_key() {
                    self.pipes.large.note(key, command.size());
                }
            }
            self.pipes.submit_to_bulk(Request::Run(run));
        } else {
            self.pipes.submit_to_lane(Request::Run(run));
        }
        let stopped = move |_| (Commands::new(), all_failed(count, &failure::stopped()));
        replies.map(move |sent| sent.unwrap_or_else(stopped))
    }

    /// Like [`send`](Self::send), with refusals as errors.
    #[inline]
    pub(super) fn run(&self, commands: Commands) -> impl Future<Output = Replies> + use<> {
        self.send(commands).map(|(_, replies)| {
            let replies = replies.into_iter();
            replies.map(|r| r.and_then(failure::accepted)).collect()
        })
    }

    pub(super) async fn call<T: FromFrame>(&self, command: Command) -> Result<T, Error> {
        failure::parse_only(self.run(vec![command]).await)
    }

    /// Waits for an answer on each pipe that carries tracked reads, and so for the pushes that Redis sent before it.
    pub(super) async fn ping(&self) -> Result<(), Error> {
        if let ConnectionState::Disconnected(error) = self.state() {
            return Err(error);
        }
        let ping = |pipe: &Pipe| {
            let (caller, replies) = oneshot::channel();
            let request = Request::Run(RunRequest {
                commands: vec![Command::new("PING")],
                queued: Instant::now(),
                caller,
            });
            // A pipe that declines it has no socket, and so no pushes.
            pipe.submit(request).is_none().then_some(replies)
        };
        let bulk = self.pipes.bulk().and_then(|bulk| ping(&bulk));
        for replies in [ping(&self.pipes.main), bulk].into_iter().flatten() {
            let (_, replies) = replies.await.map_err(|_| failure::stopped())?;
            let mut replies = replies.into_iter();
            replies.try_for_each(|reply| failure::accepted(reply?).map(drop))?;
        }
        Ok(())
    }
}
