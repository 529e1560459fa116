//! Servers that refuse commands, as hosted services do.

use std::{fs, path::Path, time::Duration};

use cache_runtime::{Cache, ConnectionState, ErrorKind, Eviction, key};
use tests::{Cluster, Logs, Proxy, Redis, eventually};

use crate::{assert_refused, shop::Shop, tour};

const DENIALS: [&str; 5] = ["-time", "-info", "-config", "-client", "-script"];

/// Makes a user who may do all but this, and gives the URL with that login.
fn user_denied<'a>(
    servers: impl IntoIterator<Item = &'a Redis>,
    url: &str,
    rules: &[&str],
) -> String {
    for redis in servers {
        let all = [
            "ACL", "SETUSER", "app", "reset", "on", ">hunter2", "~*", "+@all",
        ];
        redis.run(&[&all, rules].concat());
    }
    url.replace("://", "://app:hunter2@")
}

async fn tour_without_local_copies(url: &str) {
    let [here, there] = &tour::connect(|| Cache::builder(url)).await;
    tour::caching(here, there).await;
    tour::helpers(here, there).await;
}

#[tokio::test]
async fn a_user_needs_no_time_info_config_client_or_script() {
    let (logs, redis) = (Logs::capture(), Redis::start());
    tour_without_local_copies(&user_denied([&redis], &redis.url(), &DENIALS)).await;
    let at = format!("Redis at 127.0.0.1:{}", redis.port());
    let warnings = |text: &str| logs.warnings_with(&format!("{at} {text}")).len();
    assert_eq!(warnings("can't read `INFO replication`"), 1);
}

#[tokio::test]
async fn nor_does_the_user_of_a_cluster() {
    let cluster = Cluster::start().await;
    let url = user_denied(&cluster.nodes, &cluster.url(), &DENIALS);
    tour_without_local_copies(&url).await;

    let ([cache, _], shop) = (
        tour::connect(|| Cache::builder(&url)).await,
        Shop::default(),
    );
    let slot = cluster.slot_of("cache:price:1");
    let migration = cluster.begin_migration(slot, (cluster.owner_of(slot) + 1) % 3);
    assert_eq!(migration.move_keys(10), 1);
    shop.price(&cache, 1).await;
    assert_eq!(shop.new_reads(), 0);
}

#[tokio::test]
async fn a_server_may_lack_those_commands_altogether() {
    let redis = Redis::without_commands(&["TIME", "INFO", "CONFIG", "CLIENT", "SCRIPT", "HELLO"]);
    tour_without_local_copies(&redis.url()).await;
}

#[tokio::test]
async fn a_service_may_refuse_scripts_without_a_key() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    proxy.forbid(
        |words| words[0].starts_with("EVAL") && words[2] == "0",
        "ERR a script needs a key",
    );
    tour::tour(|| Cache::builder(proxy.url())).await;
}

#[tokio::test]
async fn a_service_may_refuse_scripts_across_slots_at_a_plain_address() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let spans_slots = |words: &[String]| {
        let is_script = words[0].starts_with("EVAL");
        is_script && words[2].parse::<usize>().unwrap() > 1 && !words[3].contains('{')
    };
    proxy.forbid(
        spans_slots,
        "CROSSSLOT Keys in request don't hash to the same slot",
    );
    let url = user_denied([&redis], &proxy.url(), &["-time"]);
    tour::tour(|| Cache::builder(&url)).await;
    assert!(redis.info("errorstat_CROSSSLOT").is_some());
}

