//! The way to Redis. Nothing above this module knows the topology.
//!
//! A caller queues a request and awaits a channel. Its own runtime moves the bytes where it can, and a
//! background thread keeps every deadline and does all that must outlive a caller.

mod address;
mod background;
mod clock;
#[cfg(feature = "cluster")]
mod cluster;
mod dial;
mod era;
mod failure;
mod info;
mod login;
mod pipe;
mod profile;
mod removals;
mod route;
mod scan;
#[cfg(feature = "sentinel")]
mod sentinel;
mod server;
mod sizes;
mod target;
#[cfg(all(test, feature = "embedded", unix))]
mod tests;
mod topology;
mod tracking;
mod trust;
mod wire;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::Either;
use tokio::task::JoinHandle;

#[cfg(feature = "admin")]
pub(crate) use self::failure::parse;
#[cfg(any(
    feature = "admin",
    feature = "codes",
    feature = "serial",
    feature = "stock"
))]
pub(crate) use self::info::ServerInfo;
#[cfg(feature = "stock")]
pub(crate) use self::wire::Arguments;
use self::{background::Background, pipe::Extent, route::Route, tracking::Tracker};
pub(crate) use self::{
    background::Finishing,
    clock::ServerClock,
    era::{Era, Strictness},
    failure::missing_reply,
    login::Provider,
    pipe::{CHUNK, Commands, HEAD, ReadMode, Reading, Readings, RedisKeys, Replies},
    removals::Removals,
    route::Sweep,
    server::ConnectionSettings,
    topology::{Access, Topology},
    tracking::Watch,
    wire::{Command, Frame, FromFrame, Interest, InterestHandle, Script},
};
pub use self::{login::Login, server::ConnectionState};
use crate::error::Error;

/// How often a command whose reply was lost is sent again.
const RESENDS: u8 = 3;

const RESEND_LIMIT_IN_TIMEOUTS: u32 = 25;

#[cfg(feature = "admin")]
pub(crate) struct PrimaryAnswer<T> {
    pub(crate) address: String,
    pub(crate) answer: Result<T, Error>,
    pub(crate) took: Duration,
}

#[derive(Clone)]
pub(crate) struct Connection(Arc<ConnectionParts>);

struct ConnectionParts {
    topology: Topology,
    settings: ConnectionSettings,
    route: Route,
    background: Arc<Background>,
    /// Tells this connection from every other.
    id: u64,
}

impl Connection {
    /// Starts connecting in the background.
    pub(crate) fn open(topology: Topology, settings: ConnectionSettings) -> Result<Self, Error> {
        let background = Arc::new(Background::start()?);
        Ok(Self(Arc::new(ConnectionParts {
            route: Route::open(&background, &topology, settings),
            topology,
            settings,
            background,
            id: rand::random(),
        })))
    }

