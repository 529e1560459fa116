//! Order and document numbers.

use std::collections::HashSet;

use serde_json::json;

use crate::{
    selling::concurrently,
    support::{Client, Shops, wait_for},
};

fn serial(shop: &Client) -> String {
    wait_for("a serial is given", || {
        let answer = shop.send("POST", "/api/serials/order", &[], "").unwrap();
        (answer.status != 503).then(|| answer.ok()["serial"].as_str().unwrap().to_owned())
    })
}

#[test]
fn serials_are_distinct_across_instances_and_after_redis_comes_back_empty() {
    let (mut shops, clients) = Shops::<2>::start();
    let mut seen: HashSet<_> = concurrently(5000, 100, |n| serial(&clients[n % 2]))
        .into_iter()
        .collect();
    assert_eq!(seen.len(), 5000);

    shops.redis.kill();
    assert_eq!(
        clients[0].post("/api/serials/order", &json!({})).status,
        503
    );
    shops.redis.restart();
    seen.extend(concurrently(600, 100, |n| serial(&clients[n % 2])));
    assert_eq!(seen.len(), 5600);
}

#[test]
fn a_business_id_keeps_its_number_and_each_scope_counts_alone() {
    let (shops, clients) = Shops::<2>::start();
    let number = |n: usize, process, region, id| {
        let body = json!({ "process": process, "region": region, "business_id": id });
        clients[n % 2].post("/api/documents", &body).ok()["number"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let racing = concurrently(10, 10, |n| number(n, "invoice", "east", "case-42"));
    let first = &racing[0];
    assert!(racing.iter().all(|number| number == first));
    assert!(
        first.starts_with("INV-EAST-") && first.ends_with("-00001"),
        "{first}"
    );
    assert!(number(0, "invoice", "east", "case-43").ends_with("-00002"));
    assert_eq!(
        number(0, "invoice", "west", "case-42"),
        first.replace("EAST", "WEST")
    );
    assert_eq!(
        number(0, "refund", "east", "case-42"),
        first.replace("INV", "REF")
    );

    shops.redis.run(&["FLUSHALL"]);
    assert_eq!(&number(1, "invoice", "east", " case-42 "), first);
    assert!(number(1, "invoice", "east", "case-44").ends_with("-00011"));
}
