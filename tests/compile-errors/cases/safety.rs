use cache_runtime::{Hashed, redis_cache, redis_evict, redis_put};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Account {
    #[serde(skip)]
    pin: u32,
}

#[redis_cache]
async fn without_equality() -> Option<Account> {
    None
}

#[redis_cache]
async fn session(token: &str) -> usize {
    token.len()
}

#[redis_cache(skip(pool))]
async fn login(pool: (), user: u32, api_key: String) -> usize {
    api_key.len()
}

#[redis_cache(key = (Hashed(token), token_id))]
async fn hashed(token: &str, token_id: u32) -> usize {
    token.len()
}

#[redis_cache]
async fn not_secrets(token_id: u32, max_tokens: u32) -> u32 {
    token_id + max_tokens
}

/// As in sqlx, tokio-postgres and SeaORM.
struct Transaction;

impl Transaction {
    async fn rollback(self) {}
}

#[redis_evict(prefix = "price", key = id)]
async fn evicts_too_early(transaction: &mut Transaction, id: u32) {}

#[redis_put(prefix = "price", key = id)]
async fn stores_too_early(transaction: &Transaction, id: u32) -> u32 {
    id
}

#[tests_guard::admin_only]
#[redis_cache]
async fn checked_only_on_a_miss(is_admin: bool) -> u32 {
    1
}

#[redis_cache]
#[tests_guard::admin_only]
async fn swapped(is_admin: bool) -> u32 {
    1
}

fn main() {}
