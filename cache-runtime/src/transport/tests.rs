//! Head reads, lost scripts and removal snapshots, on real servers.

use std::time::{Duration, Instant};

use super::{
    Access, Command, Connection, ConnectionSettings, HEAD, ReadMode, Reading, RedisKeys, Script,
    Topology, info, sizes::LARGE,
};
use crate::{embedded::Server, error::ErrorKind};

async fn connect() -> (Server, Connection) {
    let server = Server::start().unwrap();
    let connection = open(server.url(), true);
    connection.ping().await.unwrap();
    (server, connection)
}

fn open(url: &str, is_strict: bool) -> Connection {
    let topology = Topology::new(url, &Access::default()).unwrap();
    let settings = ConnectionSettings {
        timeout: Duration::from_secs(30),
        has_lanes: false,
        grace: Duration::ZERO,
        strictness: if is_strict {
            super::Strictness::Required
        } else {
            super::Strictness::Off
        },
    };
    Connection::open(topology, settings).unwrap()
}

async fn send(connection: &Connection, command: Command) {
    connection.call::<()>(command).await.unwrap();
}

fn set(key: &str, value: &[u8]) -> Command {
    Command::new("SET").key(key).arg(value)
}

fn keys(names: &[&str]) -> RedisKeys {
    names.iter().map(|name| name.as_bytes().into()).collect()
}

async fn head(connection: &Connection, key: &str, mode: ReadMode) -> Reading {
    let mut readings = connection.read_heads(keys(&[key]), mode).await;
    readings.remove(0).unwrap()
}

async fn change_acl(connection: &Connection, rule: &str) {
    let acl = Command::new("ACL").arg(("SETUSER", "default", rule));
    send(connection, acl).await;
}

#[tokio::test]
async fn a_head_is_the_start_of_a_string_and_nothing_else_has_one() {
    let (_server, connection) = connect().await;
    let long: Vec<u8> = (0..100).collect();
    for (key, value) in [("long", &long[..]), ("short", b"ab"), ("empty", b"")] {
        send(&connection, set(key, value)).await;
    }
    send(&connection, Command::new("RPUSH").key("list").arg(1)).await;
    let names = keys(&["long", "absent", "list", "short", "empty", "long"]);
    let start = Some(&long[..HEAD]);

    // The second time, the clock comes from a script.
    for rule in ["+time", "-time"] {
        change_acl(&connection, rule).await;
        for mode in [ReadMode::Plain, ReadMode::Timed, ReadMode::Tracked] {
            let (heads, mut whole) = tokio::join!(
                connection.read_heads(names.clone(), mode),
                connection.read(keys(&["long"]), mode)
            );
            let heads: Vec<_> = heads.into_iter().map(Result::unwrap).collect();
            let bytes: Vec<_> = heads.iter().map(|head| head.bytes.as_deref()).collect();
            assert_eq!(bytes, [start, None, None, Some(b"ab"), None, start]);
            assert_eq!(whole.remove(0).unwrap().bytes.unwrap(), long);
            for head in heads {
                assert_eq!(head.clock.is_some(), mode != ReadMode::Plain);
                assert_eq!(head.watch.is_some(), mode == ReadMode::Tracked);
                assert!(head.era.is_some() && head.is_trusted);
            }
        }
    }
}

#[tokio::test]
async fn a_denied_head_is_an_error_and_not_an_absent_key() {
    let (_server, connection) = connect().await;
    change_acl(&connection, "-getrange").await;
    let mut heads = connection.read_heads(keys(&["a"]), ReadMode::Plain).await;
    assert_eq!(heads.remove(0).err().unwrap().kind(), ErrorKind::Refused);
}

#[tokio::test]
async fn the_watch_of_each_head_breaks_when_its_key_changes() {
    let (_server, connection) = connect().await;
    send(&connection, set("a", b"1").arg(("EX", 100))).await;
    send(&connection, Command::new("RPUSH").key("list").arg(1)).await;
    let names = ["a", "absent", "list"];
    let heads = connection.read_heads(keys(&names), ReadMode::Tracked).await;
    let watches = heads.into_iter().map(|head| head.unwrap().watch.unwrap());
    let watches: Vec<_> = watches.collect();
    assert!((50..=100).contains(&watches[0].lifetime.as_secs()));

    let now = Instant::now();
    connection.ping().await.unwrap();
    assert!(watches.iter().all(|watch| watch.is_intact(now)));
    for (name, watch) in names.into_iter().zip(watches) {
        send(&connection, set(name, b"2")).await;
        connection.ping().await.unwrap();
        assert!(!watch.is_intact(now), "{name}");
    }
}

