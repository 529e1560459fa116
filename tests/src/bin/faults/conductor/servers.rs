//! The three topologies, behind what the faults need of them.

use tests::{Cluster, Redis, Sentinels, eventually};

use super::marks::count;
use crate::{events::Outage, rows::Row, time::Span};

/// A killed server loses nothing, since it writes before it replies. Only a power cut needs `fsync`.
const CONFIG: [(&str, &str); 4] = [
    ("appendonly", "yes"),
    ("appendfsync", "no"),
    ("auto-aof-rewrite-percentage", "0"),
    ("repl-backlog-size", "1mb"),
];

/// In milliseconds. Longer than a freeze or a restart, so that those rarely turn into failovers.
const DOWN_AFTER: &str = "4000";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Topology {
    Single,
    Sentinel,
    Cluster,
}

/// A node is named by its index in [`nodes`](Self::nodes).
pub enum Servers {
    Single(Box<[Redis; 1]>),
    Sentinel(Sentinels),
    Cluster(Cluster),
}

impl Servers {
    pub async fn start(topology: Topology) -> Self {
        match topology {
            Topology::Single => Self::Single(Box::new([Redis::with_config(&CONFIG)])),
            Topology::Sentinel => {
                let group = Sentinels::with_config(&CONFIG).await;
                for sentinel in &group.sentinels {
                    sentinel.run(&[
                        "SENTINEL",
                        "SET",
                        Sentinels::SERVICE,
                        "down-after-milliseconds",
                        DOWN_AFTER,
                    ]);
                }
                Self::Sentinel(group)
            }
            Topology::Cluster => {
                let config = [&CONFIG[..], &[("cluster-node-timeout", DOWN_AFTER)]].concat();
                Self::Cluster(Cluster::with_config(true, &config).await)
            }
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Single(redis) => redis[0].url(),
            Self::Sentinel(group) => group.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    /// Every port that a client may dial.
    pub fn ports(&self) -> Vec<u16> {
        let sentinels = match self {
            Self::Sentinel(group) => &group.sentinels[..],
            _ => &[],
        };
        self.nodes()
            .iter()
            .chain(sentinels)
            .map(Redis::port)
            .collect()
    }

    pub fn nodes(&self) -> &[Redis] {
        match self {
            Self::Single(redis) => &redis[..],
            Self::Sentinel(group) => &group.servers,
            Self::Cluster(cluster) => &cluster.nodes,
        }
    }

    pub fn node_mut(&mut self, node: usize) -> &mut Redis {
        match self {
            Self::Single(redis) => &mut redis[node],
            Self::Sentinel(group) => &mut group.servers[node],
            Self::Cluster(cluster) => &mut cluster.nodes[node],
        }
    }

    /// By shard, so that a seed picks the same shard whichever of its nodes leads.
    pub fn primaries(&self) -> Vec<usize> {
        match self {
            Self::Single(_) => vec![0],
            Self::Sentinel(group) => vec![group.primary()],
            Self::Cluster(cluster) => {
                let mut primaries = cluster.primaries();
                primaries.sort_by_key(|node| node % (cluster.nodes.len() / 2));
                primaries
            }
        }
    }

    /// The other node of a shard.
    pub fn partner(&self, node: usize) -> usize {
        let count = self.nodes().len();
        (node + count / 2) % count
    }

    /// What it means for the clients that this primary gave no answer.
    pub fn outage(&self, node: usize, span: Span) -> Outage {
        let rows = match self {
            Self::Cluster(cluster) => {
                let shard = [node, self.partner(node)];
                let is_here = |key: String| shard.contains(&cluster.owner_of_key(&key));
                let is_lost =
                    |row: &Row| is_here(row.entry_key()) && row.page_key().is_none_or(is_here);
                Some(Row::all().filter(is_lost).collect())
            }
            _ => None,
        };
        Outage { span, rows }
    }

    pub async fn settled(&self) {
        match self {
            Self::Single(_) => {}
            Self::Sentinel(group) => group.settled().await,
            Self::Cluster(cluster) => cluster.settled().await,
        }
    }

    /// Waits until the replica has everything that the primary has now.
    pub async fn replicated(&self, primary: usize) {
        let offset = |node: usize| count(&self.nodes()[node], "master_repl_offset");
        let written = offset(primary);
        eventually("the replica has caught up", async || {
            offset(self.partner(primary)) >= written
        })
        .await;
    }
}
