//! Cached products.

use serde_json::json;

use crate::{
    selling::Tables,
    support::{Client, Shops, wait_until},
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
    let (shops, [first, second]) = Shops::start();
    assert_eq!(
        [&first, &first, &second].map(reads_database),
        [true, false, false]
    );
    Tables::of(shops.folder.path()).run("UPDATE products SET name = 'Unseen'");
    assert_eq!(
        second.get("/api/products/1").ok(),
        json!({ "name": "Gooseneck kettle", "price_cents": 6900 })
    );

    let edited = json!({ "name": "Kettle", "price_cents": 5 });
    assert_eq!(first.put("/api/products/1", &edited).ok(), edited);
    assert_eq!(first.get("/api/products/1").ok(), edited);
    wait_until("the other's copy is evicted", || {
        second.get("/api/products/1").ok() == edited
    });
}

#[test]
fn the_list_reloads_only_what_was_edited_and_sorts_again() {
    let (_shops, [shop]) = Shops::start();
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
