//! The faults that kill or replace a primary.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use tests::{Redis, eventually};

use super::{Conductor, faults::OUTAGE_MS, marks::count, servers::Servers};
use crate::events::Outage;

impl Conductor<'_> {
    pub(super) async fn kill_server(&mut self, node: usize) {
        compact(&self.servers.nodes()[node]).await;
        self.servers.node_mut(node).kill();
        self.pause(100..700).await;
        self.servers.node_mut(node).restart();
    }

    /// A kill after which the end of the append-only file is missing.
    pub(super) async fn cut_power(&mut self, node: usize) {
        let log = File::options()
            .write(true)
            .open(compact(&self.servers.nodes()[node]).await)
            .unwrap();
        let on_disk = log.metadata().unwrap().len();
        self.pause(100..400).await;
        self.servers.node_mut(node).kill();
        log.set_len(on_disk).unwrap();
        self.servers.node_mut(node).restart();
    }

    /// Kills a primary whose replica has fallen behind, and brings it back once that is promoted.
    pub(super) async fn fail_over(&mut self, node: usize) -> Outage {
        let replica = self.servers.partner(node);
        compact(&self.servers.nodes()[node]).await;
        self.servers.replicated(node).await;
        self.servers.nodes()[replica].freeze();
        self.servers.nodes()[node].run(&["CLIENT", "KILL", "TYPE", "replica"]);
        self.pause(100..400).await;
        self.servers.node_mut(node).kill();
        self.servers.nodes()[replica].thaw();
        // No promotion comes this soon.
        let unanswered = self.pause(OUTAGE_MS).await;
        eventually("the replica is promoted", async || {
            self.servers.primaries().contains(&replica)
        })
        .await;
        self.servers.settled().await;
        self.servers.node_mut(node).restart();
        self.servers.outage(replica, unanswered)
    }

    /// Promotes the replica of a live primary.
    pub(super) async fn switch_over(&mut self, node: usize) {
        self.servers.replicated(node).await;
        match &self.servers {
            Servers::Single(_) => unreachable!("a single server has no replica"),
            Servers::Sentinel(group) => _ = group.fail_over().await,
            Servers::Cluster(cluster) => {
                let slot = (0..)
                    .step_by(1000)
                    .find(|slot| cluster.owner_of(*slot) == node);
                cluster.fail_over(slot.unwrap()).await;
            }
        }
    }
}

/// Rewrites the append-only file, so that a restart is quick. Gives the part that the server appends to.
async fn compact(redis: &Redis) -> PathBuf {
    let is_idle = async || {
        ["aof_rewrite_in_progress", "aof_rewrite_scheduled"]
            .iter()
            .all(|field| count(redis, field) == 0)
    };
    eventually("no rewrite is under way", is_idle).await;
    redis.run(&["BGREWRITEAOF"]);
    eventually("the file is rewritten", is_idle).await;
    let folder = redis.folder().join("appendonlydir");
    let manifest = fs::read_to_string(folder.join("appendonly.aof.manifest")).unwrap();
    // As in "file appendonly.aof.2.incr.aof seq 2 type i".
    folder.join(manifest.lines().last().unwrap().split(' ').nth(1).unwrap())
}
