//! Addresses and logins.

use std::time::Duration;

use cache_runtime::{Cache, ErrorKind, embedded::Server};
use tests::{Logs, PATIENT, Redis};

use crate::support::{ENTRY, Row, get};

async fn assert_hits(url: &str) {
    let (cache, row) = (
        Cache::builder(url).timeout(PATIENT).build().unwrap(),
        Row::holding(1),
    );
    cache.clear("row").await.unwrap();
    assert_eq!(
        (
            get(&cache, &row).await,
            get(&cache, &row).await,
            row.reads()
        ),
        (Ok(1), Ok(1), 1),
        "{url}"
    );
}

#[tokio::test]
async fn passwords_and_acl_users() {
    let (logs, redis) = (Logs::capture(), Redis::start());
    redis.run(&["ACL", "SETUSER", "shop", "on", ">p@ss/w:rd", "~*", "+@all"]);
    redis.run(&["CONFIG", "SET", "requirepass", "hunter2"]);
    let url = |login: &str| format!("redis://{login}127.0.0.1:{}", redis.port());
    assert_hits(&url(":hunter2@")).await;
    assert_hits(&url("shop:p%40ss%2Fw%3Ard@")).await;

    for (login, cause) in [
        (":hunter3@", "wrong"),
        ("shop:hunter3@", "wrong"),
        ("", "wants a password"),
    ] {
        let cache = Cache::builder(url(login)).timeout(PATIENT);
        assert!(!format!("{cache:?}").contains("hunter"));
        let cache = cache.build().unwrap();
        let error = cache.ping().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Authentication);
        assert!(
            error.to_string().contains(cause) && !format!("{error:?} {cache:?}").contains("hunter"),
            "{error}"
        );
        assert_eq!(get(&cache, &Row::holding(7)).await, Ok(7));
    }
    assert!(
        logs.warnings_with(&format!(":{} failed", redis.port()))
            .len()
            >= 3
    );
    assert!(logs.with("hunter").is_empty());
}

#[tokio::test]
async fn a_login_that_starts_working_is_picked_up() {
    let redis = Redis::start();
    let cache = Cache::new(format!("redis://late:secret@127.0.0.1:{}", redis.port())).unwrap();
    cache.ping().await.unwrap_err();
    redis.run(&["ACL", "SETUSER", "late", "on", ">secret", "~*", "+@all"]);
    Row::holding(1).until_hit(&cache).await;
}

#[tokio::test]
async fn database_numbers_namespaces_and_unix_sockets() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("redis.sock");
    let redis = Redis::with_config(&[("unixsocket", socket.to_str().unwrap())]);
    assert_hits(&format!("{}/3", redis.url())).await;
    assert!(redis.keys().is_empty() && redis.info("db3").is_some());
    let missing = Cache::builder(format!("{}/99", redis.url()))
        .timeout(PATIENT)
        .build()
        .unwrap();
    assert!(
        missing
            .ping()
            .await
            .unwrap_err()
            .to_string()
            .contains("DB index is out of range")
    );

    assert_hits(&format!(" redis+unix://{}\n", socket.display())).await;
    let (namespaced, row) = (
        redis.builder().namespace("prod:shop").build().unwrap(),
        Row::holding(2),
    );
    assert_eq!(get(&namespaced, &row).await, Ok(2));
    assert_eq!(redis.keys(), [ENTRY, "prod:shop:cache:row:1"]);
}

#[tokio::test]
async fn a_server_that_speaks_only_resp2() {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "rename-command HELLO \"\"\n").unwrap();
    let server = Server::builder()
        .config("include", config.path())
        .start()
        .unwrap();
    assert_hits(server.url()).await;
}

#[test]
fn bad_urls_and_settings_are_named() {
    let urls = [
        "",
        "localhost:6379",
        "http://localhost",
        "redis://:secret@localhost:port",
        "redis://localhost/x",
        "redis://",
    ];
    for url in urls {
        let error = Cache::new(url).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidUrl, "{url}");
        assert!(
            error.to_string().contains("URL") && !error.to_string().contains("secret"),
            "{error}"
        );
    }
    let redis = Redis::start();
    for (builder, name) in [
        (redis.builder().timeout(Duration::ZERO), "timeout"),
        (redis.builder().max_wait(Duration::MAX), "max_wait"),
        (redis.builder().namespace("{shop}"), "namespace"),
        (redis.builder().namespace(" "), "namespace"),
    ] {
        assert!(builder.build().unwrap_err().to_string().contains(name));
    }
}
