//! Redis Cluster: each key goes to the link of its slot's primary.

mod discovery;
mod layout;
mod map;
mod redirect;
mod sweep;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::{Value, cluster_routing::Slot};

use self::{
    discovery::Discovery,
    map::{Map, Node},
    sweep::PartialSweeps,
};
use super::{
    Command, ConnectionState, ReadMode, Reading, Readings, RedisKey, RedisKeys,
    address::Address,
    batch::{self, Batch},
    failure,
    io_thread::IoThread,
    link::{self, Link},
    target::Target,
    tracking::Tracker,
};
use crate::{Error, ErrorKind};

pub(super) struct Cluster {
    map: Arc<Map>,
    thread: Arc<IoThread>,
    timeout: Duration,
    lane: Lane,
    partial_sweeps: PartialSweeps,
}

enum Lane {
    /// The map's links.
    Shared,
    /// A link of its own to the node last used, for commands that block.
    Own(Mutex<Option<(Arc<Node>, Arc<Link>)>>),
}

impl Cluster {
    pub(super) fn open(thread: &Arc<IoThread>, seeds: Vec<Address>, timeout: Duration) -> Self {
        let map = Arc::new(Map::new(thread.runtime().clone(), timeout));
        let discovery = Discovery {
            map: Arc::clone(&map),
            seeds,
            timeout,
        };
        thread.spawn(discovery.run());
        Self {
            map,
            thread: Arc::clone(thread),
            timeout,
            lane: Lane::Shared,
            partial_sweeps: PartialSweeps::default(),
        }
    }

    pub(super) fn for_blocking(&self, timeout: Duration) -> Self {
        Self {
            map: Arc::clone(&self.map),
            thread: Arc::clone(&self.thread),
            timeout,
            lane: Lane::Own(Mutex::default()),
            partial_sweeps: PartialSweeps::default(),
        }
    }

    /// That of the primary that is worst off.
    pub(super) fn state(&self) -> ConnectionState {
        let discovery = self.map.discovery.borrow().clone();
        let links = self.map.primaries().into_iter().map(|n| n.link.state());
        links.fold(discovery, |worst, state| match (&worst, &state) {
            (ConnectionState::Disconnected(_), _) | (_, ConnectionState::Connected) => worst,
            _ => state,
        })
    }

    /// Waits until every primary is connected, or has just failed to be.
    pub(super) async fn settled(&self) {
        link::settled(self.map.discovery.subscribe()).await;
        let primaries = self.map.primaries();
        join_all(primaries.iter().map(|node| node.link.settled())).await;
    }

    pub(super) async fn ping(&self) -> Result<(), Error> {
        self.map.ready().await?;
        let primaries = self.map.primaries();
        let pings = primaries
            .iter()
            .map(|node| batch::call::<()>(&node.link, Command::new("PING")));
        join_all(pings).await.into_iter().collect()
    }

    /// Waits until the command's slot has a connected primary, which may be a new one.
    pub(super) async fn up(&self, command: &Command) {
        let slot = slot_of(command);
        while !self.map.owner(slot).is_ok_and(|node| node.is_connected()) {
            self.thread
                .sleep_until(Instant::now() + redirect::PAUSE)
                .await;
        }
    }

    pub(super) fn for_each_tracker(&self, act: impl Fn(&Tracker)) {
        self.map.for_each_tracker(act);
    }

    pub(super) async fn read(&self, keys: RedisKeys, mode: ReadMode) -> Readings {
        let deadline = Instant::now() + self.timeout;
        let slot = |key: &RedisKey| Some(Slot::for_key(key));
        let read = |node, keys| self.read_on(node, keys, mode, deadline);
        self.scatter(keys, slot, read).await.into()
    }

    pub(super) async fn run(&self, commands: Vec<Command>) -> Vec<Result<Value, Error>> {
        let deadline = Instant::now() + self.timeout;
        let run = |node, commands| self.run_on(node, commands, deadline);
        self.scatter(commands, slot_of, run).await
    }

    /// Gives each primary its share of the items, all at once, and puts the results back in order.
    async fn scatter<I, T, F: Future<Output = Vec<Result<T, Error>>>>(
        &self,
        items: impl IntoIterator<Item = I>,
        slot: impl Fn(&I) -> Option<Slot>,
        send: impl Fn(Arc<Node>, Vec<I>) -> F,
    ) -> Vec<Result<T, Error>> {
        let ready = self.map.ready().await;
        let mut shares: Vec<(Arc<Node>, Vec<I>)> = Vec::new();
        let assign = |item| {
            let node = ready.clone().and_then(|()| self.map.owner(slot(&item)))?;
            let known = shares.iter().position(|(n, _)| Arc::ptr_eq(n, &node));
            let share = known.unwrap_or_else(|| {
                shares.push((node, Vec::new()));
                shares.len() - 1
            });
            shares[share].1.push(item);
            Ok(share)
        };
        let order: Vec<Result<usize, Error>> = items.into_iter().map(assign).collect();
        let results = join_all(shares.into_iter().map(|(node, items)| send(node, items))).await;
        let mut results: Vec<_> = results.into_iter().map(Vec::into_iter).collect();
        let next = |share: Result<usize, Error>| {
            results[share?].next().ok_or_else(failure::missing_reply)?
        };
        order.into_iter().map(next).collect()
    }

    async fn read_on(
        &self,
        node: Arc<Node>,
        keys: Vec<RedisKey>,
        mode: ReadMode,
        deadline: Instant,
    ) -> Vec<Result<Reading, Error>> {
        let readings = self.link(&node).read(keys[..].into(), mode).await;
        let is_deposed = node.is_deposed();
        let is_void = |reading: &Result<_, Error>| match reading {
            Ok(_) => is_deposed,
            Err(error) => error.kind() == ErrorKind::Refused,
        };
        if !readings.iter().any(is_void) {
            return readings.into_vec();
        }
        let again = readings
            .into_iter()
            .zip(&keys)
            .map(|(reading, key)| async move {
                if is_void(&reading) {
                    Box::pin(self.read_redirected(key, deadline)).await
                } else {
                    reading
                }
            });
        join_all(again).await
    }

    async fn run_on(
        &self,
        node: Arc<Node>,
        commands: Vec<Command>,
        deadline: Instant,
    ) -> Vec<Result<Value, Error>> {
        let slots: Vec<_> = commands.iter().map(slot_of).collect();
        let batch = Batch::new(commands);
        let replies = batch.send(&self.link(&node)).await;
        let mut results = Vec::with_capacity(replies.len());
        for ((reply, copy), slot) in replies.into_iter().zip(batch.copies()).zip(slots) {
            results.push(self.conclude(Arc::clone(&node), reply, copy, slot, deadline));
        }
        join_all(results).await
    }

    fn link(&self, node: &Arc<Node>) -> Arc<Link> {
        let Lane::Own(last) = &self.lane else {
            return Arc::clone(&node.link);
        };
        let mut last = last.lock();
        last.take_if(|(other, _)| !Arc::ptr_eq(other, node));
        let (_, link) = last.get_or_insert_with(|| {
            let target = Target::fixed(&node.address);
            let link = Link::open(self.thread.runtime(), target, self.timeout);
            (Arc::clone(node), Arc::new(link))
        });
        Arc::clone(link)
    }
}

fn slot_of(command: &Command) -> Option<Slot> {
    command.routing_key().map(Slot::for_key)
}
