//! Evictions that happen however an update ends.

use std::{fmt, mem, sync::Arc};

use super::{
    early,
    evict::{TAGS, Victim, unlink_keys, unlink_stem},
    shared::Store,
};
use crate::{
    error::{Error, ErrorKind},
    key::{EntryKey, Key, Keyspace, Prefix, RedisKey},
    observe::{Problem, Trace},
};

/// What became of an eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Eviction {
    /// Redis has carried it out.
    Delivered,
    /// Redis is away or refused it. It is sent again until it arrives, and meanwhile this cache doesn't
    /// read what it covers. Before any cache is [installed](crate::Cache::install), it waits for that.
    Queued,
    /// It went nowhere, because the cache is [disabled](crate::Cache::disabled). Other processes keep the entry.
    Disabled,
}

/// Collects evictions as an update learns its keys, and sends them when it is [finished](Self::finish).
///
/// Dropped unfinished, by an early return, a panic or a cancellation, it evicts in the background, and
/// again a little later in case a commit was still on the way.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), cache_runtime::Error> {
/// # let server = cache_runtime::embedded::Server::start()?;
/// # let cache = cache_runtime::Cache::new(server.url())?;
/// use cache_runtime::key;
///
/// let mut evictions = cache.eviction_guard();
/// for id in [7, 8] {
///     // … update the row …
///     evictions.evict("user", key!("{id}"));
/// }
/// // … commit …
/// evictions.finish().await?;
/// # Ok(()) }
/// ```
#[must_use = "dropping the guard evicts at once, before any commit"]
pub struct EvictionGuard {
    /// `None` for a disabled cache, and before there is one.
    store: Option<Arc<Store>>,
    /// Its evictions are for the cache that will be installed.
    is_early: bool,
    keys: Vec<RedisKey>,
    stems: Vec<RedisKey>,
    first_error: Option<Error>,
    commit: Commit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Commit {
    Known,
    MayFollow,
}

impl EvictionGuard {
    pub(crate) fn new(store: Option<&Arc<Store>>) -> Self {
        Self {
            store: store.cloned(),
            is_early: false,
            keys: Vec::new(),
            stems: Vec::new(),
            first_error: None,
            commit: Commit::MayFollow,
        }
    }

    /// For a process that has no cache yet.
    pub(crate) fn early() -> Self {
        let mut guard = Self::new(None);
        guard.is_early = true;
        guard
    }

    /// Adds one entry, as [`Cache::evict`](crate::Cache::evict) takes it.
    #[expect(clippy::needless_pass_by_value, reason = "`key!` gives a value")]
    pub fn evict(&mut self, prefix: &str, key: Key) -> &mut Self {
        let entry = self.locate(prefix, |keyspace| {
            keyspace.entry(Prefix::Named(prefix), &key)
        });
        self.keys.extend(entry);
        self
    }

    /// Adds one typed entry.
    pub fn evict_entry<E: EntryKey>(&mut self, entry: E) -> &mut Self {
        if let Some(store) = &self.store {
            let prefix = store.prefix(Prefix::Named(E::PREFIX));
            prefix.meter.note_declaration(E::declaration);
        }
        self.evict(E::PREFIX, entry.key().into_key())
    }

    /// Adds a tag, as [`Cache::evict_tag`](crate::Cache::evict_tag) takes it.
    pub fn evict_tag(&mut self, tag: impl Into<Key>) -> &mut Self {
        let tag = self.locate(TAGS, |keyspace| keyspace.tag(&tag.into()));
        self.keys.extend(tag);
        self
    }

    /// Adds a whole prefix, as [`Cache::clear`](crate::Cache::clear) takes it.
    pub fn clear(&mut self, prefix: &str) -> &mut Self {
        let stem = self.locate(prefix, |keyspace| keyspace.stem(Prefix::Named(prefix)));
        self.stems.extend(stem);
        self
    }

    /// Sends the evictions together. Call it after the commit.
    ///
    /// # Errors
    /// If a prefix or key was unusable; the others are evicted all the same. Redis being away is no error.
    /// Clearing a prefix through a proxy that can't scan is.
    pub async fn finish(mut self) -> Result<Eviction, Error> {
        self.commit = Commit::Known;
        let eviction = self.send().await;
        self.first_error.take().map_or(Ok(eviction), Err)
    }

    /// Sends the evictions of an update that failed, and schedules their repeat.
    pub(crate) async fn finish_failed(mut self) {
        if let Some(store) = &self.store {
            store.evictions.push_later(self.victims());
        }
        self.commit = Commit::Known;
        self.send().await;
    }

