//! What only PostgreSQL does, and a database server that fails.

use std::time::Duration;

use cache_runtime::{Cache, CacheTag, redis_cache};
use cache_sql::Database;
use sqlx::{
    AnyConnection, AnyPool, Connection, Executor, PgConnection, any::AnyPoolOptions,
    postgres::PgConnectOptions,
};
use tests::{Engine::Postgres, Sql, eventually, within};

use crate::shop::{Db, OUTBOX, ProductRow, Shop, following, watching};

#[tokio::test]
async fn copy_and_merge_count() {
    let shop = Shop::open(Postgres).await;
    shop.warm(9).await;
    let mut connection = PgConnection::connect(shop.sql.url()).await.unwrap();
    let mut copy = connection
        .copy_in_raw("COPY product FROM STDIN")
        .await
        .unwrap();
    copy.send(&b"9\t1\t900\t0\n"[..]).await.unwrap();
    copy.finish().await.unwrap();
    assert_eq!(shop.price(9).await, (Some(900), 1));
    if shop
        .sql
        .number("SELECT current_setting('server_version_num')::bigint")
        .await
        >= 150_000
    {
        shop.sql
            .run("MERGE INTO product USING (SELECT 9) s (n) ON id = n WHEN MATCHED THEN DELETE")
            .await;
        assert_eq!(shop.price(9).await, (None, 1));
    }
}

#[tokio::test]
async fn partitions_count_however_they_are_written() {
    #[derive(CacheTag)]
    #[cache(table = "sales.event", columns = [day])]
    struct EventsOf {
        shop: i64,
    }
    #[redis_cache(prefix = "events", skip(db), tags = [EventsOf { shop: 1 }])]
    async fn events(db: &Db) -> Vec<i64> {
        db.numbers("SELECT day FROM sales.event WHERE shop = 1 ORDER BY day")
            .await
            .unwrap()
    }
    let schema = "CREATE SCHEMA sales;
        CREATE TABLE sales.event (shop bigint, day bigint, note json) PARTITION BY RANGE (day);
        CREATE TABLE early PARTITION OF sales.event FOR VALUES FROM (0) TO (10)";
    let shop = Shop::with(Sql::new(Postgres).await, schema, |database| {
        database.watch::<EventsOf>()
    })
    .await;
    shop.call(events(&shop.db)).await;
    for (write, days, runs) in [
        ("INSERT INTO sales.event VALUES (1, 1)", vec![1], 1),
        ("INSERT INTO early VALUES (1, 2)", vec![1, 2], 1),
        (
            "INSERT INTO early VALUES (2, 2); UPDATE early SET note = '{}'",
            vec![1, 2],
            0,
        ),
        (
            "CREATE TABLE late PARTITION OF sales.event FOR VALUES FROM (10) TO (20)",
            vec![1, 2],
            1,
        ),
        ("INSERT INTO late VALUES (1, 11)", vec![1, 2, 11], 1),
        (
            "UPDATE sales.event SET day = 12 WHERE day = 2",
            vec![1, 11, 12],
            1,
        ),
        ("TRUNCATE early", vec![11, 12], 1),
        ("ALTER TABLE sales.event DETACH PARTITION late", vec![], 1),
        (
            "ALTER TABLE sales.event ATTACH PARTITION late FOR VALUES FROM (10) TO (20)",
            vec![11, 12],
            1,
        ),
        ("DROP TABLE late", vec![], 1),
    ] {
        shop.sql.run(write).await;
        assert_eq!(
            shop.call(events(&shop.db)).await,
            (days.clone(), runs),
            "{write}"
        );
        assert_eq!(shop.call(events(&shop.db)).await, (days, 0), "{write}");
    }
}

#[tokio::test]
async fn a_writer_needs_no_grant_on_the_outbox() {
    let shop = Shop::open(Postgres).await;
    shop.sql
        .run("CREATE ROLE clerk; GRANT SELECT, UPDATE ON product TO clerk")
        .await;
    shop.warm(1).await;
    shop.sql.run("SET LOCAL ROLE clerk; SET LOCAL search_path = ''; UPDATE public.product SET price = 150").await;
    assert_eq!(shop.price(1).await, (Some(150), 1));
}

