//! Cache-aside as people write it with redis-rs and `serde_json`, with no protection against races.

use std::collections::HashMap;

use anyhow::Result;
use redis::{AsyncCommands, aio::ConnectionManager};

use super::TTL;
use crate::database::{self, Order};

fn key(id: u64) -> String {
    format!("hand:order:{id}")
}

pub async fn order(mut redis: ConnectionManager, id: u64) -> Result<Order> {
    let stored = redis.get(key(id)).await?;
    decode_or_load(&mut redis, id, stored).await
}

pub async fn orders(mut redis: ConnectionManager, ids: &[u64]) -> Result<HashMap<u64, Order>> {
    let keys: Vec<_> = ids.iter().copied().map(key).collect();
    let stored: Vec<Option<Vec<u8>>> = redis.mget(keys).await?;
    let mut orders = HashMap::with_capacity(ids.len());
    for (&id, stored) in ids.iter().zip(stored) {
        orders.insert(id, decode_or_load(&mut redis, id, stored).await?);
    }
    Ok(orders)
}

pub async fn update(mut redis: ConnectionManager, id: u64) -> Result<u64> {
    let revision = database::write(id).await;
    let () = redis.del(key(id)).await?;
    Ok(revision)
}

async fn decode_or_load(
    redis: &mut ConnectionManager,
    id: u64,
    stored: Option<Vec<u8>>,
) -> Result<Order> {
    if let Some(json) = stored {
        return Ok(serde_json::from_slice(&json)?);
    }
    let order = database::read(id).await;
    let () = redis
        .set_ex(key(id), serde_json::to_vec(&order)?, TTL.as_secs())
        .await?;
    Ok(order)
}
