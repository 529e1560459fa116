//! The faults that end a primary's reign, and what each of them can lose.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use tests::{Redis, eventually};

use super::{Conductor, faults::OUTAGE_MS, marks::count, servers::Servers};
use crate::{
    events::{Loss, Outage},
    time::{self, MS, Micros, Span},
};

/// How soon a client must follow a Sentinel failover, even while the old primary is alive.
const FOLLOWING: Micros = 3000 * MS;

impl Conductor<'_> {
    pub(super) async fn kill_server(&mut self, node: usize) {
        compact(&self.servers.nodes()[node]).await;
        self.servers.node_mut(node).kill();
        self.pause(100..700).await;
        self.servers.node_mut(node).restart();
    }

    /// A kill after which the end of the append-only file is missing.
    pub(super) async fn cut_power(&mut self, node: usize) -> Loss {
        let rows = self.servers.rows_on(node);
        let log = File::options()
            .write(true)
            .open(compact(&self.servers.nodes()[node]).await)
            .unwrap();
        let (from, on_disk) = (time::now(), log.metadata().unwrap().len());
        let at = self.pause(100..400).await.to;
        self.servers.node_mut(node).kill();
        let writes = Span::since(from);
        log.set_len(on_disk).unwrap();
        self.servers.node_mut(node).restart();
        Loss { writes, at, rows }
    }

    /// Kills a primary whose replica has fallen behind, and brings it back once that is promoted.
    pub(super) async fn fail_over(&mut self, node: usize) -> (Outage, Loss) {
        let (rows, replica) = (self.servers.rows_on(node), self.servers.partner(node));
        compact(&self.servers.nodes()[node]).await;
        let from = time::now();
        self.servers.replicated(node).await;
        self.servers.nodes()[replica].freeze();
        self.servers.nodes()[node].run(&["CLIENT", "KILL", "TYPE", "replica"]);
        let at = self.pause(100..400).await.to;
        self.servers.node_mut(node).kill();
        let writes = Span::since(from);
        self.servers.nodes()[replica].thaw();
        // No promotion comes this soon.
        let unanswered = self.pause(OUTAGE_MS).await;
        eventually("the replica is promoted", async || {
            self.servers.primaries().contains(&replica)
        })
        .await;
        self.servers.settled().await;
        self.servers.node_mut(node).restart();
        (
            self.servers.outage(replica, unanswered),
            Loss { writes, at, rows },
        )
    }

    /// Promotes the replica of a live primary. A cluster loses nothing by that, and Sentinel can.
    pub(super) async fn switch_over(&mut self, node: usize) -> Option<Loss> {
        let from = time::now();
        self.servers.replicated(node).await;
        match &self.servers {
            Servers::Single(_) => unreachable!("a single server has no replica"),
            Servers::Sentinel(group) => {
                group.fail_over().await;
                let writes = Span::new(from, time::now() + FOLLOWING);
                Some(Loss {
                    writes,
                    at: from,
                    rows: self.servers.rows_on(node),
                })
            }
            Servers::Cluster(cluster) => {
                let slot = (0..)
                    .step_by(1000)
                    .find(|slot| cluster.owner_of(*slot) == node);
                cluster.fail_over(slot.unwrap()).await;
                None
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