#[tokio::test]
async fn writes_that_skip_ordinary_triggers_count() {
    let shop = Shop::open(Postgres).await;
    shop.warm(1).await;
    shop.sql.run("SET LOCAL session_replication_role = replica; UPDATE product SET price = 150 WHERE id = 1").await;
    assert_eq!(
        [shop.price(1).await, shop.price(1).await],
        [(Some(150), 1), (Some(150), 0)]
    );
    shop.sql
        .run("ALTER TABLE product ALTER price TYPE bigint USING price * 2")
        .await;
    assert_eq!(
        [shop.price(1).await, shop.price(1).await],
        [(Some(300), 1), (Some(300), 0)]
    );
    shop.sql.run("ALTER TABLE product DISABLE TRIGGER USER; UPDATE product SET price = 7; ALTER TABLE product ENABLE TRIGGER USER").await;
    assert_eq!(shop.price(1).await, (Some(7), 1));
    shop.database.migrate().await.unwrap();
    shop.warm(1).await;
}

#[tokio::test]
async fn a_write_never_fails_because_of_the_outbox() {
    let shop = Shop::open(Postgres).await;
    shop.warm(1).await;
    shop.sql
        .run("ALTER TABLE product RENAME category TO shelf")
        .await;
    shop.set_price(1, 150).await;
    assert_eq!(shop.price(1).await, (Some(150), 1));
    assert!(
        shop.cache
            .ping()
            .await
            .unwrap_err()
            .to_string()
            .contains("no column `category`")
    );
    shop.sql.run(&format!("DROP TABLE {OUTBOX}")).await;
    shop.set_price(1, 160).await;
    assert_eq!(shop.price(1).await, (Some(160), 1));
}

#[tokio::test]
async fn a_nondeterministic_collation_is_refused() {
    #[derive(CacheTag)]
    #[cache(table = "person")]
    struct ByMail {
        mail: String,
    }
    let sql = Sql::new(Postgres).await;
    sql.run("CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
             CREATE TABLE person (mail text COLLATE loose)").await;
    let options: PgConnectOptions = sql.url().parse().unwrap();
    let error = Database::with_options(options)
        .watch::<ByMail>()
        .migrate()
        .await
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("column `mail` is in the collation loose"),
        "{error}"
    );
}

#[tokio::test]
async fn a_standby_is_refused_and_its_promotion_resets_the_tags() {
    let mut shop = Shop::on(Sql::private(Postgres, &[]).await).await;
    let standby = shop.sql.server().postgres_standby();
    standby.start().await;
    let url = shop.sql.url().replace(
        &format!(":{}/", shop.sql.server().port()),
        &format!(":{}/", standby.port()),
    );
    let on_standby = shop
        .redis
        .builder()
        .follow(watching(Database::new(&url).unwrap()))
        .build()
        .unwrap();
    assert!(
        on_standby
            .ping()
            .await
            .unwrap_err()
            .to_string()
            .contains("is a replica")
    );
    assert_eq!(
        [
            shop.price_in(&on_standby, 1).await.1,
            shop.price_in(&on_standby, 1).await.1
        ],
        [1, 1]
    );

    // The standby never gets this commit.
    standby.kill();
    shop.set_price(1, 150).await;
    shop.warm(1).await;
    shop.sql.server().kill();
    standby.start().await;
    AnyConnection::connect(&url)
        .await
        .unwrap()
        .execute("SELECT pg_promote()")
        .await
        .unwrap();
    shop.db.pool = AnyPool::connect(&url).await.unwrap();
    on_standby.ping().await.unwrap();
    assert_eq!(
        [
            shop.price_in(&on_standby, 1).await,
            shop.price_in(&on_standby, 1).await
        ],
        [(Some(100), 1), (Some(100), 0)]
    );
}

#[redis_cache(prefix = "covered", skip(db), tags = [ProductRow { id }], stale = "1h")]
async fn covered(db: &Db, id: i64) -> sqlx::Result<Option<i64>> {
    db.price(id).await
}

#[redis_cache(prefix = "covered.page", skip(db), stale = "1h")]
async fn covered_page(db: &Db) -> sqlx::Result<Option<i64>> {
    crate::shop::price(db, 2).await
}

#[redis_cache(prefix = "lagging", skip(db), tags = [ProductRow { id }], max_lag = "1h")]
async fn lagging(db: &Db, id: i64) -> sqlx::Result<Option<i64>> {
    db.price(id).await
}

