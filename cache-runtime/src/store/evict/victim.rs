//! What an eviction deletes, and one attempt at deleting it.

use crate::{
    error::Error,
    key::RedisKey,
    transport::{Connection, Sweep},
};

/// Tags belong to no prefix, so their problems are counted under this name.
pub(in crate::store) const TAGS: &str = "(tags)";

#[derive(Clone)]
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
    keys: &[RedisKey],
) -> Vec<Result<(), Error>> {
    let replies = connection.run_for_each("UNLINK", keys).await;
    // Local copies go after the entry, or one could be filled from it again.
    for key in keys {
        connection.invalidate(key);
    }
    replies.into_iter().map(|reply| reply.map(drop)).collect()
}

pub(in crate::store) async fn unlink_stem(
    connection: &Connection,
    stem: &[u8],
    sweep: &mut Sweep,
) -> Result<(), Error> {
    connection.unlink_all(stem, sweep).await?;
    connection.invalidate_all();
    Ok(())
}
