//! The one place where the topologies part ways.

use std::{sync::Arc, time::Duration};

use redis::Value;

#[cfg(feature = "cluster")]
use super::cluster::Cluster;
use super::{
    Attempt, Command, ConnectionState, ReadMode, Readings, RedisKeys, Topology,
    batch::{self, Batch},
    io_thread::IoThread,
    link::Link,
    target::Target,
    topology::Servers,
    tracking::Tracker,
};
use crate::Error;

pub(super) enum Route {
    /// One server at a time: the URL's, or the one that the sentinels name.
    Direct(Arc<Link>, Target),
    #[cfg(feature = "cluster")]
    Cluster(Cluster),
}

impl Route {
    pub(super) fn open(thread: &Arc<IoThread>, topology: &Topology, timeout: Duration) -> Self {
        match &topology.0 {
            Servers::One(address) => Self::direct(thread, Target::fixed(address), timeout),
            #[cfg(feature = "sentinel")]
            Servers::Sentinel(service) => {
                let primary = super::sentinel::follow(thread, service, timeout);
                Self::direct(thread, Target::following(topology, primary), timeout)
            }
            #[cfg(feature = "cluster")]
            Servers::Cluster(seeds) => Self::Cluster(Cluster::open(thread, seeds.clone(), timeout)),
        }
    }

    fn direct(thread: &IoThread, target: Target, timeout: Duration) -> Self {
        let link = Link::open(thread.runtime(), target.clone(), timeout);
        Self::Direct(Arc::new(link), target)
    }

    /// Sockets of its own to the same servers.
    pub(super) fn for_blocking(&self, thread: &IoThread, timeout: Duration) -> Self {
        match self {
            Self::Direct(_, target) => Self::direct(thread, target.clone(), timeout),
            #[cfg(feature = "cluster")]
            Self::Cluster(cluster) => Self::Cluster(cluster.for_blocking(timeout)),
        }
    }

    pub(super) fn state(&self) -> ConnectionState {
        match self {
            Self::Direct(link, _) => link.state(),
            #[cfg(feature = "cluster")]
            Self::Cluster(cluster) => cluster.state(),
        }
    }

    /// Waits until every primary is connected, or has just failed to be.
    pub(super) async fn settled(&self) {
        match self {
            Self::Direct(link, _) => link.settled().await,
            #[cfg(feature = "cluster")]
            Self::Cluster(cluster) => cluster.settled().await,
        }
    }

    /// Waits until the server that would get the command is connected.
    #[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
    pub(super) async fn up(&self, command: &Command) {
        match self {
            Self::Direct(link, _) => link.up().await,
            #[cfg(feature = "cluster")]
            Self::Cluster(cluster) => cluster.up(command).await,
        }
    }

    pub(super) async fn ping(&self) -> Result<(), Error> {
        match self {
            Self::Direct(link, _) => batch::call(link, Command::new("PING")).await,
            #[cfg(feature = "cluster")]
            Self::Cluster(cluster) => cluster.ping().await,
        }
    }

    // The cluster's futures are boxed so that those of a single server don't grow.
    pub(super) async fn read(&self, keys: RedisKeys, mode: ReadMode) -> Readings {
        match self {
            Self::Direct(link, _) => link.read(keys, mode).await,
            #[cfg(feature = "cluster")]
            Self::Cluster(cluster) => Box::pin(cluster.read(keys, mode)).await,
        }
    }

    pub(super) async fn run(
        &self,
        commands: impl IntoIterator<Item = Command>,
    ) -> Vec<Result<Value, Error>> {
        match self {
            Self::Direct(link, _) => Batch::new(commands).run(link).await,
            #[cfg(feature = "cluster")]
            Self::Cluster(cluster) => Box::pin(cluster.run(commands.into_iter().collect())).await,
        }
    }

    /// Runs `scan` on every server that may hold keys under the stem.
    #[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
    pub(super) async fn sweep<F: Future<Output = Result<(), Error>>>(
        &self,
        stem: &[u8],
        attempt: Attempt,
        scan: impl Fn(Arc<Link>) -> F,
    ) -> Result<(), Error> {
        match self {
            Self::Direct(link, _) => scan(Arc::clone(link)).await,
            #[cfg(feature = "cluster")]
            Self::Cluster(cluster) => Box::pin(cluster.sweep(stem, attempt, scan)).await,
        }
    }

    pub(super) fn for_each_tracker(&self, act: impl Fn(&Tracker)) {
        match self {
            Self::Direct(link, _) => act(link.tracker()),
            #[cfg(feature = "cluster")]
            Self::Cluster(cluster) => cluster.for_each_tracker(act),
        }
    }
}