#[tokio::test]
async fn while_the_database_is_down_only_stale_and_max_lag_give_values() {
    let mut shop = Shop::on(Sql::private(Postgres, &[]).await).await;
    let impatient = AnyPoolOptions::new().acquire_timeout(Duration::from_secs(1));
    shop.db.pool = impatient.connect(shop.sql.url()).await.unwrap();
    let db = &shop.db;
    let calls = async || {
        [
            shop.call(async { crate::shop::price(db, 1).await.ok() })
                .await,
            shop.call(async { covered(db, 1).await.ok() }).await,
            shop.call(async { covered_page(db).await.ok() }).await,
            shop.call(async { lagging(db, 1).await.ok() }).await,
        ]
    };
    calls().await;
    shop.sql.server().kill();
    let (first, second) = (Some(Some(100)), Some(Some(200)));
    assert_eq!(
        calls().await,
        [(None, 1), (first, 1), (second, 1), (first, 0)]
    );
    assert_eq!(shop.cache.stats().prefix("covered").stale_serves, 1);
    shop.cache.catch_up().await.unwrap_err();

    shop.sql.server().start().await;
    shop.set_price(1, 150).await;
    eventually("it hits again", async || {
        shop.price(1).await == (Some(150), 0)
    })
    .await;
}

#[tokio::test]
async fn a_frozen_database_makes_calls_run_their_bodies() {
    #[redis_cache(prefix = "no.query", skip(db), tags = [ProductRow { id: 1 }])]
    async fn without_query(db: &Db) -> usize {
        db.runs.record()
    }
    let mut shop = Shop::on(Sql::private(Postgres, &[]).await).await;
    shop.cache = following(Cache::builder(shop.redis.url()), &shop.database).await;
    eventually("it hits", async || {
        shop.call(without_query(&shop.db)).await.1 == 0
    })
    .await;
    shop.sql.server().freeze();
    // A hundred timeouts would take fifty seconds.
    within(Duration::from_secs(20), async {
        for _ in 0..100 {
            assert_eq!(shop.call(without_query(&shop.db)).await.1, 1);
        }
    })
    .await;
    shop.sql.server().thaw();
    eventually("it hits", async || {
        shop.call(without_query(&shop.db)).await.1 == 0
    })
    .await;
}

#[tokio::test]
async fn a_closed_connection_costs_no_miss() {
    let shop = Shop::open(Postgres).await;
    shop.warm(1).await;
    shop.sql.run("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()").await;
    assert_eq!(shop.price(1).await, (Some(100), 0));
}

#[tokio::test]
async fn callers_share_scans_and_an_idle_process_makes_few() {
    let shop = Shop::on(Sql::private(Postgres, &["log_statement=all"]).await).await;
    shop.warm(1).await;
    let log = shop.sql.server().folder().join("log");
    let scans = || {
        std::fs::read_to_string(&log)
            .unwrap()
            .matches("pg_current_snapshot")
            .count()
    };
    // Scans go on while the calls start, so a busy moment makes more of them.
    eventually("200 calls share fewer than 50 scans", async || {
        let before = scans();
        let calls = (0..200).map(|_| crate::shop::price(&shop.db, 1));
        assert_eq!(shop.call(futures_util::future::join_all(calls)).await.1, 0);
        let made = scans() - before;
        assert!((1..150).contains(&made), "{made}");
        made < 50
    })
    .await;

    let (before, start) = (scans(), std::time::Instant::now());
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(scans() - before <= 2 + 2 * usize::try_from(start.elapsed().as_secs()).unwrap());

    let paced = following(
        shop.redis.builder(),
        &shop
            .database
            .clone()
            .scan_interval(Duration::from_millis(100)),
    )
    .await;
    let start = std::time::Instant::now();
    for _ in 0..5 {
        assert_eq!(shop.price_in(&paced, 1).await, (Some(100), 0));
    }
    assert!(start.elapsed() >= Duration::from_millis(400));
}