    /// Forgets the evictions so far. Call it when you know that nothing was written, as `unless_err` does.
    pub fn dismiss(&mut self) {
        self.keys.clear();
        self.stems.clear();
    }

    pub(crate) fn evict_located(&mut self, key: RedisKey) {
        self.keys.push(key);
    }

    pub(crate) fn has_cache_of(&self, other: &Self) -> bool {
        self.store.as_ref().map(Arc::as_ptr) == other.store.as_ref().map(Arc::as_ptr)
            && self.is_early == other.is_early
    }

    fn locate(
        &mut self,
        prefix: &str,
        name: impl FnOnce(&Keyspace) -> Result<RedisKey, Error>,
    ) -> Option<RedisKey> {
        let located = match &self.store {
            Some(store) => name(&store.keyspace)
                .inspect_err(|error| store.meters.of(prefix).report(Problem::Key, error)),
            None if self.is_early => name(&Keyspace::default()),
            None => return None,
        };
        located
            .map_err(|error| _ = self.first_error.get_or_insert(error))
            .ok()
    }

    fn victims(&self) -> impl Iterator<Item = Victim> {
        let keys = self.keys.iter().cloned().map(Victim::Key);
        keys.chain(self.stems.iter().cloned().map(Victim::Stem))
    }

    /// Each eviction stays in the guard while it is on the way, so a cancellation queues it.
    async fn send(&mut self) -> Eviction {
        let (Some(store), mut eviction) = (&self.store, Eviction::Delivered) else {
            // An early guard hands its evictions on when it is dropped.
            return if self.is_early {
                Eviction::Queued
            } else {
                Eviction::Disabled
            };
        };
        let trace = self.trace(store);
        let mut report = |key: &[u8], error: &Error| {
            if let (Some(trace), Eviction::Delivered) = (&trace, eviction) {
                trace.note_failure(error);
            }
            let prefix = store.keyspace.prefix_of(key).unwrap_or(TAGS);
            store.meters.of(prefix).report(Problem::Eviction, error);
            eviction = Eviction::Queued;
        };
        let results = unlink_keys(&store.connection, &store.keyspace, &self.keys).await;
        let (mut undelivered, mut failure) = (Vec::new(), None);
        for (key, result) in mem::take(&mut self.keys).into_iter().zip(results) {
            if let Err(error) = result {
                report(&key, failure.insert(error));
                undelivered.push(key);
            }
        }
        if let Some(failure) = failure {
            store.evictions.push_failed(undelivered, failure);
        }
        while let Some(stem) = self.stems.first().cloned() {
            let mut scan = store.evictions.new_scan();
            let result = Box::pin(unlink_stem(
                &store.connection,
                &store.keyspace,
                &stem,
                &mut scan.sweep,
            ))
            .await;
            match result {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    store.evictions.report_uncleared(&stem, &error);
                    self.first_error.get_or_insert(error);
                }
                Err(error) => {
                    report(&stem, &error);
                    store.evictions.push_scan(stem, scan, error);
                }
            }
            self.stems.remove(0);
        }
        if let Some(trace) = trace {
            trace.note_eviction(if eviction == Eviction::Queued {
                "queued"
            } else {
                "delivered"
            });
        }
        eviction
    }

    /// It is named after the first key's prefix.
    fn trace(&self, store: &Store) -> Option<Box<Trace>> {
        let first = self.keys.first().or(self.stems.first())?;
        let prefix = store.keyspace.prefix_of(first).unwrap_or(TAGS);
        let operation = if self.keys.is_empty() {
            "clear"
        } else {
            "evict"
        };
        let trace = Trace::start(store.settings.traces, operation, prefix)?;
        trace.note_batch(self.keys.len() + self.stems.len());
        if let [key] = &self.keys[..] {
            let written = key
                .get(store.keyspace.stem_of(key).len()..)
                .unwrap_or_default();
            trace.note_key(&String::from_utf8_lossy(written));
        }
        Some(trace)
    }
}

impl Drop for EvictionGuard {
    fn drop(&mut self) {
        if self.is_early {
            early::add(self.victims());
        }
        if let Some(store) = &self.store
            && self.victims().next().is_some()
        {
            if self.commit == Commit::MayFollow {
                store.evictions.push_later(self.victims());
            }
            store.evictions.push(self.victims().collect());
        }
    }
}

impl fmt::Debug for EvictionGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EvictionGuard")
            .field("evictions", &(self.keys.len() + self.stems.len()))
            .finish_non_exhaustive()
    }
}