/// Such a store carries a time, and the server that takes it might not be the one that told that time.
#[tokio::test]
async fn several_servers_get_no_store_by_set() {
    let (cluster, behind_a_proxy) = (Cluster::start().await, Redis::start());
    let proxy = Proxy::to(&behind_a_proxy).await;
    proxy.forbid(
        |words| words[0] == "MGET" && words.len() > 2,
        "CROSSSLOT Keys in request don't hash to the same slot",
    );
    let servers = || cluster.nodes.iter().chain([&behind_a_proxy]);
    for url in [cluster.url(), proxy.url()] {
        let ([cache, _], shop) = (
            tour::connect(|| Cache::builder(&url)).await,
            Shop::default(),
        );
        // Its tag is a second key to read, which shows that keys must be kept apart.
        shop.near(&cache, 0).await;
        for server in servers() {
            server.run(&["CONFIG", "SET", "slowlog-log-slower-than", "0"]);
            server.run(&["CONFIG", "SET", "slowlog-max-len", "10000"]);
        }
        for id in (100..130).chain(100..130) {
            shop.price(&cache, id).await;
        }
        assert_eq!(shop.new_reads(), 31);
    }
    for server in servers() {
        let log: redis::Value = server.query(&["SLOWLOG", "GET", "-1"]);
        let log = format!("{log:?}");
        assert!(log.contains("cache:price:") && !log.contains("IFEQ"));
    }
}

/// Tair's proxy reads a script's text, and refuses it unless each call names its key like this.
#[test]
fn scripts_pass_keys_straight_from_the_list() {
    fn calls_in(path: &Path) -> usize {
        if path.is_dir() {
            let files = fs::read_dir(path).unwrap();
            return files.map(|file| calls_in(&file.unwrap().path())).sum();
        }
        let text = fs::read_to_string(path).unwrap();
        let calls = ["redis.call", "redis.pcall"].map(|name| text.split(name).skip(1));
        let check = |call: &str| {
            let line = call.lines().next().unwrap();
            let has_no_key = line.starts_with("('TIME')") || line.starts_with("('INFO',");
            let is_plain = line.starts_with("('") && line.contains(", KEYS[");
            assert!(has_no_key || is_plain, "{}: {line}", path.display());
        };
        calls.into_iter().flatten().map(check).count()
    }
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cache-runtime/src");
    assert!(calls_in(&source) > 100);
}

#[tokio::test]
async fn codes_work_on_a_server_that_lacks_a_command_for_caching() {
    let redis = Redis::without_commands(&["SETRANGE"]);
    tour::codes(&redis.cache(), &redis.cache()).await;
}

#[tokio::test]
async fn a_missing_command_is_named_until_it_is_allowed() {
    let redis = Redis::start();
    for (rules, name) in [
        (&["-mget"][..], "MGET"),
        (&["-getrange", "-unlink"], "GETRANGE, UNLINK"),
        (&["-time", "-pexpiretime"], "TIME/PEXPIRETIME"),
        (&["-@write"], "SET, "),
    ] {
        let url = user_denied([&redis], &redis.url(), rules);
        assert_refused(Cache::builder(url), ErrorKind::Unsupported, name).await;
    }
    let url = user_denied([&redis], &redis.url(), &["-eval"]);
    assert_refused(Cache::builder(url), ErrorKind::Refused, "'eval'").await;
    let lacking = Redis::without_commands(&["SETRANGE"]);
    assert_refused(lacking.builder(), ErrorKind::Unsupported, "SETRANGE").await;

    let cache = Cache::new(user_denied([&redis], &redis.url(), &["-set"])).unwrap();
    cache.ping().await.unwrap_err();
    assert!(matches!(
        cache.connection_state(),
        ConnectionState::Disconnected(_)
    ));
    assert_eq!(
        cache.evict("price", key!(1)).await.unwrap(),
        Eviction::Delivered
    );
    redis.run(&["ACL", "SETUSER", "app", "+set"]);
    cache.ping().await.unwrap();
    Shop::default().until_hit(&cache, 1).await;
}

#[tokio::test]
async fn a_denied_key_fails_no_read_beside_it() {
    let (redis, shop) = (Redis::start(), Shop::default());
    let url = user_denied([&redis], &redis.url(), &["resetkeys", "~cache:price:?"]);
    let cache = Cache::new(url).unwrap();
    shop.until_hit(&cache, 1).await;
    shop.prices(&cache, &[1, 10]).await;
    assert_eq!(shop.new_reads(), 1);
}

