//! Each way of losing writes, twice: without a checkpoint numbers repeat, and with one they don't.

use std::{fs, io::Write, path::PathBuf, sync::Arc};

use cache_runtime::{Cache, serial::Serial};
use tests::{Gate, Proxy, Redis, eventually};

use super::support::{Table, plain, take};
use crate::support::cache_through;

/// Two serials that go through the same history: five numbers kept, and three more lost.
struct Pair {
    table: Arc<Table>,
}

impl Pair {
    fn new() -> Self {
        Self {
            table: Table::new(),
        }
    }

    fn serials(&self, cache: &Cache) -> [Serial; 2] {
        [plain(cache).within("bare"), self.table.serial(cache)]
    }

    async fn take(&self, redis: &Redis, count: usize) {
        for serial in self.serials(&redis.cache()) {
            take(&serial, count).await;
        }
    }

    /// The next number without a checkpoint, and with one.
    async fn next(&self, redis: &Redis) -> [u64; 2] {
        let [bare, checkpointed] = self.serials(&redis.cache());
        [take(&bare, 1).await[0], take(&checkpointed, 1).await[0]]
    }
}

#[tokio::test]
async fn flushall_skips_the_rest_of_the_block() {
    let (redis, pair) = (Redis::start(), Pair::new());
    pair.take(&redis, 8).await;
    redis.run(&["FLUSHALL"]);
    assert_eq!(pair.next(&redis).await, [1, 11]);
}

#[tokio::test]
async fn a_restart_from_an_old_snapshot_skips_the_rest_of_the_block() {
    let (mut redis, pair) = (Redis::start(), Pair::new());
    pair.take(&redis, 5).await;
    redis.run(&["SAVE"]);
    pair.take(&redis, 3).await;
    for expected in [[6, 11], [6, 21]] {
        redis.kill();
        redis.restart();
        assert_eq!(pair.next(&redis).await, expected);
    }
}

fn append_only_file(redis: &Redis) -> PathBuf {
    let folder = fs::read_dir(redis.folder().join("appendonlydir")).unwrap();
    let mut files = folder.map(|file| file.unwrap().path());
    files
        .find(|path| path.to_str().unwrap().ends_with(".incr.aof"))
        .unwrap()
}

fn durable_redis() -> Redis {
    Redis::with_config(&[("appendonly", "yes"), ("appendfsync", "always")])
}

#[tokio::test]
async fn kill_9_repeats_nothing_when_every_write_is_synced() {
    let (mut redis, pair) = (durable_redis(), Pair::new());
    pair.take(&redis, 8).await;
    redis.kill();
    redis.restart();
    assert_eq!(pair.next(&redis).await, [9, 11]);
}

#[tokio::test]
async fn a_crash_that_loses_the_end_of_the_log_skips_the_rest_of_the_block() {
    let (mut redis, pair) = (durable_redis(), Pair::new());
    pair.take(&redis, 5).await;
    let synced = fs::read(append_only_file(&redis)).unwrap();
    pair.take(&redis, 3).await;
    redis.kill();
    // What a power cut does under `appendfsync everysec`.
    fs::File::create(append_only_file(&redis))
        .unwrap()
        .write_all(&synced)
        .unwrap();
    redis.restart();
    assert_eq!(pair.next(&redis).await, [6, 11]);
}

fn replicating_redis() -> Redis {
    Redis::with_config(&[("repl-diskless-sync-delay", "0")])
}

/// Makes `replica` follow `primary` over a link that the test can silence.
async fn follow(replica: &Redis, primary: &Redis) -> Proxy {
    let link = Proxy::to_primary(primary).await;
    replica.run(&[
        "REPLICAOF",
        "127.0.0.1",
        link.url().rsplit(':').next().unwrap(),
    ]);
    catch_up(replica, primary).await;
    link
}

async fn catch_up(replica: &Redis, primary: &Redis) {
    let mark = fastrand::u64(..).to_string();
    primary.run(&["SET", "mark", &mark]);
    eventually("the replica has caught up", async || {
        let seen = redis::cmd("GET").arg("mark").query(&mut replica.client());
        seen.is_ok_and(|seen: Option<String>| seen.as_ref() == Some(&mark))
    })
    .await;
}

/// Promotes `replica` when it has seen the first five numbers, but not the next three.
async fn fail_over(pair: &Pair, primary: &Redis, replica: &Redis) {
    let link = follow(replica, primary).await;
    pair.take(primary, 5).await;
    catch_up(replica, primary).await;
    link.set_silent(true);
    pair.take(primary, 3).await;
    replica.run(&["REPLICAOF", "NO", "ONE"]);
}

