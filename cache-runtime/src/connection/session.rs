//! One socket's life: requests and heartbeats, until it closes, falls silent or leads to the wrong server.

use std::{
    collections::VecDeque,
    mem,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesOrdered};
use redis::{Pipeline, RedisResult, Value, aio::MultiplexedConnection};
use tokio::{
    sync::{Notify, mpsc},
    time::{self, MissedTickBehavior},
};

use super::{
    CHUNK,
    address::Address,
    failure, handshake,
    link::{Reply, Request, Work},
    pace::Pace,
    reads::ReadBatch,
    target::Target,
    tracking::Tracker,
};
use crate::Error;

const HEARTBEAT: Duration = Duration::from_millis(500);

/// The most pipelines awaiting replies. redis-rs sets no limit of its own.
pub(super) const IN_FLIGHT: usize = 1024;

pub(super) enum Ending {
    /// The link was dropped.
    Unused,
    Closed(Error),
    Silent(Error),
}

pub(super) struct Session {
    target: Target,
    address: Address,
    timeout: Duration,
    socket: MultiplexedConnection,
    closed: Arc<Notify>,
    tracker: Arc<Tracker>,
    /// Reads waiting for the next `MGET`.
    gathering: ReadBatch,
    /// Oldest first, as the replies come.
    awaited: VecDeque<(Instant, Recipient)>,
    pace: Pace,
}

enum Recipient {
    Readers(ReadBatch),
    Caller(Reply),
    Heartbeat,
}

impl Session {
    pub(super) async fn open(
        mut target: Target,
        timeout: Duration,
        tracker: Arc<Tracker>,
    ) -> Result<Self, Error> {
        let closed = Arc::new(Notify::new());
        let dialled = Instant::now();
        let limit = handshake::connect_timeout(timeout);
        let address = target.current().await?;
        let socket = tokio::select! {
            biased;
            () = target.moved() => return Err(failure::demoted(&address)),
            socket = time::timeout(limit, handshake::open(&address, &tracker, &closed)) => {
                socket.map_err(|_| failure::unanswered(&address, limit))??
            }
        };
        tracker.vouch(dialled);
        Ok(Self {
            target,
            address,
            timeout,
            socket,
            closed,
            tracker,
            gathering: ReadBatch::default(),
            awaited: VecDeque::new(),
            pace: Pace::new(),
        })
    }

    pub(super) async fn serve(mut self, inbox: &mut mpsc::Receiver<Request>) -> Ending {
        let ending = self.exchange(inbox).await;
        if let Ending::Closed(error) | Ending::Silent(error) = &ending {
            self.gathering.fail(error);
            for (_, recipient) in self.awaited {
                match recipient {
                    Recipient::Readers(batch) => batch.fail(error),
                    Recipient::Caller(reply) => _ = reply.send(Err(error.with_unknown_outcome())),
                    Recipient::Heartbeat => {}
                }
            }
        }
        ending
    }

    async fn exchange(&mut self, inbox: &mut mpsc::Receiver<Request>) -> Ending {
        let mut replies = FuturesOrdered::new();
        let mut heartbeat = time::interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // One timer serves all requests: it is moved only when it rings early.
        let mut alarm = pin!(time::sleep(self.timeout));
        let closed = Arc::clone(&self.closed);
        let mut closed = pin!(closed.notified());
        let mut target = self.target.clone();
        let mut moved = pin!(target.moved());
        let mut requests = Vec::new();
        loop {
            let has_room = self.awaited.len() < IN_FLIGHT && self.gathering.keys() < CHUNK;
            tokio::select! {
                biased;
                // Before the replies: what a demoted primary acknowledges is lost.
                () = &mut moved => return Ending::Closed(failure::demoted(&self.address)),
                Some(reply) = replies.next() => match reply {
                    Ok(values) => self.deliver(values),
                    Err(_) => return Ending::Closed(failure::closed(&self.address)),
                },
                () = &mut closed => return Ending::Closed(failure::closed(&self.address)),
                () = &mut alarm => {
                    let now = Instant::now();
                    let due = self.awaited.front().map_or(now, |(sent, _)| *sent) + self.timeout;
                    if due <= now {
                        return Ending::Silent(failure::silent(&self.address, self.timeout));
                    }
                    alarm.as_mut().reset(due.into());
                }
                _ = heartbeat.tick() => {
                    let ping = Arc::new(redis::pipe().cmd("PING").clone());
                    replies.push_back(self.send(ping, Recipient::Heartbeat));
                }
                received = inbox.recv_many(&mut requests, 256), if has_room => {
                    if received == 0 {
                        return Ending::Unused;
                    }
                    let now = Instant::now();
                    for Request { queued, work } in requests.drain(..) {
                        match work {
                            _ if now > queued + self.timeout => {
                                work.fail(&failure::backlogged(self.timeout));
                            }
                            Work::Read(read) => self.gathering.push(read),
                            Work::Send(pipeline, reply) => {
                                replies.push_back(self.send(pipeline, Recipient::Caller(reply)));
                            }
                        }
                    }
                }
                () = give_way(), if self.pace.stays_awake() => {}
            }
            if self.pace.should_send(self.gathering.keys()) {
                let batch = mem::take(&mut self.gathering);
                self.pace.batch_sent(batch.keys());
                let pipeline = Arc::new(batch.pipeline(self.target.grouping));
                replies.push_back(self.send(pipeline, Recipient::Readers(batch)));
            }
        }
    }

    fn send(
        &mut self,
        pipeline: Arc<Pipeline>,
        recipient: Recipient,
    ) -> impl Future<Output = RedisResult<Vec<Value>>> + use<> {
        self.awaited.push_back((Instant::now(), recipient));
        let mut socket = self.socket.clone();
        async move {
            socket
                .send_packed_commands(&pipeline, 0, pipeline.len())
                .await
        }
    }

    fn deliver(&mut self, values: Vec<Value>) {
        let Some((sent, recipient)) = self.awaited.pop_front() else {
            return;
        };
        let took = sent.elapsed();
        self.pace.round_trip(took);
        match recipient {
            Recipient::Readers(batch) => {
                self.pace.batch_answered(took);
                batch.answer(values, self.target.grouping);
            }
            Recipient::Caller(reply) => _ = reply.send(Ok(values)),
            Recipient::Heartbeat => self.tracker.vouch(sent),
        }
    }
}

/// Lets other threads have the core, and this thread's other tasks and sockets have a turn.
async fn give_way() {
    std::thread::yield_now();
    tokio::task::yield_now().await;
}
