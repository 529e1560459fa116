//! The way to Redis. Nothing above this module knows the topology.
//!
//! Sockets and timers live on a thread of the connection's own, so it outlives any caller's runtime,
//! and a caller only ever awaits a channel.

mod address;
mod command;
mod failure;
mod io_thread;
mod link;
mod reads;
mod session;
mod tracking;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use redis::{FromRedisValue, Pipeline, Value};
use tokio::task::JoinHandle;

pub use self::link::ConnectionState;
pub(crate) use self::{
    address::Address,
    command::{Command, Script},
    failure::{missing_reply, parse},
    reads::{ReadMode, Reading, Readings, RedisKey, RedisKeys, ServerTime},
    tracking::Watch,
};
use self::{io_thread::IoThread, link::Link};
use crate::Error;

/// The most keys or commands in one round trip, so that a huge batch can't hold Redis past the timeout.
const CHUNK: usize = 1000;

/// How often a command whose reply was lost is sent again.
const RESENDS: usize = 3;

#[derive(Clone)]
pub(crate) struct Connection(Arc<Shared>);

struct Shared {
    address: Address,
    timeout: Duration,
    link: Link,
    thread: Arc<IoThread>,
}

impl Connection {
    /// Starts connecting in the background.
    pub(crate) fn open(address: Address, timeout: Duration) -> Result<Self, Error> {
        Ok(Self::on(Arc::new(IoThread::start()?), address, timeout))
    }

    fn on(thread: Arc<IoThread>, address: Address, timeout: Duration) -> Self {
        let link = Link::open(&thread, address.clone(), timeout);
        Self(Arc::new(Shared {
            address,
            timeout,
            link,
            thread,
        }))
    }

    /// A separate connection, for commands that block for up to `block`.
    pub(crate) fn for_blocking(&self, block: Duration) -> Self {
        let timeout = self.0.timeout + block;
        Self::on(Arc::clone(&self.0.thread), self.0.address.clone(), timeout)
    }

    pub(crate) fn address(&self) -> &Address {
        &self.0.address
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.timeout
    }

    pub(crate) fn state(&self) -> ConnectionState {
        self.0.link.state()
    }

    /// Waits for the connection, then for an answer over it.
    pub(crate) async fn ping(&self) -> Result<(), Error> {
        let deadline = Instant::now() + session::connect_timeout(self.0.timeout);
        self.before(deadline, self.0.link.settled()).await;
        self.call(Command::new("PING")).await
    }

    /// Reads strings: one result for each key, in order. Another Redis type reads as absent.
    pub(crate) async fn read(&self, keys: RedisKeys, mode: ReadMode) -> Readings {
        if keys.len() <= CHUNK {
            return self.0.link.read(keys, mode).await;
        }
        let mut readings = Readings::with_capacity(keys.len());
        for chunk in keys.chunks(CHUNK) {
            readings.extend(self.0.link.read(chunk.into(), mode).await);
        }
        readings
    }

    /// Sends commands together, once: one result for each, in order.
    pub(crate) async fn run(&self, commands: Vec<Command>) -> Vec<Result<Value, Error>> {
        let mut replies = Vec::with_capacity(commands.len());
        let mut commands = commands.into_iter();
        while commands.len() > 0 {
            replies.extend(run_on(&self.0.link, commands.by_ref().take(CHUNK)).await);
        }
        replies
    }

    /// Sends one command, once.
    pub(crate) async fn call<T: FromRedisValue>(&self, command: Command) -> Result<T, Error> {
        call_on(&self.0.link, command).await
    }

    /// Sends a command that is safe to repeat, and sends it again if its reply is lost.
    ///
    /// While Redis is known to be away this fails at once, having sent nothing.
    pub(crate) async fn call_idempotent<T: FromRedisValue>(
        &self,
        command: Command,
    ) -> Result<T, Error> {
        let mut error = match self.call(command.clone()).await {
            Err(error) if error.is_outcome_unknown() => error,
            answered => return answered,
        };
        for _ in 0..RESENDS {
            let deadline = Instant::now() + self.0.timeout;
            if self.before(deadline, self.0.link.up()).await.is_none() {
                break;
            }
            match self.call(command.clone()).await {
                Ok(reply) => return Ok(reply),
                // Whatever became of this attempt, the first may have run.
                Err(next) => error = next.with_unknown_outcome(),
            }
        }
        Err(error)
    }

    /// Deletes every key that starts with `stem`, on every primary. The stem holds no pattern syntax.
    pub(crate) async fn unlink_all(&self, stem: &[u8]) -> Result<(), Error> {
        let link = &self.0.link;
        let pattern = [stem, b"*"].concat();
        let mut cursor = 0_u64;
        loop {
            let scan = Command::new("SCAN").arg(cursor).arg("MATCH").arg(&pattern);
            let (next, keys): (u64, Vec<Vec<u8>>) =
                call_on(link, scan.arg("COUNT").arg(CHUNK)).await?;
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
        self.0.link.tracker().invalidate(key);
    }

    /// Breaks every watch.
    pub(crate) fn invalidate_all(&self) {
        self.0.link.tracker().invalidate_all();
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
        tokio::select! {
            biased;
            output = future => Some(output),
            () = self.0.thread.sleep_until(deadline) => None,
        }
    }
}

async fn call_on<T: FromRedisValue>(link: &Link, command: Command) -> Result<T, Error> {
    let reply = run_on(link, [command].into_iter()).await.pop();
    parse(reply.unwrap_or_else(|| Err(failure::missing_reply()))?)
}

/// Pipelines the commands. Scripts that the server didn't know have not run, and go again in full.
async fn run_on(
    link: &Link,
    commands: impl ExactSizeIterator<Item = Command>,
) -> Vec<Result<Value, Error>> {
    let mut pipeline = Pipeline::with_capacity(commands.len());
    let scripts: Vec<_> = commands.map(|c| c.add_to(&mut pipeline)).collect();
    let pipeline = Arc::new(pipeline);
    let mut replies = link.send(Arc::clone(&pipeline)).await;

    let mut again = Pipeline::new();
    let mut places = Vec::new();
    for (place, (sent, reply)) in pipeline.cmd_iter().zip(&replies).enumerate() {
        if let (Some(script), Ok(Value::ServerError(error))) = (scripts[place], reply)
            && error.code() == "NOSCRIPT"
        {
            again.add_command(script.spelled_out(sent));
            places.push(place);
        }
    }
    if !places.is_empty() {
        for (place, reply) in places.into_iter().zip(link.send(Arc::new(again)).await) {
            replies[place] = reply;
        }
    }
    let checked = replies.into_iter().map(|r| r.and_then(failure::accepted));
    checked.collect()
}
