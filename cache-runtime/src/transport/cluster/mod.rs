//! Redis Cluster: each key goes to its slot's primary.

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
use smallvec::SmallVec;

pub(super) use self::sweep::ClusterSweep;
use self::{
    discovery::Discovery,
    map::{HashSlot, Node, SlotMap},
};
use super::{
    address::Address,
    background::Background,
    failure,
    pipe::{Commands, Extent, ReadMode, Reading, Readings, RedisKeys, Replies},
    removals::Removals,
    server::{self, ConnectionSettings, ConnectionState, RemoteServer},
    target::Target,
    tracking::Tracker,
    wire::{Command, slot_of},
};
use crate::{
    error::{Error, ErrorKind},
    key::RedisKey,
};

pub(super) struct Cluster {
    map: Arc<SlotMap>,
    background: Arc<Background>,
    settings: ConnectionSettings,
    sockets: Sockets,
}

enum Sockets {
    /// The map's.
    Shared,
    /// Its own to the node last used, for commands that block.
    Own(Mutex<Option<(Arc<Node>, Arc<RemoteServer>)>>),
}

impl Cluster {
    pub(super) fn open(
        background: &Arc<Background>,
        seeds: Vec<Address>,
        settings: ConnectionSettings,
    ) -> Self {
        let map = Arc::new(SlotMap::new(background.runtime().clone(), settings));
        let discovery = Discovery {
            map: Arc::clone(&map),
            seeds,
            timeout: settings.timeout,
        };
        background.spawn(discovery.run());
        Self {
            map,
            background: Arc::clone(background),
            settings,
            sockets: Sockets::Shared,
        }
    }

    pub(super) fn for_blocking(&self, settings: ConnectionSettings) -> Self {
        Self {
            map: Arc::clone(&self.map),
            background: Arc::clone(&self.background),
            settings,
            sockets: Sockets::Own(Mutex::default()),
        }
    }

    /// That of the primary that is worst off.
    pub(super) fn state(&self) -> ConnectionState {
        let discovery = self.map.discovery.borrow().clone();
        let states = self.map.primaries().into_iter().map(|n| n.server.state());
        states.fold(discovery, |worst, state| match (&worst, &state) {
            (ConnectionState::Disconnected(_), _) | (_, ConnectionState::Connected) => worst,
            _ => state,
        })
    }

    /// Waits until every primary is connected, or has just failed to be.
    pub(super) async fn settled(&self) {
        server::settled(self.map.discovery.subscribe()).await;
        let primaries = self.map.primaries();
        join_all(primaries.iter().map(|node| node.server.settled())).await;
    }

    pub(super) async fn ping(&self) -> Result<(), Error> {
        self.map.ready().await?;
        let nodes = self.map.nodes();
        let pings = nodes.iter().map(|node| node.server.ping());
        join_all(pings).await.into_iter().collect()
    }

    pub(super) async fn removals(&self) -> Result<Removals, Error> {
        // Before the first layout there are no primaries, and any two snapshots would be equal.
        self.map.ready().await?;
        let primaries = self.map.primaries();
        let servers: Vec<_> = primaries.iter().map(|node| &*node.server).collect();
        Removals::of(servers).await
    }

    /// Waits until the command's slot has a connected primary, which may be a new one.
    pub(super) async fn up(&self, command: &Command) {
        let slot = command.slot();
        while !self.map.owner(slot).is_ok_and(|node| node.is_connected()) {
            self.background
                .sleep_until(Instant::now() + redirect::PAUSE)
                .await;
        }
    }

    /// With their addresses.
    pub(super) fn primaries(&self) -> Vec<(String, Arc<RemoteServer>)> {
        let primaries = self.map.primaries().into_iter();
        primaries
            .map(|node| (node.address.to_string(), Arc::clone(&node.server)))
            .collect()
    }

    pub(super) fn for_each_tracker(&self, act: impl Fn(&Tracker)) {
        self.map.for_each_tracker(act);
    }

    pub(super) fn ask_owner<T: Default>(
        &self,
        key: &[u8],
        question: impl FnOnce(&RemoteServer) -> T,
    ) -> T {
        let owner = self.map.owner(Some(slot_of(key)));
        owner.map(|node| question(&node.server)).unwrap_or_default()
    }