#[tokio::test]
async fn a_prefix_that_cannot_be_cleared_is_an_error_and_stays_cached() {
    let (redis, shop) = (Redis::without_commands(&["SCAN"]), Shop::default());
    let cache = redis.cache();
    shop.until_hit(&cache, 1).await;
    let error = cache.clear("price").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("needs SCAN"), "{error}");

    cache.eviction_guard().clear("price");
    assert_eq!(
        cache.shutdown(Duration::from_secs(1)).await.undelivered,
        [""; 0]
    );
    assert!(cache.stats().prefix("price").errors.uncleared >= 2);
    shop.price(&cache, 1).await;
    assert_eq!(shop.new_reads(), 0);
}

#[tokio::test]
async fn local_copies_come_back_after_a_refusal() {
    let (redis, shop) = (Redis::start(), Shop::default());
    let cache = Cache::new(user_denied([&redis], &redis.url(), &["-client"])).unwrap();
    for _ in 0..3 {
        shop.near(&cache, 1).await;
    }
    assert_eq!(
        (shop.new_reads(), cache.stats().prefix("near").local_hits),
        (1, 0)
    );
    redis.run(&["ACL", "SETUSER", "app", "+client"]);
    shop.until_local(&cache, 1).await;
}

#[tokio::test]
async fn an_error_is_no_heartbeat() {
    let (redis, dead) = (Redis::start(), Redis::start().port().to_string());
    let (cache, shop) = (redis.cache(), Shop::default());
    redis.run(&["REPLICAOF", "127.0.0.1", &dead]);
    let on_replica = redis.cache();
    on_replica.ping().await.unwrap();
    // It now answers MASTERDOWN to every command.
    redis.run(&["CONFIG", "SET", "replica-serve-stale-data", "no"]);
    eventually("the outage is seen", async || {
        let state = on_replica.connection_state();
        matches!(state, ConnectionState::Disconnected(e) if e.to_string().contains("MASTERDOWN"))
    })
    .await;
    redis.run(&["REPLICAOF", "NO", "ONE"]);
    shop.until_hit(&cache, 1).await;
}

#[tokio::test]
async fn a_cluster_node_without_a_host_name_is_reached() {
    let cluster =
        Cluster::with_config(false, &[("cluster-preferred-endpoint-type", "hostname")]).await;
    let slots = format!(
        "{:?}",
        cluster.nodes[0].query::<redis::Value>(&["CLUSTER", "SLOTS"])
    );
    assert!(slots.contains('?'), "{slots}");
    let ([here, there], shop) = (
        tour::connect(|| cluster.builder().strict(false)).await,
        Shop::default(),
    );
    tour::caching(&here, &there).await;

    let slot = cluster.slot_of("cache:price:1");
    let migration = cluster.begin_migration(slot, (cluster.owner_of(slot) + 1) % 3);
    assert_eq!(migration.move_keys(10), 1);
    shop.price(&here, 1).await;
    migration.hand_over();
    shop.price(&here, 1).await;
    assert_eq!(shop.new_reads(), 0);
}

#[tokio::test]
async fn links_that_are_cut_again_and_again_are_not_taken_for_a_proxy() {
    let redis = Redis::start();
    let proxy = Proxy::to(&redis).await;
    let greetings = [(); 2].map(|()| proxy.hold_request("HELLO"));
    let cache = Cache::new(proxy.url()).unwrap();
    for greeting in greetings {
        greeting.reached_by(1).await;
        proxy.cut();
        greeting.open();
    }
    eventually("the cache connects", async || cache.ping().await.is_ok()).await;
    cache.clear("row").await.unwrap();
    assert_eq!(redis.calls("scan"), 1);
}
