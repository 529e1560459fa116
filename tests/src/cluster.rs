//! A real Redis Cluster that a test can reshape and break.

use std::ops::RangeInclusive;

use cache_runtime::{Cache, CacheBuilder};
use redis::Value;

use crate::{PATIENT, Redis, eventually};

const SLOTS: usize = 16384;
const PRIMARIES: usize = 3;

const CONFIG: [(&str, &str); 7] = [
    ("cluster-enabled", "yes"),
    ("cluster-node-timeout", "1000"),
    // By default one lost shard makes the others refuse everything.
    ("cluster-require-full-coverage", "no"),
    ("cluster-replica-validity-factor", "0"),
    ("cluster-allow-replica-migration", "no"),
    ("repl-diskless-sync-delay", "0"),
    // A replica that has been sent nothing yet is neither listed nor fit for promotion.
    ("repl-ping-replica-period", "1"),
];

/// Three shards on loopback. A node is named by its index in [`nodes`](Self::nodes).
pub struct Cluster {
    /// The three first primaries, then the first replica of each, if there are replicas.
    pub nodes: Vec<Redis>,
    ids: Vec<String>,
}

/// A slot on its way to another primary. Until it is finished, the keys that have left get `ASK`.
#[must_use]
pub struct Migration<'a> {
    cluster: &'a Cluster,
    slot: String,
    from: usize,
    to: usize,
}

impl Cluster {
    /// Three primaries.
    pub async fn start() -> Self {
        Self::with_config(false, &[]).await
    }

    /// Three primaries with a replica each.
    pub async fn with_replicas() -> Self {
        Self::with_config(true, &[]).await
    }

    /// A cluster whose nodes also have these `redis.conf` directives.
    pub async fn with_config(replicas: bool, config: &[(&str, &str)]) -> Self {
        let config = [&CONFIG, config].concat();
        let count = PRIMARIES * (1 + usize::from(replicas));
        Self::of((0..count).map(|_| Redis::with_config(&config)).collect()).await
    }

    async fn of(nodes: Vec<Redis>) -> Self {
        let ids = nodes.iter().map(|node| node.query(&["CLUSTER", "MYID"]));
        let ids: Vec<String> = ids.collect();
        for (index, node) in nodes.iter().enumerate() {
            node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            if index < PRIMARIES {
                let first = (SLOTS * index / PRIMARIES).to_string();
                let last = (SLOTS * (index + 1) / PRIMARIES - 1).to_string();
                node.run(&["CLUSTER", "ADDSLOTSRANGE", &first, &last]);
            }
            let port = node.tls_port().unwrap_or(node.port()).to_string();
            for other in &nodes[..index] {
                other.run(&["CLUSTER", "MEET", "127.0.0.1", &port]);
            }
        }
        for (replica, primary) in nodes[PRIMARIES..].iter().zip(&ids) {
            eventually("the replica knows its primary", async || {
                let mut replicate = redis::cmd("CLUSTER");
                replicate.arg("REPLICATE").arg(primary);
                replicate.exec(&mut replica.client()).is_ok()
            })
            .await;
        }
        let cluster = Self { nodes, ids };
        cluster.settled().await;
        cluster
    }

