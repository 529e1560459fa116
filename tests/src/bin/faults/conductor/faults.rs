//! Each kind of fault, from its start to its repair.

use std::ops::Range;

use super::{Conductor, link::Flow, servers::Servers};
use crate::{
    events::{Fault, FaultKind},
    rows::Row,
    time::{self, MS, Span},
};

/// Long enough to show that later calls cost nothing, and for `local` copies to lapse.
const OUTAGE_MS: Range<u64> = 2200..2700;

const MIGRATED_SLOTS: usize = 6;

impl Conductor<'_> {
    pub(super) async fn strike(&mut self, kind: FaultKind) -> Fault {
        let mut fault = Fault {
            kind,
            span: Span::since(time::now()),
            client: None,
            outage: None,
            loss: None,
        };
        let node = self.random.choice(self.servers.primaries()).unwrap();
        // The first client is never killed, so that its memory has the whole run to grow in.
        let place = self
            .random
            .usize(usize::from(kind == FaultKind::KillClient)..self.clients.len());
        let client = Some(self.clients[place].0);
        match kind {
            FaultKind::KillServer => self.kill_server(node).await,
            FaultKind::PowerCut => fault.loss = Some(self.cut_power(node).await),
            FaultKind::Failover => fault.loss = Some(self.fail_over(node).await),
            FaultKind::Switchover => fault.loss = self.switch_over(node).await,
            FaultKind::MigrateSlots => self.migrate_slots().await,
            FaultKind::FreezeServer => {
                self.servers.nodes()[node].freeze();
                let frozen = self.pause(OUTAGE_MS).await;
                self.servers.nodes()[node].thaw();
                fault.outage = (!matches!(self.servers, Servers::Cluster(_))).then_some(frozen);
            }
            FaultKind::KillClient => {
                self.clients[place].1.signal("KILL");
                self.clients[place] = self.start_client(place).await;
                fault.client = client;
            }
            FaultKind::FreezeClient => {
                self.clients[place].1.signal("STOP");
                self.pause(300..2700).await;
                self.clients[place].1.signal("CONT");
                fault.client = client;
            }
            FaultKind::CloseLinks => {
                for _ in 0..4 {
                    self.links.iter().for_each(super::Links::close);
                    self.pause(5..100).await;
                }
            }
            FaultKind::SilenceLinks => {
                self.links[place].set(Flow::Silent);
                (fault.client, fault.outage) = (client, Some(self.pause(OUTAGE_MS).await));
                self.links[place].set(Flow::Open);
            }
            FaultKind::LoseReplies => {
                self.links[place].set(Flow::LosingReplies);
                self.pause(20..700).await;
                self.links[place].close();
                fault.client = client;
            }
            FaultKind::ScriptFlush => self.servers.nodes()[node].run(&["SCRIPT", "FLUSH"]),
            FaultKind::FlushAll => self.servers.nodes()[node].run(&["FLUSHALL"]),
            FaultKind::FullRefusing => self.fill(node, "noeviction").await,
            FaultKind::FullEvicting => self.fill(node, "volatile-lru").await,
            FaultKind::RefuseWrites => self.configure_briefly(node, "min-replicas-to-write").await,
        }
        fault
    }

    pub(super) async fn pause(&mut self, milliseconds: Range<u64>) -> Span {
        let began = time::now();
        time::sleep(self.random.u64(milliseconds) * MS).await;
        Span::since(began)
    }

    async fn fill(&mut self, node: usize, policy: &str) {
        self.servers.nodes()[node].run(&["CONFIG", "SET", "maxmemory-policy", policy]);
        self.configure_briefly(node, "maxmemory").await;
    }

    /// Sets a limit that the server can't meet, and lifts it again.
    async fn configure_briefly(&mut self, node: usize, limit: &str) {
        self.servers.nodes()[node].run(&["CONFIG", "SET", limit, "9"]);
        self.pause(200..700).await;
        self.servers.nodes()[node].run(&["CONFIG", "SET", limit, "0"]);
    }

    /// Moves slots that are in use, all at once, and lingers while they are half moved.
    async fn migrate_slots(&mut self) {
        let Servers::Cluster(cluster) = &self.servers else {
            unreachable!("only a cluster has slots");
        };
        let rows = self.random.choose_multiple(Row::all(), MIGRATED_SLOTS);
        let mut keys: Vec<_> = rows.iter().map(|row| row.entry_key()).collect();
        keys.extend(rows.iter().find_map(|row| row.tag_key()));
        keys.push(
            self.random
                .choice(["{phone}", "{order}"])
                .unwrap()
                .to_owned(),
        );
        let mut slots: Vec<_> = keys.iter().map(|key| cluster.slot_of(key)).collect();
        slots.sort_unstable();
        slots.dedup();

        let mut migrations = Vec::new();
        for slot in slots {
            let mut others = self.servers.primaries();
            others.retain(|node| *node != cluster.owner_of(slot));
            migrations.push(cluster.begin_migration(slot, self.random.choice(others).unwrap()));
        }
        for _ in 0..2 {
            time::sleep(150 * MS).await;
            for migration in &migrations {
                migration.move_keys(1);
            }
        }
        time::sleep(150 * MS).await;
        futures_util::future::join_all(migrations.into_iter().map(|migration| migration.finish()))
            .await;
    }
}
