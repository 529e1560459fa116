//! The `cached` crate's Redis macro, set up as in its examples.

use anyhow::{Context, Result};
use cached::{
    AsyncRedisCache, ConcurrentCachedAsync, async_sync::OnceCell, macros::concurrent_cached,
};

use super::TTL;
use crate::database::{self, Order};

type Store = AsyncRedisCache<u64, Order>;

/// Fills the macros' statics ahead of the first call, since their `create` blocks can't be given a URL.
pub async fn connect(url: &str, delayed_url: &str) -> Result<()> {
    for (cell, prefix, url, is_client_side) in [
        (&ORDER, "plain", url, false),
        (&DELAYED_ORDER, "plain", delayed_url, false),
        (&CLIENT_SIDE_ORDER, "client", url, true),
    ] {
        let store = Store::builder(prefix)
            .ttl(TTL)
            .connection_string(url)
            .client_side_caching(is_client_side);
        cell.get_or_try_init(|| store.build()).await?;
    }
    Ok(())
}

fn unconnected() -> Store {
    unreachable!("`Peers::connect` makes the stores")
}

#[concurrent_cached(
    ty = "Store",
    create = "{ unconnected() }",
    map_error = "|error| anyhow::anyhow!(error)"
)]
pub async fn order(id: u64) -> Result<Order, anyhow::Error> {
    Ok(database::read(id).await)
}

#[concurrent_cached(
    ty = "Store",
    create = "{ unconnected() }",
    map_error = "|error| anyhow::anyhow!(error)"
)]
pub async fn delayed_order(id: u64) -> Result<Order, anyhow::Error> {
    Ok(database::read(id).await)
}

#[concurrent_cached(
    ty = "Store",
    create = "{ unconnected() }",
    map_error = "|error| anyhow::anyhow!(error)"
)]
pub async fn client_side_order(id: u64) -> Result<Order, anyhow::Error> {
    Ok(database::read(id).await)
}

pub async fn update(store: &OnceCell<Store>, id: u64) -> Result<u64> {
    let revision = database::write(id).await;
    store
        .get()
        .context("`cached` isn't connected")?
        .async_cache_delete(&id)
        .await?;
    Ok(revision)
}
