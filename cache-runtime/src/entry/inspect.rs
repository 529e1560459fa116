//! Looking at one entry without touching it.

use std::time::Duration;

use super::{
    format::{Header, Kind},
    tags,
};
use crate::{
    Cache, Error, TaggedKey,
    connection::{self, Command, ReadMode},
    key::Prefix,
};

/// What Redis holds under a key, from [`Cache::inspect`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EntryInfo {
    /// What a reader would make of it.
    pub state: EntryState,
    /// How long until the key expires, which includes any `stale` window.
    pub ttl: Option<Duration>,
    /// The length of the stored string, header included, in bytes.
    pub size: usize,
    /// The `version` that it was stored with.
    pub version: Option<u32>,
    /// The name of its codec.
    pub codec: Option<String>,
}

/// The state of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryState {
    /// A value within its `ttl`.
    Fresh,
    /// A value past its `ttl`, within its `stale` window.
    Stale,
    /// No value yet: a caller is running the body.
    Loading,
    /// A value, and a caller is running the body to replace it.
    Reloading,
    /// It wasn't stored with the given tags, or one of them has been evicted since.
    Invalidated,
    /// Something that this crate didn't write.
    Foreign,
}

impl Cache {
    /// Describes one entry, if Redis has it. Its tags are checked only if the key comes with them.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), cache_runtime::Error> {
    /// # let server = cache_runtime::embedded::Server::start()?;
    /// # let cache = cache_runtime::Cache::new(server.url())?;
    /// match cache.inspect("user", cache_runtime::key!(7)).await? {
    ///     Some(entry) => println!("{:?}, {} bytes, for {:?}", entry.state, entry.size, entry.ttl),
    ///     None => println!("not cached"),
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the prefix or key is unusable, or Redis is away.
    pub async fn inspect(
        &self,
        prefix: &str,
        key: impl Into<TaggedKey>,
    ) -> Result<Option<EntryInfo>, Error> {
        let backend = self.backend()?;
        let connection = &backend.connection;
        let location = backend
            .keyspace
            .locate(Prefix::Named(prefix), &key.into())?;
        let reading = connection
            .read([location.key.clone()].into(), ReadMode::Timed)
            .await
            .pop();
        let reading = reading.unwrap_or_else(|| Err(connection::missing_reply()))?;
        let ttl = match connection
            .call::<i64>(Command::new("PTTL").key(&location.key))
            .await?
        {
            -2 => return Ok(None),
            millis => millis.try_into().ok().map(Duration::from_millis),
        };
        let tokens = tags::read(connection, &location.tags).await?;

        let bytes = reading.bytes.unwrap_or_default();
        let header = Header::parse(&bytes);
        let state = match header.as_ref().zip(reading.now) {
            None => EntryState::Foreign,
            Some((header, _))
                if !location.tags.is_empty() && tokens.as_deref() != Some(header.tags) =>
            {
                EntryState::Invalidated
            }
            Some((header, now)) => match header.kind {
                Kind::Lease => EntryState::Loading,
                Kind::Reloading if now < header.busy_until => EntryState::Reloading,
                _ if now < header.fresh_until => EntryState::Fresh,
                _ => EntryState::Stale,
            },
        };
        Ok(Some(EntryInfo {
            state,
            ttl,
            size: bytes.len(),
            version: header.as_ref().map(|header| header.version),
            codec: header.map(|header| String::from_utf8_lossy(header.codec).into_owned()),
        }))
    }
}
