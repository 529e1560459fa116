//! The manual's ACL table, read from the manual.

use std::collections::HashMap;

use cache_runtime::{
    Cache,
    admin::{self, CheckResult, Feature},
    key,
};
use redis::Value;
use tests::{Cluster, Redis, Sentinels, eventually};

use crate::{shop::Shop, tour};

const MANUAL: &str = include_str!("../../../docs/topologies.md");

/// The rules in the table's row that starts with this.
fn rules(row: &str) -> Vec<String> {
    let (_, table) = MANUAL.split_once("## The least ACL").unwrap();
    let line = table
        .lines()
        .find(|line| line.starts_with(&format!("| {row} ")));
    let cell = line.unwrap().rsplit('`').nth(1).unwrap();
    cell.split(' ').map(|rule| rule.replace('\\', "")).collect()
}

/// Makes the user anew, with the rules of these rows and no others.
fn grant(redis: &Redis, rows: &[&str]) {
    let mut command = redis::cmd("ACL");
    command.arg(&["SETUSER", "app", "reset", "on", ">secret"]);
    for row in rows {
        command.arg(rules(row));
    }
    command.exec(&mut redis.client()).unwrap();
}

fn assert_nothing_denied(redis: &Redis) {
    let log: Vec<HashMap<String, Value>> = redis.query(&["ACL", "LOG", "100"]);
    let denied: Vec<_> = log.iter().map(|entry| &entry["object"]).collect();
    assert!(denied.is_empty(), "{denied:?}");
}

async fn assert_all_used(servers: &[Redis], row: &str) {
    for command in rules(row).iter().filter_map(|rule| rule.strip_prefix('+')) {
        let is_used = async || servers.iter().any(|redis| redis.calls(command) > 0);
        eventually(&format!("{row} uses {command}"), is_used).await;
    }
}

fn login(url: &str) -> String {
    url.replace("://", "://app:secret@")
}

#[tokio::test]
async fn each_feature_needs_its_own_row_and_all_of_it() {
    let servers = [Redis::start()];
    let [redis] = &servers;
    for row in [
        "Caching", "`local`", "`strict`", "`serial`", "`stock`", "`codes`",
    ] {
        match row {
            "`local`" | "`strict`" => grant(redis, &["Always", "Caching", row]),
            _ => grant(redis, &["Always", row]),
        }
        redis.run(&["CONFIG", "RESETSTAT"]);
        let builder =
            || Cache::builder(login(&redis.url())).strict(matches!(row, "`strict`" | "`codes`"));
        let [here, there] = &tour::connect(builder).await;
        match row {
            "Caching" | "`strict`" => tour::caching(here, there).await,
            "`local`" => tour::local_copies(here, there).await,
            "`serial`" => tour::serials(here, there).await,
            "`stock`" => tour::stock(here, there).await,
            _ => tour::codes(here, there).await,
        }
        assert_all_used(&servers, row).await;
        assert_all_used(&servers, "Always").await;
        assert_nothing_denied(redis);
    }
}

/// What the diagnosis says of a feature, or why the cache can't connect.
async fn problem(redis: &Redis, feature: Feature) -> Option<String> {
    let cache = Cache::builder(login(&redis.url()))
        .timeout(tests::PATIENT)
        .build()
        .unwrap();
    let checks = match admin::diagnose(&cache).await {
        Ok(diagnosis) => diagnosis.checks,
        Err(error) => return Some(error.to_string().to_lowercase()),
    };
    match checks
        .into_iter()
        .find(|check| check.feature == feature)
        .unwrap()
        .result
    {
        CheckResult::Works => None,
        CheckResult::Fails(problem) => Some(problem),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_diagnosis_names_each_rule_that_is_missing() {
    let redis = Redis::start();
    for (row, feature) in [
        ("Caching", Feature::Caching),
        ("`local`", Feature::Local),
        ("`strict`", Feature::Strict),
        ("`serial`", Feature::Serial),
        ("`stock`", Feature::Stock),
        ("`codes`", Feature::Codes),
    ] {
        let rows = match feature {
            Feature::Local | Feature::Strict => vec!["Always", "Caching", row],
            _ => vec!["Always", row],
        };
        grant(&redis, &rows);
        assert_eq!(problem(&redis, feature).await, None, "{row}");
        for command in rules(row).iter().filter_map(|rule| rule.strip_prefix('+')) {
            let feature = match command {
                "scan" => Feature::Clear,
                // The helpers work without it, but can't check durability.
                "info" if feature != Feature::Strict => continue,
                _ => feature,
            };
            grant(&redis, &rows);
            redis.run(&["ACL", "SETUSER", "app", &format!("-{command}")]);
            let problem = problem(&redis, feature).await;
            assert!(
                problem.as_ref().is_some_and(|text| text.contains(command)),
                "{command}: {problem:?}"
            );
        }
    }
}

const FEATURES: [&str; 6] = [
    "Always", "Caching", "`local`", "`serial`", "`stock`", "`codes`",
];

#[tokio::test]
async fn a_cluster_needs_one_more_row() {
    let cluster = Cluster::start().await;
    for node in &cluster.nodes {
        grant(node, &[&FEATURES[..], &["Cluster"]].concat());
    }
    let builder = || Cache::builder(login(&cluster.url()));
    tour::tour(builder).await;

    let ([cache, _], shop) = (tour::connect(builder).await, Shop::default());
    let slot = cluster.slot_of("cache:price:1");
    let migration = cluster.begin_migration(slot, (cluster.owner_of(slot) + 1) % 3);
    migration.move_keys(10);
    cache.evict("price", key!(1)).await.unwrap();
    shop.until_hit(&cache, 1).await;
    assert_all_used(&cluster.nodes, "Cluster").await;
    cluster.nodes.iter().for_each(assert_nothing_denied);
}

#[tokio::test]
async fn a_sentinel_has_a_user_of_its_own() {
    let primary = Redis::start();
    let service = Sentinels::SERVICE;
    let file = format!(
        "sentinel monitor {service} 127.0.0.1 {} 1\n",
        primary.port()
    );
    let sentinel = Redis::sentinel(&file, &[]);
    grant(&primary, &FEATURES);
    grant(&sentinel, &["On the sentinels"]);
    let url = format!(
        "redis+sentinel://app:secret@127.0.0.1:{}/{service}",
        sentinel.port()
    );
    tour::tour(|| Cache::builder(&url).sentinel_login("app", "secret")).await;
    assert_nothing_denied(&primary);
    assert_nothing_denied(&sentinel);
}
