//! What a database transaction hasn't committed stays out of the cache.

use cache_runtime::{redis_cache, redis_put};
use sqlx::{Connection, Sqlite, SqliteConnection, SqliteExecutor};
use tests::{Redis, Runs};

async fn database() -> SqliteConnection {
    let mut connection = SqliteConnection::connect("sqlite::memory:").await.unwrap();
    let schema = "CREATE TABLE prices (cents INTEGER); INSERT INTO prices VALUES (1)";
    sqlx::raw_sql(schema)
        .execute(&mut connection)
        .await
        .unwrap();
    connection
}

async fn select(runs: &Runs, from: impl SqliteExecutor<'_>) -> i64 {
    runs.record();
    let query = sqlx::query_scalar("SELECT cents FROM prices");
    query.fetch_one(from).await.unwrap()
}

async fn begin_raise(connection: &mut SqliteConnection) -> sqlx::Transaction<'_, Sqlite> {
    let mut transaction = connection.begin().await.unwrap();
    let raise = sqlx::query("UPDATE prices SET cents = 2");
    raise.execute(&mut *transaction).await.unwrap();
    transaction
}

#[redis_cache(prefix = "price", key = 1)]
async fn by_connection(runs: &Runs, connection: &mut SqliteConnection) -> i64 {
    select(runs, connection).await
}

#[redis_cache(prefix = "price", key = 1)]
async fn by_transaction(runs: &Runs, transaction: &mut sqlx::Transaction<'_, Sqlite>) -> i64 {
    select(runs, &mut **transaction).await
}

#[redis_cache(prefix = "price", key = 1)]
async fn by_executor(runs: &Runs, executor: impl SqliteExecutor<'_>) -> i64 {
    select(runs, executor).await
}

#[tokio::test]
async fn a_call_in_a_transaction_neither_reads_nor_stores() {
    let (redis, runs, mut connection) = (Redis::start(), Runs::default(), database().await);
    let steps = async {
        // First with nothing cached, and then with the committed price.
        for _ in 0..2 {
            let mut transaction = begin_raise(&mut connection).await;
            assert_eq!(by_transaction(&runs, &mut transaction).await, 2);
            assert_eq!(by_connection(&runs, &mut transaction).await, 2);
            assert_eq!(by_executor(&runs, &mut *transaction).await, 2);
            transaction.rollback().await.unwrap();
            assert_eq!(by_connection(&runs, &mut connection).await, 1);
        }
    };
    Box::pin(redis.cache().scope(steps)).await;
    assert_eq!(runs.count(), 7);
}

#[tokio::test]
async fn a_put_in_a_transaction_stores_nothing() {
    #[redis_put(prefix = "price", key = 1)]
    async fn put(connection: &mut SqliteConnection) -> i64 {
        select(&Runs::default(), connection).await
    }
    let (redis, runs, mut connection) = (Redis::start(), Runs::default(), database().await);
    let cache = redis.cache();
    let mut transaction = begin_raise(&mut connection).await;
    assert_eq!(cache.scope(put(&mut transaction)).await, 2);
    transaction.rollback().await.unwrap();
    assert_eq!(cache.scope(by_connection(&runs, &mut connection)).await, 1);
}

#[tokio::test]
async fn a_type_of_the_users_own_with_that_name_is_ordinary() {
    struct Transaction(u8);
    #[redis_cache(prefix = "fee", key = payment.0)]
    async fn fee(runs: &Runs, payment: &Transaction) -> usize {
        runs.record()
    }
    #[cache_runtime::redis_evict(prefix = "fee", key = payment.0)]
    async fn refund(payment: &Transaction) {}
    let (redis, runs, payment) = (Redis::start(), Runs::default(), Transaction(1));
    let cache = redis.cache();
    let read = || cache.scope(fee(&runs, &payment));
    assert_eq!([read().await, read().await], [1, 1]);
    cache.scope(refund(&payment)).await;
    assert_eq!(read().await, 2);
}
