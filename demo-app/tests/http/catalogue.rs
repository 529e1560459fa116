//! Cached products.

use serde_json::json;

use crate::{
    selling::concurrently,
    support::{Answer, Client, Shops, UNAUDITED, wait_until},
};

fn reads_database(shop: &Client) -> bool {
    let answer = shop.get("/api/products/1");
    answer.headers["server-timing"]
        .to_str()
        .unwrap()
        .starts_with("database;")
}

#[test]
fn instances_share_a_cached_product_until_one_edits_it() {
    let (_shops, [first, second]) = Shops::start_with(UNAUDITED);
    // Each instance's first scan of a new database may reset the row tags. A read waits for that scan.
    for shop in [&first, &second] {
        shop.get("/api/products/2").ok();
    }
    assert_eq!(
        [&first, &first, &second].map(reads_database),
        [true, false, false]
    );

    let edited = json!({ "name": "Kettle", "price_cents": 5 });
    assert_eq!(first.put("/api/products/1", &edited).ok(), edited);
    for shop in [second, first] {
        assert_eq!(shop.get("/api/products/1").ok(), edited);
    }
}

#[test]
fn the_list_reloads_only_what_was_edited_and_sorts_again() {
    let (_shops, [shop]) = Shops::start_with(UNAUDITED);
    let misses = || shop.get("/api/status").ok()["reads"]["database"].clone();
    assert!(shop.get("/").text.contains("Read the database: 2 queries"));
    assert!(shop.get("/").text.contains("From the cache"));
    assert_eq!(misses(), 9);

    shop.put(
        "/api/products/8",
        &json!({ "name": "A flask", "price_cents": 2705 }),
    )
    .ok();
    let page = shop.get("/").text;
    assert!(page.find("$27.05").unwrap() < page.find("Cast-iron teapot").unwrap());
    assert_eq!(misses(), 11);

    assert_eq!(
        shop.send("DELETE", "/api/cache", &[], "").unwrap().status,
        204
    );
    shop.get("/");
    assert_eq!(misses(), 20);
}

#[test]
fn no_view_is_stale_after_an_edit_at_any_instance() {
    let (_shops, [first, second]) = Shops::start();
    let view_all = || {
        for path in ["/", "/products/8", "/api/products/8", "/sales/8"].repeat(2) {
            assert_eq!(
                [&first, &second].map(|shop| shop.get(path).status),
                [200; 2]
            );
        }
    };
    view_all();
    first
        .put(
            "/api/products/8",
            &json!({ "name": "A flask", "price_cents": 1 }),
        )
        .ok();
    view_all();
    // Each of these hits was audited, and the shops give their verdict when they stop.
    assert_ne!(second.get("/api/status").ok()["reads"]["redis"], 0);
}

#[test]
fn the_audit_fails_a_shop_whose_database_was_changed_without_a_trace() {
    let (mut shops, [shop]) = Shops::start();
    shop.get("/api/products/1").ok();
    shops.tables().run(
        "BEGIN; UPDATE products SET price_cents = 1; DELETE FROM redis_cache_v1_outbox WHERE id > 1; COMMIT",
    );
    shop.get("/api/products/1").ok();
    shops.instances[0].signal("TERM");
    assert_eq!(shops.instances[0].exit_status().code(), Some(1));
}

#[test]
fn an_edit_that_is_based_on_an_older_revision_is_refused() {
    let (shops, [shop]) = Shops::start();
    let etag = |answer: Answer| answer.headers["etag"].to_str().unwrap().to_owned();
    let edit = |etag: &str, cents: u32| {
        let body = json!({ "name": "Kettle", "price_cents": cents }).to_string();
        shop.send("PUT", "/api/products/1", &[("if-match", etag)], &body)
            .unwrap()
    };
    let opened = etag(shop.get("/api/products/1"));
    let saved = etag(edit(&opened, 100));
    assert_eq!(
        [edit(&opened, 200).status, edit("x", 200).status],
        [412, 422]
    );
    assert_eq!(shop.get("/api/products/1").ok()["price_cents"], 100);
    assert_eq!([edit(&saved, 300).status, edit("*", 400).status], [200; 2]);

    let opened = etag(shop.get("/api/products/1"));
    shops.tables().run("UPDATE products SET price_cents = 500");
    assert_eq!(edit(&opened, 600).status, 412);
}

#[test]
fn shared_loads_do_not_count_as_hits_while_redis_is_away() {
    let (mut shops, [shop]) = Shops::start();
    let status = || shop.get("/api/status").ok();
    shops.redis.kill();
    wait_until("Redis is missed", || status()["redis"]["state"] == "away");
    wait_until("a load is shared", || {
        assert!(!concurrently(40, 20, |_| reads_database(&shop)).contains(&false));
        status()["reads"]["shared"] != 0
    });
    let reads = &status()["reads"];
    assert_eq!([&reads["redis"], &reads["memory"]], [0, 0]);
}

#[test]
fn metrics_count_the_reads() {
    let (_shops, [shop]) = Shops::start();
    shop.get("/api/products/1").ok();
    let metrics = shop.get("/metrics").text;
    for line in [
        r#"redis_cache_reads_total{prefix="product",outcome="miss"} 1"#,
        "shop_redis_up 1",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{metrics}");
    }
}
