//! A real primary and its replica, watched by real sentinels.

use std::collections::HashMap;

use cache_runtime::{Cache, CacheBuilder};

use crate::{PATIENT, Redis, eventually};

/// Two servers and three sentinels on loopback. A server is named by its index in
/// [`servers`](Self::servers).
pub struct Sentinels {
    /// The first primary, then its replica.
    pub servers: Vec<Redis>,
    /// Two of them make a quorum.
    pub sentinels: Vec<Redis>,
}

impl Sentinels {
    /// The name under which the sentinels know the primary.
    pub const SERVICE: &str = "shop";

    /// Starts them all, and waits until a failover is possible.
    pub async fn start() -> Self {
        Self::with_config(&[]).await
    }

    /// The same, with these `redis.conf` directives on both servers.
    pub async fn with_config(config: &[(&str, &str)]) -> Self {
        let config = [&[("repl-diskless-sync-delay", "0")], config].concat();
        let servers = vec![Redis::with_config(&config), Redis::with_config(&config)];
        let (service, port) = (Self::SERVICE, servers[0].port());
        servers[1].run(&["REPLICAOF", "127.0.0.1", &port.to_string()]);
        // A sentinel looks for replicas at its start, and then only every ten seconds.
        eventually("the replica is in touch", async || {
            servers[1].is_replicating()
        })
        .await;
        let file = format!(
            "sentinel monitor {service} 127.0.0.1 {port} 2\n\
             sentinel down-after-milliseconds {service} 1000\n\
             sentinel failover-timeout {service} 3000\n"
        );
        let sentinels = (0..3).map(|_| Redis::sentinel(&file, &[])).collect();
        let group = Self { servers, sentinels };
        group.settled().await;
        group
    }

    /// A `redis+sentinel://` URL that names every sentinel.
    pub fn url(&self) -> String {
        let hosts = Redis::hosts(&self.sentinels);
        format!("redis+sentinel://{hosts}/{}", Self::SERVICE)
    }

    /// A builder with the [`PATIENT`] timeout.
    pub fn builder(&self) -> CacheBuilder {
        Cache::builder(self.url()).timeout(PATIENT)
    }

    /// A new cache, which shares nothing with any other, like another process.
    pub fn cache(&self) -> Cache {
        self.builder().build().unwrap()
    }

    /// The primary, as the first running sentinel sees it.
    pub fn primary(&self) -> usize {
        self.primary_for(self.witness())
    }

    /// Has a sentinel promote the replica, and gives the new primary as soon as that sentinel names it.
    /// The old one goes on taking itself for a primary for several seconds.
    pub async fn fail_over(&self) -> usize {
        let old = self.primary();
        eventually("the sentinel begins a failover", async || {
            let mut failover = redis::cmd("SENTINEL");
            failover.arg("FAILOVER").arg(Self::SERVICE);
            failover.exec(&mut self.witness().client()).is_ok()
        })
        .await;
        eventually("the replica is promoted", async || self.primary() != old).await;
        self.primary()
    }

    /// Waits until the running sentinels know each other and agree on a running primary, and the other
    /// server, if it runs, is its replica and known as such.
    pub async fn settled(&self) {
        eventually("the sentinels have settled", async || {
            let primary = self.primary();
            let other = &self.servers[1 - primary];
            let agrees = |sentinel: &Redis| {
                let list = |what| -> Vec<HashMap<String, String>> {
                    sentinel.query(&["SENTINEL", what, Self::SERVICE])
                };
                let is_fit = |replica: &HashMap<String, String>| {
                    replica["flags"] == "slave" && replica["master-link-status"] == "ok"
                };
                self.primary_for(sentinel) == primary
                    && list("SENTINELS").len() == self.sentinels.len() - 1
                    && (!other.is_running() || list("REPLICAS").iter().any(is_fit))
            };
            self.servers[primary].is_running()
                && self.servers[primary].is_primary()
                && (!other.is_running() || other.is_replicating())
                && self.sentinels.iter().filter(|s| s.is_running()).all(agrees)
        })
        .await;
    }

    fn witness(&self) -> &Redis {
        let running = self.sentinels.iter().find(|sentinel| sentinel.is_running());
        running.expect("a sentinel is running")
    }

    fn primary_for(&self, sentinel: &Redis) -> usize {
        let (_, port): (String, u16) =
            sentinel.query(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::SERVICE]);
        self.servers.iter().position(|s| s.port() == port).unwrap()
    }
}
