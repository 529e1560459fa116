//! What an eviction deletes, and one attempt at deleting it.

use crate::{
    error::Error,
    key::{Keyspace, RedisKey},
    store::commands,
    transport::{Command, Connection, Sweep},
};

/// Tags belong to no prefix, so their problems are counted under this name.
pub(in crate::store) const TAGS: &str = "(tags)";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::store) enum Victim {
    /// An entry or a tag.
    Key(RedisKey),
    /// Every key that starts with this.
    Stem(RedisKey),
}

impl Victim {
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Key(key) => String::from_utf8_lossy(key).into_owned(),
            Self::Stem(stem) => format!("{}*", String::from_utf8_lossy(stem)),
        }
    }
}

/// A result for each key, in order.
pub(in crate::store) async fn unlink_keys(
    connection: &Connection,
    keyspace: &Keyspace,
    keys: &[impl AsRef<[u8]>],
) -> Vec<Result<(), Error>> {
    let tags = keyspace.tags();
    let unlink = |key: &[u8]| {
        if key.starts_with(&tags) {
            commands::evict_tag(key)
        } else {
            Command::new("UNLINK").key(key)
        }
    };
    let commands = keys.iter().map(|key| unlink(key.as_ref())).collect();
    let replies = connection.run(commands).await;
    // Local copies go after the entry, or one could be filled from it again.
    for key in keys {
        connection.invalidate(key.as_ref());
    }
    replies.into_iter().map(|reply| reply.map(drop)).collect()
}

/// On every primary. After an error, calling this again with the same `sweep` goes on where it stopped.
pub(in crate::store) async fn unlink_stem(
    connection: &Connection,
    keyspace: &Keyspace,
    stem: &[u8],
    sweep: &mut Sweep,
) -> Result<(), Error> {
    let unlink_page = |keys: Vec<Vec<u8>>| async move {
        unlink_keys(connection, keyspace, &keys)
            .await
            .into_iter()
            .collect()
    };
    connection.scan(stem, sweep, unlink_page).await?;
    connection.invalidate_all();
    Ok(())
}