#[tokio::test]
async fn going_back_to_an_earlier_database_resets_the_tags() {
    let (mut shop, copy) = (Shop::open(Postgres).await, Shop::open(Postgres).await);
    copy.set_price(1, 150).await;
    shop.cache = Cache::disabled();
    let on_copy = following(shop.redis.builder(), &copy.database).await;
    assert_eq!(copy.price_in(&on_copy, 1).await, (Some(150), 1));
    drop((on_copy, copy));
    shop.cache = shop.other_cache().await;
    assert_eq!(
        [shop.price(1).await, shop.price(1).await],
        [(Some(100), 1), (Some(100), 0)]
    );
}

#[tokio::test]
async fn triggers_whose_owner_could_not_write_the_outbox_are_not_made() {
    #[derive(CacheTag)]
    #[cache(table = "note")]
    struct Notes;
    let shop = Shop::open(Postgres).await;
    shop.sql.run("CREATE ROLE author LOGIN; GRANT CREATE ON SCHEMA public TO author; SET LOCAL ROLE author; CREATE TABLE note (n int)").await;
    let database = Database::new(shop.sql.url().replace("postgres@", "author@"))
        .unwrap()
        .watch::<Notes>();
    let error = database.migrate().await.unwrap_err().to_string();
    shop.sql.run("INSERT INTO note VALUES (1)").await;
    shop.sql
        .run(
            error
                .split('`')
                .find(|text| text.starts_with("GRANT"))
                .unwrap(),
        )
        .await;
    database.migrate().await.unwrap();
    shop.sql.run("INSERT INTO note VALUES (2)").await;
}

#[tokio::test]
async fn a_serializable_default_and_an_encoding_of_bytes_change_nothing() {
    #[derive(CacheTag)]
    #[cache(table = "word")]
    struct WordRow<'a> {
        spelling: &'a str,
    }
    #[redis_cache(prefix = "words", skip(db), tags = [WordRow { spelling }])]
    async fn words(db: &Db, spelling: &str) -> Vec<i64> {
        db.numbers("SELECT count(*) FROM word").await.unwrap()
    }
    let mut shop = Shop::open(Postgres).await;
    shop.sql
        .run("CREATE DATABASE bytes ENCODING SQL_ASCII TEMPLATE template0")
        .await;
    shop.sql
        .run("ALTER DATABASE bytes SET default_transaction_isolation = serializable")
        .await;
    let url = format!("{}/bytes", shop.sql.url().rsplit_once('/').unwrap().0);
    shop.db.pool = AnyPool::connect(&url).await.unwrap();
    shop.db
        .pool
        .execute("CREATE TABLE word (spelling text)")
        .await
        .unwrap();
    let database = Database::new(url).unwrap().watch::<WordRow>();
    database.migrate().await.unwrap();
    shop.cache = following(shop.redis.builder().namespace("bytes"), &database).await;
    // The second is cut in the middle of a character.
    for (count, spelling) in [(0, "é".repeat(150)), (1, format!("x{}", "é".repeat(500)))] {
        for runs in [1, 0] {
            assert_eq!(
                shop.call(words(&shop.db, &spelling)).await,
                (vec![count], runs)
            );
        }
        sqlx::query("INSERT INTO word VALUES ($1)")
            .bind(&spelling)
            .execute(&shop.db.pool)
            .await
            .unwrap();
        assert_eq!(
            shop.call(words(&shop.db, &spelling)).await,
            (vec![count + 1], 1)
        );
    }
}

#[tokio::test]
async fn deploys_that_watch_different_partitions_agree_on_versions() {
    #[derive(CacheTag)]
    #[cache(table = "event")]
    struct Events;
    #[derive(CacheTag)]
    #[cache(table = "early")]
    struct EarlyEvents;
    #[redis_cache(prefix = "events", skip(db), tags = [Events])]
    async fn events(db: &Db) -> usize {
        db.runs.record()
    }
    let schema = "CREATE TABLE event (day int) PARTITION BY RANGE (day); CREATE TABLE early PARTITION OF event DEFAULT";
    let shop = Shop::with(Sql::new(Postgres).await, schema, |database| {
        database.watch::<Events>().watch::<EarlyEvents>()
    })
    .await;
    let older = following(shop.redis.builder(), &shop.sql.database().watch::<Events>()).await;
    for (price, cache) in (1..).zip([&shop.cache, &older, &shop.cache, &older]) {
        shop.set_price(1, price).await;
        assert_eq!(cache.scope(events(&shop.db)).await, 1);
    }
}
