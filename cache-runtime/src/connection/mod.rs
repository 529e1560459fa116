//! The way to Redis. Nothing above this module knows the topology.
//!
//! Sockets and timers live on a thread of the connection's own, so it outlives any caller's runtime,
//! and a caller only ever awaits a channel.

mod address;
mod batch;
#[cfg(feature = "cluster")]
mod cluster;
mod command;
mod failure;
mod handshake;
mod io_thread;
mod link;
mod pace;
mod reads;
mod route;
#[cfg(feature = "sentinel")]
mod sentinel;
mod session;
mod target;
mod topology;
mod tracking;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use redis::{FromRedisValue, Value};
use tokio::task::JoinHandle;

pub use self::link::ConnectionState;
pub(crate) use self::{
    command::{Command, Script},
    failure::{missing_reply, parse},
    reads::{ReadMode, Reading, Readings, RedisKey, RedisKeys, ServerTime},
    topology::{Access, Topology},
    tracking::Watch,
};
use self::{io_thread::IoThread, link::Link, route::Route, tracking::Tracker};
use crate::Error;

/// The most keys or commands in one round trip, so that a huge batch can't hold Redis past the timeout.
pub(crate) const CHUNK: usize = 1000;

/// How often a command whose reply was lost is sent again.
const RESENDS: u8 = 3;

/// Whether a caller has just asked for a deletion, or it has been queued.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attempt {
    First,
    Queued,
}

#[derive(Clone)]
pub(crate) struct Connection(Arc<Shared>);

struct Shared {
    topology: Topology,
    timeout: Duration,
    route: Route,
    thread: Arc<IoThread>,
}

impl Connection {
    /// Starts connecting in the background.
    pub(crate) fn open(topology: Topology, timeout: Duration) -> Result<Self, Error> {
        let thread = Arc::new(IoThread::start()?);
        Ok(Self(Arc::new(Shared {
            route: Route::open(&thread, &topology, timeout),
            topology,
            timeout,
            thread,
        })))
    }

    /// A separate connection, for commands that block for up to `block`.
    pub(crate) fn for_blocking(&self, block: Duration) -> Self {
        let timeout = self.0.timeout + block;
        Self(Arc::new(Shared {
            route: self.0.route.for_blocking(&self.0.thread, timeout),
            topology: self.0.topology.clone(),
            timeout,
            thread: Arc::clone(&self.0.thread),
        }))
    }

    pub(crate) fn address(&self) -> &Topology {
        &self.0.topology
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.timeout
    }

    pub(crate) fn state(&self) -> ConnectionState {
        self.0.route.state()
    }

    /// Waits for the connection, then for an answer from every primary.
    pub(crate) async fn ping(&self) -> Result<(), Error> {
        let deadline = Instant::now() + handshake::connect_timeout(self.0.timeout);
        self.before(deadline, self.0.route.settled()).await;
        self.0.route.ping().await
    }

    /// Reads strings: one result for each key, in order. Another Redis type reads as absent.
    pub(crate) async fn read(&self, keys: RedisKeys, mode: ReadMode) -> Readings {
        if keys.len() <= CHUNK {
            return self.0.route.read(keys, mode).await;
        }
        let mut readings = Readings::with_capacity(keys.len());
        for chunk in keys.chunks(CHUNK) {
            readings.extend(self.0.route.read(chunk.into(), mode).await);
        }
        readings
    }

    /// Sends commands together, once: one result for each, in order.
    pub(crate) async fn run(&self, commands: Vec<Command>) -> Vec<Result<Value, Error>> {
        let mut replies = Vec::with_capacity(commands.len());
        let mut commands = commands.into_iter();
        while commands.len() > 0 {
            replies.extend(self.0.route.run(commands.by_ref().take(CHUNK)).await);
        }
        replies
    }

    /// Sends one command, once.
    pub(crate) async fn call<T: FromRedisValue>(&self, command: Command) -> Result<T, Error> {
        batch::only(self.0.route.run([command]).await)
    }

    /// Sends a command that is safe to repeat, and sends it again if its reply is lost.
    ///
    /// While Redis is known to be away this fails at once, having sent nothing.
    pub(crate) async fn call_idempotent<T: FromRedisValue>(
        &self,
        command: Command,
    ) -> Result<T, Error> {
        self.call_numbered(|_| command.clone()).await
    }

    /// Like [`call_idempotent`](Self::call_idempotent), for a command that says which copy it is, from 0.
    pub(crate) async fn call_numbered<T: FromRedisValue>(
        &self,
        copy: impl Fn(u8) -> Command,
    ) -> Result<T, Error> {
        let mut error = match self.call(copy(0)).await {
            Err(error) if error.is_outcome_unknown() => error,
            answered => return answered,
        };
        for command in (1..=RESENDS).map(&copy) {
            let deadline = Instant::now() + self.0.timeout;
            if self
                .before(deadline, self.0.route.up(&command))
                .await
                .is_none()
            {
                break;
            }
            match self.call(command).await {
                Ok(reply) => return Ok(reply),
                // Whatever became of this attempt, the first may have run.
                Err(next) => error = next.with_unknown_outcome(),
            }
        }
        Err(error)
    }

    /// Deletes every key that starts with `stem`, on every primary. The stem holds no pattern syntax.
    pub(crate) async fn unlink_all(&self, stem: &[u8], attempt: Attempt) -> Result<(), Error> {
        let scan = |link| self.unlink_from(link, stem);
        self.0.route.sweep(stem, attempt, scan).await
    }

    async fn unlink_from(&self, link: Arc<Link>, stem: &[u8]) -> Result<(), Error> {
        let pattern = [stem, b"*"].concat();
        let mut cursor = 0_u64;
        loop {
            let scan = Command::new("SCAN").arg(cursor).arg("MATCH").arg(&pattern);
            let (next, keys): (u64, Vec<Vec<u8>>) =
                batch::call(&link, scan.arg("COUNT").arg(CHUNK)).await?;
            let unlinks = keys.iter().map(|key| Command::new("UNLINK").key(key));
            for reply in self.run(unlinks.collect()).await {
                reply?;
            }
            if next == 0 {
                return Ok(());
            }
            cursor = next;
        }
    }

    /// Breaks the watches on a key now, without waiting for Redis's push.
    pub(crate) fn invalidate(&self, key: &[u8]) {
        self.0
            .route
            .for_each_tracker(|tracker| tracker.invalidate(key));
    }

    /// Breaks every watch.
    pub(crate) fn invalidate_all(&self) {
        self.0.route.for_each_tracker(Tracker::invalidate_all);
    }

    /// Runs a task on the connection's thread, which lives while any `Connection` does.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.0.thread.spawn(task)
    }

    /// Sleeps on the connection's timer: the caller's runtime may have none, or a paused one.
    pub(crate) async fn sleep(&self, duration: Duration) {
        self.0.thread.sleep_until(Instant::now() + duration).await;
    }

    /// The future's output, unless the deadline comes first.
    pub(crate) async fn before<T>(
        &self,
        deadline: Instant,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        self.0.thread.before(deadline, future).await
    }
}
