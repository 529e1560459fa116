//! Removing and counting keys, with an answer for the operator.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use crate::{
    error::Error,
    store::shared::Store,
    transport::{self, Command, Connection, Sweep},
};

const MOST_PREFIXES: usize = 10_000;

/// What one prefix holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Its keys, with those that are loading or invalidated.
    pub entries: u64,
    /// The length of those keys and their strings. Redis needs some more memory for each.
    pub bytes: u64,
}

pub(crate) async fn remove(store: &Store, key: &[u8]) -> Result<bool, Error> {
    let was_there = store.connection.call(Command::new("UNLINK").key(key)).await;
    store.connection.invalidate(key);
    was_there
}

pub(crate) async fn clear(
    store: &Store,
    stem: &[u8],
    progress: impl Fn(u64),
) -> Result<u64, Error> {
    let (connection, removed, progress) = (&store.connection, &AtomicU64::new(0), &progress);
    let remove_page = |keys: Vec<Vec<u8>>| async move {
        let counts = ask_each(connection, "UNLINK", &keys).await;
        let count = counts.into_iter().sum::<Result<u64, _>>()?;
        progress(removed.fetch_add(count, Relaxed) + count);
        Ok(())
    };
    let outcome = connection
        .scan(stem, &mut Sweep::default(), remove_page)
        .await;
    connection.invalidate_all();
    outcome.map(|()| removed.load(Relaxed))
}

pub(crate) async fn usage(
    store: &Store,
    progress: impl Fn(u64),
) -> Result<BTreeMap<String, Usage>, Error> {
    let (connection, progress) = (&store.connection, &progress);
    let (counted, totals) = (&AtomicU64::new(0), &Mutex::new(BTreeMap::<_, Usage>::new()));
    let count_page = |keys: Vec<Vec<u8>>| async move {
        let lengths = ask_each(connection, "STRLEN", &keys).await;
        for (key, length) in keys.iter().zip(lengths) {
            let length = match length {
                Err(error) if error.to_string().contains("WRONGTYPE") => 0,
                length => length?,
            };
            // The key has expired since the scan saw it, or isn't an entry.
            let Some(prefix) = store.keyspace.prefix_of(key).filter(|_| length > 0) else {
                continue;
            };
            let (mut totals, mut prefix) = (
                totals.lock(),
                percent_decode_str(prefix).decode_utf8_lossy(),
            );
            if totals.len() >= MOST_PREFIXES && !totals.contains_key(&*prefix) {
                prefix = "(other)".into();
            }
            let usage = totals.entry(prefix.into_owned()).or_default();
            usage.entries += 1;
            usage.bytes += length + key.len() as u64;
            counted.fetch_add(1, Relaxed);
        }
        progress(counted.load(Relaxed));
        Ok(())
    };
    let stem = store.keyspace.entries();
    connection
        .scan(&stem, &mut Sweep::default(), count_page)
        .await?;
    Ok(std::mem::take(&mut totals.lock()))
}

async fn ask_each(
    connection: &Connection,
    command: &'static str,
    keys: &[Vec<u8>],
) -> Vec<Result<u64, Error>> {
    let replies = connection.run_for_each(command, keys).await;
    replies
        .into_iter()
        .map(|reply| transport::parse(reply?))
        .collect()
}
