//! Serials and stock refuse a server that can lose writes. The embedded one is let through, so these tests start their own.

use std::process::{Child, Command, Stdio};

use cache_runtime::{Cache, Error, ErrorKind, serial::Serial, stock::Stock};
use tempfile::TempDir;
use tests::{PATIENT, Redis, eventually};

const DURABLE: [&str; 4] = ["--appendonly", "yes", "--appendfsync", "always"];

/// A server as an operator would start it.
struct PlainServer {
    process: Child,
    port: String,
    cache: Cache,
    _folder: TempDir,
}

impl PlainServer {
    async fn start(settings: &[&str]) -> Self {
        // The embedded server shows where the program is, and finds a free port.
        let (program, port) = {
            let embedded = Redis::start();
            (
                embedded.info("executable").unwrap(),
                embedded.port().to_string(),
            )
        };
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(program);
        command
            .args(["--bind", "127.0.0.1", "--port", &port])
            .args(settings);
        let process = command.current_dir(&folder).stdout(Stdio::null()).spawn();
        let cache = Cache::builder(format!("redis://127.0.0.1:{port}")).timeout(PATIENT);
        let server = Self {
            process: process.unwrap(),
            port,
            cache: cache.build().unwrap(),
            _folder: folder,
        };
        eventually("it answers", async || server.cache.ping().await.is_ok()).await;
        server
    }

    fn serial(&self) -> Serial {
        Serial::new(&self.cache, "order", "{seq:3}").unwrap()
    }

    async fn count_and_load(&self) -> [Result<(), Error>; 2] {
        let stock = Stock::new(&self.cache, "phone");
        [
            self.serial().next().await.map(drop),
            stock.load(1).await.map(drop),
        ]
    }

    async fn assert_refused(&self, cause: &str) {
        for (outcome, way_out) in self
            .count_and_load()
            .await
            .into_iter()
            .zip(["checkpoint", "rebuild"])
        {
            let error = outcome.unwrap_err();
            let text = error.to_string();
            assert_eq!(error.kind(), ErrorKind::NotDurable, "{text}");
            for part in [cause, way_out, "`accept_data_loss()`"] {
                assert!(text.contains(part), "{text}");
            }
        }
    }
}

impl Drop for PlainServer {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[tokio::test]
async fn default_settings_are_refused_unless_the_loss_is_accepted() {
    let server = PlainServer::start(&[]).await;
    server.assert_refused("appendonly yes").await;
    let first = server.serial().accept_data_loss().next().await.unwrap();
    assert_eq!(first, "001");
    let stock = Stock::new(&server.cache, "phone").accept_data_loss();
    stock.load(1).await.unwrap();
}

#[tokio::test]
async fn a_durable_server_is_accepted_unless_it_has_a_replica() {
    let server = PlainServer::start(&DURABLE).await;
    assert!(server.count_and_load().await.iter().all(Result::is_ok));

    let server =
        PlainServer::start(&[&DURABLE[..], &["--repl-diskless-sync-delay", "0"]].concat()).await;
    let replica = Redis::start();
    replica.run(&["REPLICAOF", "127.0.0.1", &server.port]);
    eventually("it replicates", async || replica.is_replicating()).await;
    server.assert_refused("failover").await;
}

#[tokio::test]
async fn a_server_that_will_not_say_is_refused() {
    for (command, cause) in [("INFO", "allow `INFO`"), ("CONFIG", "allow `CONFIG GET`")] {
        let settings = [&DURABLE[..], &["--rename-command", command, ""]].concat();
        PlainServer::start(&settings)
            .await
            .assert_refused(cause)
            .await;
    }
}
