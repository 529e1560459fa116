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

/// Runs the `unconfigured` program, which takes these steps and then makes three calls, and gives its output.
fn run(url: Option<&str>, steps: &[&str]) -> String {
    let mut program = std::process::Command::new(env!("CARGO_BIN_EXE_unconfigured"));
    program.args(steps).env_remove("REDIS_URL");
    let output = program.envs(url.map(|url| ("REDIS_URL", url))).output();
    let output = output.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn redis_url_is_not_used_unasked_and_one_warning_names_the_fix() {
    let redis = Redis::start();
    let output = run(Some(&redis.url()), &[]);
    let count = |text| output.matches(text).count();
    assert_eq!(
        (count("body\n"), count("WARN"), count("Cache::from_env()")),
        (3, 1, 1),
        "{output}"
    );
    assert_eq!(redis.keys(), [""; 0]);
}

#[test]
fn from_env_uses_redis_url_or_says_what_is_wrong_with_it() {
    let redis = Redis::start();
    assert_eq!(run(Some(&redis.url()), &["from-env"]), "body\n");
    for (url, cause) in [
        (None, "REDIS_URL"),
        (Some(""), "REDIS_URL"),
        (Some("localhost"), "invalid Redis URL"),
    ] {
        let output = run(url, &["from-env"]);
        assert!(
            output.starts_with("Error") && output.contains(cause),
            "{output}"
        );
    }
}

#[test]
fn an_eviction_before_install_is_delivered_to_the_namespace() {
    let redis = Redis::start();
    let bodies = |steps: &[&str]| run(Some(&redis.url()), steps).matches("body\n").count();
    assert_eq!((bodies(&["namespaced"]), bodies(&["namespaced"])), (1, 0));
    let stored = || redis.query::<Option<Vec<u8>>>(&["GET", "shop:cache:cached:1"]);
    for eviction in ["evict-key", "evict-tag", "evict-all"] {
        bodies(&["namespaced"]);
        let before = stored();
        assert!(bodies(&[eviction, "namespaced"]) > 0, "{eviction}");
        bodies(&["namespaced"]);
        assert!(before.is_some() && stored() != before, "{eviction}");
    }
}
