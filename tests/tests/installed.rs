//! The process's default cache. Each test here has a runtime of its own, and they share one cache.

use std::sync::LazyLock;

use cache_runtime::{Cache, ErrorKind, embedded::Server, redis_cache};
use tests::{PATIENT, Redis, Runs};

static INSTALLED: LazyLock<(Server, Cache)> = LazyLock::new(|| {
    let server = Server::start().unwrap();
    let cache = Cache::builder(server.url())
        .timeout(PATIENT)
        .build()
        .unwrap();
    cache.install().unwrap();
    (server, cache)
});

#[redis_cache(prefix = "count", key = name)]
async fn count(runs: &Runs, name: &str) -> usize {
    runs.record()
}

#[test]
fn one_installed_cache_outlives_many_runtimes() {
    let runs = Runs::default();
    for _ in 0..20 {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            LazyLock::force(&INSTALLED);
            assert_eq!(count(&runs, "runtimes").await, 1);
        });
    }
}

#[tokio::test]
async fn a_scope_comes_first_and_a_spawned_task_does_not_inherit_it() {
    LazyLock::force(&INSTALLED);
    let (redis, runs) = (Redis::start(), Runs::default());
    assert_eq!(count(&runs, "scope").await, 1);
    let scoped = redis.cache();
    scoped
        .scope(async {
            assert_eq!(
                (count(&runs, "scope").await, count(&runs, "scope").await),
                (2, 2)
            );
            assert_eq!(Cache::current().stats().prefix("count").hits, 1);
            let runs = runs.clone();
            assert_eq!(
                tokio::spawn(async move { count(&runs, "scope").await })
                    .await
                    .unwrap(),
                1
            );
        })
        .await;
    assert_eq!(Cache::disabled().scope(count(&runs, "scope")).await, 3);
}

#[tokio::test]
async fn a_second_install_is_an_error_and_changes_nothing() {
    LazyLock::force(&INSTALLED);
    assert_eq!(
        Cache::disabled().install().unwrap_err().kind(),
        ErrorKind::AlreadyInstalled
    );
    let runs = Runs::default();
    assert_eq!(
        (count(&runs, "second").await, count(&runs, "second").await),
        (1, 1)
    );
}

/// Runs the `unconfigured` program, which makes three calls, and gives its output.
fn with_redis_url(url: Option<&str>) -> String {
    let mut program = std::process::Command::new(env!("CARGO_BIN_EXE_unconfigured"));
    program
        .env_remove("REDIS_URL")
        .envs(url.map(|url| ("REDIS_URL", url)));
    String::from_utf8(program.output().unwrap().stdout).unwrap()
}

#[test]
fn without_a_cache_redis_url_is_used_or_else_one_warning_names_the_fix() {
    let redis = Redis::start();
    assert_eq!(with_redis_url(Some(&redis.url())), "body\n");
    for (url, advice) in [
        (None, "install()"),
        (Some(""), "install()"),
        (Some("localhost"), "invalid Redis URL"),
    ] {
        let output = with_redis_url(url);
        let count = |text| output.matches(text).count();
        assert_eq!(
            (count("body\n"), count("WARN"), count(advice)),
            (3, 1, 1),
            "{output}"
        );
    }
}