    /// A `redis+cluster://` URL that names every node.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", Redis::hosts(&self.nodes))
    }

    /// A builder with the [`PATIENT`] timeout.
    pub fn builder(&self) -> CacheBuilder {
        Cache::builder(self.url()).timeout(PATIENT)
    }

    /// A new cache, which shares nothing with any other, like another process.
    pub fn cache(&self) -> Cache {
        self.builder().build().unwrap()
    }

    /// The slot of a key.
    pub fn slot_of(&self, key: &str) -> u16 {
        self.witness().query(&["CLUSTER", "KEYSLOT", key])
    }

    /// The primary of a slot, as the first running node sees it.
    pub fn owner_of(&self, slot: u16) -> usize {
        self.shard_of(slot)[0]
    }

    /// The primary of a key, as the first running node sees it.
    pub fn owner_of_key(&self, key: &str) -> usize {
        self.owner_of(self.slot_of(key))
    }

    /// The nodes that own slots, as the first running node sees it.
    pub fn primaries(&self) -> Vec<usize> {
        let layout = self.layout(self.witness());
        let mut primaries: Vec<_> = layout.iter().map(|(_, shard)| shard[0]).collect();
        primaries.sort_unstable();
        primaries.dedup();
        primaries
    }

    /// Every key on every primary, sorted.
    pub fn keys(&self) -> Vec<String> {
        let primaries = self.primaries().into_iter();
        let mut keys: Vec<_> = primaries.flat_map(|i| self.nodes[i].keys()).collect();
        keys.sort();
        keys
    }

    /// Moves a slot and its keys to another primary.
    pub async fn migrate(&self, slot: u16, to: usize) {
        self.begin_migration(slot, to).finish().await;
    }

    /// Marks a slot as moving to another primary, and moves no key yet.
    pub fn begin_migration(&self, slot: u16, to: usize) -> Migration<'_> {
        let from = self.owner_of(slot);
        let slot = slot.to_string();
        self.nodes[to].run(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &self.ids[from]]);
        self.nodes[from].run(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &self.ids[to]]);
        Migration {
            cluster: self,
            slot,
            from,
            to,
        }
    }

    /// Swaps a slot's running primary with its replica, losing no write. Gives the new primary.
    pub async fn fail_over(&self, slot: u16) -> usize {
        let replica = self.shard_of(slot)[1];
        self.nodes[replica].run(&["CLUSTER", "FAILOVER"]);
        eventually("the replica is promoted", async || {
            self.nodes[replica].is_primary()
        })
        .await;
        self.settled().await;
        replica
    }

    /// Waits until the running nodes agree on a layout in which every slot has a running primary,
    /// and every running replica is in touch with its own.
    pub async fn settled(&self) {
        eventually("the cluster has settled", async || {
            let layout = self.layout(self.witness());
            let covered: usize = layout.iter().map(|(slots, _)| slots.len()).sum();
            let agrees = |(index, node): (usize, &Redis)| {
                let info: String = node.query(&["CLUSTER", "INFO"]);
                let listed = layout.iter().any(|(_, shard)| shard.contains(&index));
                info.contains("cluster_state:ok")
                    && listed
                    && self.layout(node) == layout
                    && (node.is_primary() || node.is_replicating())
            };
            let mut running = self.nodes.iter().enumerate().filter(|n| n.1.is_running());
            covered == SLOTS
                && layout.iter().all(|(_, s)| self.nodes[s[0]].is_running())
                && running.all(agrees)
        })
        .await;
    }

    fn witness(&self) -> &Redis {
        let running = self.nodes.iter().find(|node| node.is_running());
        running.expect("a node is running")
    }

    fn shard_of(&self, slot: u16) -> Vec<usize> {
        let mut layout = self.layout(self.witness()).into_iter();
        let range = layout.find(|(slots, _)| slots.contains(&slot));
        range.expect("the slot has an owner").1
    }

    /// Each range of slots with its nodes, the primary first.
    fn layout(&self, witness: &Redis) -> Vec<(RangeInclusive<u16>, Vec<usize>)> {
        let slot = |value: &Value| redis::from_redis_value_ref(value).unwrap();
        let index = |node: &Value| {
            let id: String = redis::from_redis_value_ref(&node.as_sequence().unwrap()[2]).unwrap();
            self.ids.iter().position(|known| *known == id).unwrap()
        };
        let ranges: Vec<Vec<Value>> = witness.query(&["CLUSTER", "SLOTS"]);
        let range = |r: &Vec<Value>| {
            (
                slot(&r[0])..=slot(&r[1]),
                r[2..].iter().map(index).collect(),
            )
        };
        ranges.iter().map(range).collect()
    }
}

impl Migration<'_> {
    /// Moves up to so many of the slot's keys, and says how many that was.
    pub fn move_keys(&self, most: usize) -> usize {
        let nodes = &self.cluster.nodes;
        let listing = ["CLUSTER", "GETKEYSINSLOT", &self.slot, &most.to_string()];
        let keys: Vec<String> = nodes[self.from].query(&listing);
        if !keys.is_empty() {
            let port = nodes[self.to].port().to_string();
            let mut words = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "5000", "KEYS"];
            words.extend(keys.iter().map(String::as_str));
            nodes[self.from].run(&words);
        }
        keys.len()
    }

    /// Moves the remaining keys, hands the slot over, and waits until every node knows.
    pub async fn finish(self) {
        let cluster = self.cluster;
        self.hand_over();
        cluster.settled().await;
    }

    /// Moves the remaining keys and hands the slot over. Only the two nodes know at once.
    pub fn hand_over(self) {
        while self.move_keys(100) > 0 {}
        let Cluster { nodes, ids } = self.cluster;
        for node in [self.to, self.from] {
            nodes[node].run(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &ids[self.to]]);
        }
    }
}