#[tokio::test]
async fn the_head_of_a_large_value_travels_with_the_small_reads() {
    let (_server, connection) = connect().await;
    send(&connection, set("large", &vec![7; LARGE])).await;
    let reading = head(&connection, "large", ReadMode::Plain).await;
    assert_eq!(reading.bytes.unwrap(), [7; HEAD][..]);
    assert!(connection.holds_large_value(b"large"));

    let list = Command::new("CLIENT").arg("LIST");
    let clients: String = connection.call(list).await.unwrap();
    assert!(clients.contains("cmd=set "), "the bulk pipe: {clients}");
}

#[tokio::test]
async fn a_merged_call_of_a_lost_script_goes_again_whole() {
    static ECHO: Script = Script::new("return KEYS");
    let (_server, connection) = connect().await;
    // One request, because how separate callers are merged depends on when they run.
    let times_sent_in_full = async || {
        send(&connection, Command::new("CONFIG").arg("RESETSTAT")).await;
        let parts = (0..100).map(|_| ECHO.on_each(b"key")).collect();
        assert!(connection.run(parts).await.iter().all(Result::is_ok));
        let stats = Command::new("INFO").arg("commandstats");
        let stats: String = connection.call(stats).await.unwrap();
        let line = info::field(&stats, "cmdstat_eval").unwrap_or("calls=0");
        let calls = line.split(['=', ',']).nth(1).unwrap();
        calls.parse::<u32>().unwrap()
    };
    assert_eq!(times_sent_in_full().await, 1);
    assert_eq!(times_sent_in_full().await, 0);

    send(&connection, Command::new("SCRIPT").arg("FLUSH")).await;
    assert_eq!(times_sent_in_full().await, 1);
    // The socket has forgotten all its scripts, and learns this one again.
    assert_eq!(times_sent_in_full().await, 1);
    assert_eq!(times_sent_in_full().await, 0);
}

#[tokio::test]
async fn reads_and_writes_are_not_removals() {
    let (_server, connection) = connect().await;
    send(&connection, Command::new("DEL").key("a")).await;
    let before = connection.removals().await.unwrap();
    send(&connection, set("a", b"1")).await;
    send(&connection, set("a", b"2").arg(("EX", 100))).await;
    connection.read(keys(&["a", "b"]), ReadMode::Timed).await;
    assert_eq!(connection.removals().await.unwrap(), before);
}

#[tokio::test]
async fn every_kind_of_deletion_changes_the_snapshot() {
    static UNLINK: Script = Script::new("return redis.call('UNLINK', KEYS[1])");
    let (_server, connection) = connect().await;
    for command in [
        Command::new("DEL").key("absent"),
        Command::new("DEL").key("absent"),
        Command::new("GETDEL").key("absent"),
        UNLINK.on(&["absent"]),
        Command::new("FLUSHDB"),
        Command::new("FLUSHALL"),
    ] {
        let (name, before) = (command.name(), connection.removals().await.unwrap());
        send(&connection, command).await;
        assert_ne!(connection.removals().await.unwrap(), before, "{name}");
    }
}

#[tokio::test]
async fn an_expiry_changes_the_snapshot() {
    let (_server, connection) = connect().await;
    let before = connection.removals().await.unwrap();
    send(&connection, set("a", b"1").arg(("PX", 1))).await;
    connection.sleep(Duration::from_millis(5)).await;
    assert_eq!(head(&connection, "a", ReadMode::Plain).await.bytes, None);
    assert_ne!(connection.removals().await.unwrap(), before);
}

#[tokio::test]
async fn two_servers_never_have_the_same_snapshot() {
    let ((_first, one), (_second, other)) = (connect().await, connect().await);
    assert_ne!(
        one.removals().await.unwrap(),
        other.removals().await.unwrap()
    );
}

