//! The rows that two versions of the program cache side by side.

use std::time::Duration;

use cache_runtime::{Cache, Cacheable, Options, key};
use serde::{Deserialize, Serialize};

use crate::{
    events::{ClientId, is_new_deploy},
    rows::{Broken, Loaded, Row, Table, Value},
};

pub enum Call {
    Get,
    Put,
}

/// [`Value`] with a new field. JSON lets either type read the other.
#[derive(PartialEq, Serialize, Deserialize)]
struct WiderValue {
    row: Row,
    version: u64,
    is_wide: Option<bool>,
}

/// The new deploy has another type for the even ids, and another `version` for the odd ones.
pub async fn deployed(
    call: Call,
    client: ClientId,
    id: u8,
    body: impl Future<Output = Loaded>,
) -> Loaded {
    if !is_new_deploy(client) || id % 2 == 1 {
        return cached(call, id, is_new_deploy(client).into(), body).await;
    }
    let body = async {
        let (Value { row, version }, is_wide) = (body.await?, Some(true));
        Ok(WiderValue {
            row,
            version,
            is_wide,
        })
    };
    let WiderValue {
        row,
        version,
        is_wide,
    } = cached(call, id, 0, body).await?;
    assert!(is_wide.is_some(), "the old deploy's value was served");
    Ok(Value { row, version })
}

async fn cached<T: Cacheable + PartialEq>(
    call: Call,
    id: u8,
    version: u32,
    body: impl Future<Output = Result<T, Broken>>,
) -> Result<T, Broken> {
    let (cache, table) = (Cache::current(), Table::Deployed);
    let options = Options::from(Duration::from_micros(table.ttl()));
    let (prefix, options) = (table.prefix(), options.version(version).audit(false));
    match call {
        Call::Get => cache.get_or_load(prefix, key!(id), options, || body).await,
        Call::Put => cache.put(prefix, key!(id), options, || body).await,
    }
}