    /// A separate connection, for commands that block for up to `block`.
    pub(crate) fn for_blocking(&self, block: Duration) -> Self {
        let settings = ConnectionSettings {
            timeout: self.timeout() + block,
            has_lanes: false,
            strictness: Strictness::Off,
            ..self.0.settings
        };
        Self(Arc::new(ConnectionParts {
            route: self.0.route.for_blocking(&self.0.background, settings),
            topology: self.0.topology.clone(),
            settings,
            background: Arc::clone(&self.0.background),
            id: rand::random(),
        }))
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    pub(crate) fn address(&self) -> &Topology {
        &self.0.topology
    }

    #[inline]
    pub(crate) fn timeout(&self) -> Duration {
        self.0.settings.timeout
    }

    /// That of the key's server, as a [`Reading`] would give it now. The error comes at once, if it isn't connected.
    pub(crate) fn known_era(&self, key: &[u8]) -> Result<Option<Era>, Error> {
        self.0.route.history(key).ok_or_else(missing_reply)?.era()
    }

    /// The same, and it waits for a connection that is on its way.
    pub(crate) async fn era(&self, key: &[u8]) -> Result<Option<Era>, Error> {
        if self.0.settings.strictness == Strictness::Off {
            return Ok(None);
        }
        self.meet_owner_of(key).await?;
        self.0
            .route
            .last_history(key)
            .ok_or_else(missing_reply)?
            .era()
    }

    /// Waits until it is known what kind of server has the key.
    pub(crate) async fn meet_owner_of(&self, key: &[u8]) -> Result<(), Error> {
        if self.0.route.history(key).is_some() {
            return Ok(());
        }
        let answer = Box::pin(self.call::<()>(Command::new("PING").routed_by(key))).await;
        answer.map_err(|error| error.with_known_outcome())
    }

    pub(crate) fn state(&self) -> ConnectionState {
        self.0.route.state()
    }

    /// Waits for the connection, then for an answer from every primary, and then for the end of any grace.
    pub(crate) async fn ping(&self) -> Result<(), Error> {
        // A dial to a distant server takes several round trips, each with its own limit.
        let deadline = Instant::now() + dial::dial_limit(self.timeout()) * dial::ROUND_TRIPS;
        self.before(deadline, self.0.route.settled()).await;
        self.0.route.ping().await?;
        self.sleep(self.0.route.grace_left()).await;
        Ok(())
    }

    /// Waits for an answer from every primary, and so for the pushes that they sent before it.
    pub(crate) async fn round_trip(&self) -> Result<(), Error> {
        self.0.route.ping().await
    }

    /// A number that changes with the era of any primary. It is an error if one of them isn't connected.
    pub(crate) fn eras(&self) -> Result<u64, Error> {
        let mut histories = self.0.route.histories().into_iter();
        histories.try_fold(0, |sum, history| {
            let era = history.ok_or_else(missing_reply)?.era()?;
            Ok(sum + era.map_or(0, |era| u64::from(era.own)))
        })
    }

    /// Reads strings: one result for each key, in order. Another Redis type reads as absent.
    ///
    /// The read may be queued by this call, before its future is polled.
    pub(crate) fn read(&self, keys: RedisKeys, mode: ReadMode) -> impl Future<Output = Readings> {
        self.read_in_chunks(keys, mode, Extent::Whole)
    }

    /// Like [`read`](Self::read), for the first [`HEAD`] bytes of each string. An empty string reads as absent.
    ///
    /// Each key has a command of its own, so another client's write may come between two of them.
    pub(crate) fn read_heads(
        &self,
        keys: RedisKeys,
        mode: ReadMode,
    ) -> impl Future<Output = Readings> {
        self.read_in_chunks(keys, mode, Extent::Head)
    }

    #[inline]
    fn read_in_chunks(
        &self,
        keys: RedisKeys,
        mode: ReadMode,
        extent: Extent,
    ) -> impl Future<Output = Readings> {
        if (1..=CHUNK).contains(&keys.len()) {
            return Either::Left(self.0.route.read(keys, mode, extent));
        }
        Either::Right(Box::pin(async move {
            let mut readings = Readings::with_capacity(keys.len());
            for chunk in keys.chunks(CHUNK) {
                readings.extend(self.0.route.read(chunk.into(), mode, extent).await);
            }
            readings
        }))
    }

    /// Sends commands, once: one result for each, in order.
    pub(crate) async fn run(&self, commands: Commands) -> Replies {
        if (1..=CHUNK).contains(&commands.len()) {
            return self.0.route.run(commands).await;
        }
        let mut replies = Replies::with_capacity(commands.len());
        let mut commands = commands.into_iter();
        while commands.len() > 0 {
            let chunk = commands.by_ref().take(CHUNK).collect();
            replies.extend(Box::pin(self.0.route.run(chunk)).await);
        }
        replies
    }

    /// Sends one command, once.
    pub(crate) async fn call<T: FromFrame>(&self, command: Command) -> Result<T, Error> {
        failure::parse_only(self.0.route.run(vec![command]).await)
    }

    /// Sends a command that is safe to repeat, and sends it again if its reply is lost.
    ///
    /// While Redis is known to be away this fails at once, having sent nothing.
    pub(crate) async fn call_idempotent<T: FromFrame>(&self, command: Command) -> Result<T, Error> {
        self.call_numbered(|_| command.clone()).await
    }

    /// Like [`call_idempotent`](Self::call_idempotent), for a command that says which copy it is, from 0.
    pub(crate) async fn call_numbered<T: FromFrame>(
        &self,
        copy: impl Fn(u8) -> Command,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + self.resend_limit();
        match self.call(copy(0)).await {
            Err(error) if error.is_outcome_unknown() => {
                let resends = self.before(deadline, self.resend(copy, error.clone()));
                Box::pin(resends).await.unwrap_or(Err(error))
            }
            answered => answered,
        }
    }

    /// How long after a call began a copy of its command may still be sent.
    pub(crate) fn resend_limit(&self) -> Duration {
        self.timeout() * RESEND_LIMIT_IN_TIMEOUTS
    }

    async fn resend<T: FromFrame>(
        &self,
        copy: impl Fn(u8) -> Command,
        mut error: Error,
    ) -> Result<T, Error> {
        for command in (1..=RESENDS).map(&copy) {
            let deadline = Instant::now() + self.timeout();
            let up = self.0.route.up(&command);
            if self.before(deadline, up).await.is_none() {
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

    /// Sends a command that takes one key, once for each key.
    pub(crate) async fn run_for_each(
        &self,
        command: &'static str,
        keys: &[impl AsRef<[u8]>],
    ) -> Replies {
        let commands = keys
            .iter()
            .map(|key| Command::new(command).key(key.as_ref()));
        self.run(commands.collect()).await
    }

    /// Hands `act` the keys that start with `stem`, a page at a time. A key may come twice.
    pub(crate) async fn scan<F: Future<Output = Result<(), Error>>>(
        &self,
        stem: &[u8],
        sweep: &mut Sweep,
        act: impl Fn(Vec<Vec<u8>>) -> F,
    ) -> Result<(), Error> {
        self.0.route.sweep(stem, sweep, &act).await
    }

    /// Sends a command to each primary in turn.
    #[cfg(feature = "admin")]
    pub(crate) async fn ask_primaries<T: FromFrame>(
        &self,
        command: &Command,
    ) -> Vec<PrimaryAnswer<T>> {
        let mut answers = Vec::new();
        let mut ask = async |address, server: &server::RemoteServer| {
            let began = Instant::now();
            let answer = server.call(command.clone()).await;
            let took = began.elapsed();
            answers.push(PrimaryAnswer {
                address,
                answer,
                took,
            });
        };
        match &self.0.route {
            Route::Direct(server, _) => ask(self.address().to_string(), server).await,
            #[cfg(feature = "cluster")]
            Route::Cluster(cluster) => {
                for (address, server) in cluster.primaries() {
                    ask(address, &server).await;
                }
            }
        }
        answers
    }

    /// Asks every primary what it has removed so far. The error is `Unsupported` if a server can't tell.
    pub(crate) async fn removals(&self) -> Result<Removals, Error> {
        self.0.route.removals().await
    }

    /// Whether the keys of one read may be on different servers.
    pub(crate) fn is_sharded(&self) -> bool {
        !matches!(&self.0.route, Route::Direct(server, _) if !server.is_proxy())
    }

    /// Whether the address may be a proxy's, which may not be able to scan.
    pub(crate) fn is_proxy(&self) -> bool {
        matches!(&self.0.route, Route::Direct(server, _) if server.is_proxy())
    }

    /// What [`Reading::is_trusted`] would say of the key now.
    pub(crate) fn is_trusted(&self, key: &[u8]) -> bool {
        self.0.route.is_trusted(key)
    }

    /// Whether this process has lately read or written a large value under the key.
    pub(crate) fn holds_large_value(&self, key: &[u8]) -> bool {
        self.0.route.holds_large_value(key)
    }

    /// The server's clock, if there is just one server and it has `SET … IFEQ`.
    ///
    /// With several, a command may reach another than the one whose time it carries.
    pub(crate) fn clock_for_set(&self) -> Option<&ServerClock> {
        match &self.0.route {
            Route::Direct(server, _) => server.clock_for_set(),
            #[cfg(feature = "cluster")]
            Route::Cluster(_) => None,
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

    /// Runs a task on the background thread, which lives while any `Connection` does.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.0.background.spawn(task)
    }

    /// That of the background thread.
    pub(crate) fn runtime(&self) -> &tokio::runtime::Handle {
        self.0.background.runtime()
    }

    /// Runs work in the caller's task. If that is cancelled, the background thread finishes it.
    pub(crate) fn finish_anyway<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Finishing<T> {
        background::finish_anyway(Arc::clone(&self.0.background), work)
    }

    /// Sleeps on the background thread's timer: the caller's runtime may have none, or a paused one.
    pub(crate) async fn sleep(&self, duration: Duration) {
        let deadline = Instant::now() + duration;
        self.0.background.sleep_until(deadline).await;
    }

    /// The future's output, unless the deadline comes first.
    pub(crate) async fn before<T>(
        &self,
        deadline: Instant,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        self.0.background.before(deadline, future).await
    }
}
