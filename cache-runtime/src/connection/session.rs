//! One socket's life: the handshake, then requests and heartbeats until it closes or falls silent.

use std::{
    collections::VecDeque,
    mem,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesOrdered};
use redis::{
    AsyncConnectionConfig, Client, Pipeline, ProtocolVersion, PushInfo, PushKind, RedisResult,
    Value,
    aio::{MultiplexedConnection, SendError},
};
use tokio::{
    sync::{Notify, mpsc},
    time::{self, MissedTickBehavior},
};

use super::{
    Address, CHUNK, failure,
    link::{Reply, Request, Work},
    reads::ReadBatch,
    tracking::Tracker,
};
use crate::{Error, ErrorKind};

const HEARTBEAT: Duration = Duration::from_millis(500);

/// The most pipelines awaiting replies. redis-rs sets no limit of its own.
const IN_FLIGHT: usize = 1024;

/// Beside a server this near, reads gain more from waiting for the batch in flight than they lose.
const NEARBY: Duration = Duration::from_micros(400);

/// A handshake takes several round trips, so it gets longer than a command.
pub(super) fn connect_timeout(timeout: Duration) -> Duration {
    (timeout * 2).max(Duration::from_secs(1))
}

pub(super) enum Ending {
    /// The link was dropped.
    Unused,
    Closed(Error),
    Silent(Error),
}

pub(super) struct Session {
    address: Address,
    timeout: Duration,
    socket: MultiplexedConnection,
    closed: Arc<Notify>,
    tracker: Arc<Tracker>,
    /// Reads waiting for the next `MGET`.
    gathering: ReadBatch,
    /// Oldest first, as the replies come.
    awaited: VecDeque<(Instant, Recipient)>,
    batches_in_flight: usize,
    fastest_round_trip: Duration,
}

enum Recipient {
    Readers(ReadBatch),
    Caller(Reply),
    Heartbeat,
}

impl Session {
    pub(super) async fn open(
        address: Address,
        timeout: Duration,
        tracker: Arc<Tracker>,
    ) -> Result<Self, Error> {
        let closed = Arc::new(Notify::new());
        let dialled = Instant::now();
        let limit = connect_timeout(timeout);
        let socket = time::timeout(limit, handshake(&address, &tracker, &closed))
            .await
            .map_err(|_| failure::silent(&address, limit))??;
        tracker.vouch(dialled);
        Ok(Self {
            address,
            timeout,
            socket,
            closed,
            tracker,
            gathering: ReadBatch::default(),
            awaited: VecDeque::new(),
            batches_in_flight: 0,
            fastest_round_trip: Duration::MAX,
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
        let mut requests = Vec::new();
        loop {
            let has_room = self.awaited.len() < IN_FLIGHT && self.gathering.keys() < CHUNK;
            tokio::select! {
                biased;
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
            }
            if self.gathering.keys() > 0 && self.batches_in_flight < self.batch_limit() {
                let batch = mem::take(&mut self.gathering);
                self.batches_in_flight += 1;
                replies.push_back(self.send(Arc::new(batch.pipeline()), Recipient::Readers(batch)));
            }
        }
    }

    fn batch_limit(&self) -> usize {
        if self.fastest_round_trip < NEARBY {
            1
        } else {
            64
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
        self.fastest_round_trip = self.fastest_round_trip.min(sent.elapsed());
        match recipient {
            Recipient::Readers(batch) => {
                self.batches_in_flight -= 1;
                batch.answer(values);
            }
            Recipient::Caller(reply) => _ = reply.send(Ok(values)),
            Recipient::Heartbeat => self.tracker.vouch(sent),
        }
    }
}

/// RESP3 brings pushes, which tell of invalidations and of a closed socket. Some proxies speak only RESP2.
async fn handshake(
    address: &Address,
    tracker: &Arc<Tracker>,
    closed: &Arc<Notify>,
) -> Result<MultiplexedConnection, Error> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None)
        .set_pipeline_buffer_size(IN_FLIGHT);
    let (pushed, closed) = (Arc::clone(tracker), Arc::clone(closed));
    let with_pushes = config.clone().set_push_sender(move |push: PushInfo| {
        pushed.on_push(&push);
        if push.kind == PushKind::Disconnection {
            closed.notify_one();
        }
        Ok::<_, SendError>(())
    });
    match dial(address, ProtocolVersion::RESP3, &with_pushes).await {
        Err(error) if error.kind() == ErrorKind::Refused => {
            let socket = dial(address, ProtocolVersion::RESP2, &config).await?;
            tracker.set_refused();
            Ok(socket)
        }
        result => result,
    }
}

async fn dial(
    address: &Address,
    protocol: ProtocolVersion,
    config: &AsyncConnectionConfig,
) -> Result<MultiplexedConnection, Error> {
    let info = address.info().clone();
    let settings = info.redis_settings().clone().set_protocol(protocol);
    let connect = async {
        let client = Client::open(info.set_redis_settings(settings))?;
        let mut socket = client
            .get_multiplexed_async_connection_with_config(config)
            .await?;
        // Not PING: a server whose writes are paused answers that, and would then time out every miss.
        redis::cmd("EVAL")
            .arg("return 1")
            .arg(0)
            .exec_async(&mut socket)
            .await?;
        Ok(socket)
    };
    connect
        .await
        .map_err(|error| failure::connecting(address, &error))
}