    pub(super) fn grace_left(&self) -> Duration {
        let primaries = self.map.primaries().into_iter();
        let graces = primaries.map(|node| node.server.trust().grace_left());
        graces.max().unwrap_or_default()
    }

    pub(super) async fn read(&self, keys: RedisKeys, mode: ReadMode, extent: Extent) -> Readings {
        let slot = |key: &RedisKey| Some(slot_of(key));
        let read = |node, keys| self.read_on(node, keys, mode, extent);
        self.scatter(keys, slot, read).await
    }

    pub(super) async fn run(&self, commands: Commands) -> Replies {
        let run = |node, commands| self.run_on(node, commands);
        self.scatter(commands, Command::slot, run).await
    }

    /// Gives each primary its share of the items, all at once, and puts the results back in order.
    async fn scatter<I, L, T, F>(
        &self,
        items: L,
        slot: impl Fn(&I) -> Option<HashSlot>,
        send: impl Fn(Arc<Node>, L) -> F,
    ) -> F::Output
    where
        L: Default + Extend<I> + IntoIterator<Item = I> + AsRef<[I]>,
        F: Future<Output = SmallVec<[Result<T, Error>; 1]>>,
    {
        let ready = self.map.ready().await;
        let owner = |item: &I| ready.clone().and_then(|()| self.map.owner(slot(item)));
        if let [only] = items.as_ref()
            && let Ok(node) = owner(only)
        {
            return send(node, items).await;
        }
        let mut shares: Vec<(Arc<Node>, L)> = Vec::new();
        let assign = |item| {
            let node = owner(&item)?;
            let known = shares.iter().position(|(n, _)| Arc::ptr_eq(n, &node));
            let share = known.unwrap_or_else(|| {
                shares.push((node, L::default()));
                shares.len() - 1
            });
            shares[share].1.extend([item]);
            Ok(share)
        };
        let order: Vec<Result<usize, Error>> = items.into_iter().map(assign).collect();
        let results = join_all(shares.into_iter().map(|(node, items)| send(node, items))).await;
        let mut results: Vec<_> = results.into_iter().map(SmallVec::into_iter).collect();
        let next = |share: Result<usize, Error>| {
            results[share?].next().ok_or_else(failure::missing_reply)?
        };
        order.into_iter().map(next).collect()
    }

    async fn read_on(
        &self,
        node: Arc<Node>,
        keys: RedisKeys,
        mode: ReadMode,
        extent: Extent,
    ) -> Readings {
        let readings = node.server.read(keys.clone(), mode, extent).await;
        let is_deposed = node.is_deposed();
        let is_void = |reading: &Result<Reading, Error>| match reading {
            Ok(_) => is_deposed,
            Err(error) => error.kind() == ErrorKind::Refused,
        };
        if !readings.iter().any(is_void) {
            return readings;
        }
        let again = readings
            .into_iter()
            .zip(keys)
            .map(|(reading, key)| async move {
                if is_void(&reading) {
                    Box::pin(self.read_redirected(&key, extent)).await
                } else {
                    reading
                }
            });
        join_all(again).await.into()
    }

    async fn run_on(&self, node: Arc<Node>, commands: Commands) -> Replies {
        let server = self.server(&node);
        let (commands, replies) = server.send(commands).await;
        let answered = commands.into_iter().zip(replies);
        let results = answered.map(|(command, reply)| self.conclude(&node, command, reply));
        join_all(results).await.into()
    }

    fn server(&self, node: &Arc<Node>) -> Arc<RemoteServer> {
        let Sockets::Own(last) = &self.sockets else {
            return Arc::clone(&node.server);
        };
        let mut last = last.lock();
        last.take_if(|(other, _)| !Arc::ptr_eq(other, node));
        let (_, server) = last.get_or_insert_with(|| {
            let target = Target::fixed(&node.address);
            let server = RemoteServer::open(self.background.runtime(), target, self.settings);
            (Arc::clone(node), Arc::new(server))
        });
        Arc::clone(server)
    }
}