#[tokio::test]
async fn a_lagging_replica_skips_the_block_that_the_old_primary_still_uses() {
    let (old, new, pair) = (replicating_redis(), replicating_redis(), Pair::new());
    fail_over(&pair, &old, &new).await;
    assert_eq!(pair.next(&new).await, [6, 11]);
    assert_eq!(take(&pair.table.serial(&old.cache()), 3).await, [9, 10, 21]);
}

#[tokio::test]
async fn a_failover_there_and_back_skips_the_rest_of_the_block() {
    let (first, second, pair) = (replicating_redis(), replicating_redis(), Pair::new());
    let run_id = first.info("run_id");
    fail_over(&pair, &first, &second).await;
    let _link = follow(&first, &second).await;
    first.run(&["REPLICAOF", "NO", "ONE"]);
    assert_eq!(first.info("run_id"), run_id);
    assert_eq!(pair.next(&first).await, [6, 11]);
}

/// The snapshot of a primary with replicas records its replication id.
#[tokio::test]
async fn a_primary_restarted_from_its_snapshot_is_a_new_incarnation() {
    let (mut primary, replica, pair) = (replicating_redis(), replicating_redis(), Pair::new());
    let _link = follow(&replica, &primary).await;
    pair.take(&primary, 5).await;
    // Redis refuses while the process that fed the replica is still there.
    eventually("the snapshot is saved", async || {
        redis::cmd("SAVE").exec(&mut primary.client()).is_ok()
    })
    .await;
    pair.take(&primary, 3).await;
    primary.kill();
    primary.restart();
    assert_eq!(pair.next(&primary).await, [6, 11]);
}

/// Takes the first number, and gives the commands that asked for its block and installed it.
async fn first_commands(redis: &Redis, table: &Arc<Table>) -> [Vec<u8>; 2] {
    let proxy = Proxy::to(redis).await;
    assert_eq!(take(&table.serial(&cache_through(&proxy)), 1).await, [1]);
    let commands = proxy.requests_with(":counter:");
    commands.last_chunk().unwrap().clone()
}

fn replay(redis: &Redis, command: &[u8]) {
    // The request's bytes may have a heartbeat beside them, so a mark tells when all is answered.
    let mut client = redis.client();
    let mark = redis::cmd("ECHO").arg("done").get_packed_command();
    client
        .send_packed_command(&[command, &mark].concat())
        .unwrap();
    let mut replies =
        std::iter::repeat_with(|| client.recv_response().unwrap().extract_error().unwrap());
    replies.find(|reply| *reply == redis::Value::BulkString(b"done".into()));
}

#[tokio::test]
async fn late_copies_of_old_commands_cannot_bring_a_block_back() {
    let (redis, table) = (Redis::start(), Table::new());
    let [ask, install] = first_commands(&redis, &table).await;
    let orders = table.serial(&redis.cache());
    assert_eq!(take(&orders, 2).await, [2, 3]);
    replay(&redis, &install);
    assert_eq!(take(&orders, 1).await, [4]);

    for (commands, expected) in [(vec![&install], 11), (vec![&ask, &install], 21)] {
        redis.run(&["FLUSHALL"]);
        for command in commands {
            replay(&redis, command);
        }
        assert_eq!(take(&orders, 1).await, [expected]);
    }
}

#[tokio::test]
async fn a_snapshot_from_before_an_install_does_not_accept_it_again() {
    let (mut redis, gate) = (Redis::start(), Gate::default());
    let table = Table::behind(gate.clone());
    let ([ask, install], ()) = tokio::join!(first_commands(&redis, &table), async {
        gate.reached_by(1).await;
        redis.run(&["SAVE"]);
        gate.open();
    });
    redis.kill();
    redis.restart();
    let orders = table.serial(&redis.cache());
    // This loads the script, which the restart has dropped.
    take(&orders.within("other"), 1).await;
    for command in [&install, &ask, &install] {
        replay(&redis, command);
    }
    assert_eq!(take(&orders, 1).await, [11]);
}

#[tokio::test]
async fn ids_are_lost_with_the_data_but_their_numbers_are_not_reused() {
    let redis = Redis::start();
    let files = Table::new().serial(&redis.cache());
    assert_eq!(files.next_for("case").await.unwrap(), "0001");
    redis.run(&["FLUSHALL"]);
    assert_eq!(files.next_for("case").await.unwrap(), "0011");
}