#[tokio::test]
async fn removals_are_unsupported_without_info_and_unavailable_without_a_server() {
    let (server, connection) = connect().await;
    change_acl(&connection, "-info").await;
    let error = connection.removals().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("NOPERM"), "{error}");

    drop(server);
    let error = connection.removals().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn what_may_be_a_proxy_has_heads_but_no_removals() {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "rename-command HELLO \"\"\n").unwrap();
    let server = Server::builder().config("include", config.path());
    let server = server.start().unwrap();
    let connection = open(server.url(), false);
    let error = connection.removals().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("proxy"), "{error}");

    send(&connection, set("a", &[7; 100]).arg(("EX", 100))).await;
    let mut heads = connection
        .read_heads(keys(&["b", "a"]), ReadMode::Tracked)
        .await;
    let (absent, present) = (heads.remove(0).unwrap(), heads.remove(0).unwrap());
    assert_eq!(absent.bytes, None);
    assert_eq!(present.bytes.unwrap(), [7; HEAD][..]);
    assert!(present.clock.is_some() && present.watch.is_none());
}

#[cfg(feature = "cluster")]
mod cluster {
    use std::net::TcpListener;

    use redis::{Commands, FromRedisValue};

    use super::{Duration, HEAD, Instant, ReadMode, Server, keys, open};

    struct TestNode {
        server: Server,
        bus_port: u16,
        client: redis::Connection,
    }

    impl TestNode {
        fn start() -> Self {
            let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
            let bus_port = free.unwrap().port();
            let server = Server::builder().config("cluster-enabled", "yes");
            let server = server.config("cluster-port", bus_port.to_string());
            let server = server.start().unwrap();
            let client = redis::Client::open(server.url()).unwrap();
            let client = client.get_connection().unwrap();
            Self {
                server,
                bus_port,
                client,
            }
        }

        fn ask<T: FromRedisValue>(&mut self, line: &str) -> T {
            let words: Vec<_> = line.split(' ').collect();
            redis::Cmd::new()
                .arg(words)
                .query(&mut self.client)
                .unwrap()
        }
    }

    /// The second has only the last slot.
    fn two_primaries() -> [TestNode; 2] {
        let (mut first, mut second) = (TestNode::start(), TestNode::start());
        first.ask::<()>("CLUSTER ADDSLOTSRANGE 0 16382");
        second.ask::<()>("CLUSTER ADDSLOTS 16383");
        let (port, bus_port) = (second.server.port(), second.bus_port);
        first.ask::<()>(&format!("CLUSTER MEET 127.0.0.1 {port} {bus_port}"));
        let deadline = Instant::now() + Duration::from_secs(30);
        for node in [&mut first, &mut second] {
            while !node.ask::<String>("CLUSTER INFO").contains("state:ok") {
                assert!(Instant::now() < deadline, "the cluster didn't form");
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        [first, second]
    }

    fn url(node: &TestNode) -> String {
        format!("redis+cluster://127.0.0.1:{}", node.server.port())
    }

    #[tokio::test]
    async fn heads_follow_keys_out_of_a_moving_slot() {
        let [mut from, mut to] = two_primaries();
        let () = from
            .client
            .mset(&[("{a}moved", &[7_u8; 100]), ("{a}left", &[8; 100])])
            .unwrap();
        from.ask::<()>("RPUSH {a}list 1");
        let slot: u16 = from.ask("CLUSTER KEYSLOT a");
        let [from_id, to_id]: [String; 2] = [from.ask("CLUSTER MYID"), to.ask("CLUSTER MYID")];
        to.ask::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
        from.ask::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
        for key in ["{a}moved", "{a}list"] {
            from.ask::<()>(&format!(
                "MIGRATE 127.0.0.1 {} {key} 0 30000",
                to.server.port()
            ));
        }

        let names = keys(&["{a}moved", "{a}left", "{a}list", "{a}absent"]);
        let connection = open(&url(&from), true);
        let heads = connection.read_heads(names, ReadMode::Timed).await;
        let heads: Vec<_> = heads.into_iter().map(Result::unwrap).collect();
        let bytes: Vec<_> = heads.iter().map(|head| head.bytes.as_deref()).collect();
        assert_eq!(bytes, [Some(&[7; HEAD][..]), Some(&[8; HEAD]), None, None]);
        assert!(
            heads
                .iter()
                .all(|head| head.clock.is_some() && head.era.is_some())
        );
    }

    #[tokio::test]
    async fn removals_cover_every_primary() {
        let mut nodes = two_primaries();
        let connection = open(&url(&nodes[0]), false);
        for node in &mut nodes {
            let before = connection.removals().await.unwrap();
            assert_eq!(connection.removals().await.unwrap(), before);
            node.ask::<()>("FLUSHALL");
            assert_ne!(connection.removals().await.unwrap(), before);
        }
    }
}
