//! Evictions that happen however an update ends.

use std::{fmt, mem};

use super::{Eviction, Target, deliver};
use crate::{
    Cache, Error, Key,
    backend::Backend,
    connection::{Attempt, RedisKey},
    key::Prefix,
    observe::Problem,
};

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
    cache: Cache,
    targets: Vec<Target>,
    first_error: Option<Error>,
    commit: Commit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Commit {
    Known,
    MayFollow,
}

impl EvictionGuard {
    pub(super) fn new(cache: Cache) -> Self {
        Self {
            cache,
            targets: Vec::new(),
            first_error: None,
            commit: Commit::MayFollow,
        }
    }

    /// Adds one entry, as [`Cache::evict`] takes it.
    #[expect(clippy::needless_pass_by_value, reason = "`key!` gives a value")]
    pub fn evict(&mut self, prefix: &str, key: Key) -> &mut Self {
        self.add(prefix, |backend| {
            backend
                .keyspace
                .entry(Prefix::Named(prefix), &key)
                .map(Target::Key)
        })
    }

    /// Adds a tag, as [`Cache::evict_tag`] takes it.
    #[expect(clippy::needless_pass_by_value, reason = "`key!` gives a value")]
    pub fn evict_tag(&mut self, tag: Key) -> &mut Self {
        self.add(TAGS, |backend| backend.keyspace.tag(&tag).map(Target::Key))
    }

    /// Adds a whole prefix, as [`Cache::clear`] takes it.
    pub fn clear(&mut self, prefix: &str) -> &mut Self {
        self.add(prefix, |backend| {
            backend
                .keyspace
                .stem(Prefix::Named(prefix))
                .map(Target::Stem)
        })
    }

    /// Sends the evictions together. Call it after the commit.
    ///
    /// # Errors
    /// If a prefix or key was unusable; the others are evicted all the same. Redis being away is no error.
    pub async fn finish(mut self) -> Result<Eviction, Error> {
        self.commit = Commit::Known;
        let eviction = self.send().await;
        self.first_error.take().map_or(Ok(eviction), Err)
    }

    /// Sends the evictions of an update that failed, and schedules their repeat.
    pub(crate) async fn finish_failed(mut self) {
        if let Some(backend) = self.cache.enabled() {
            backend.evictions.push_later(&self.targets);
        }
        self.commit = Commit::Known;
        self.send().await;
    }

    /// For an update that has put the right value in place.
    pub(crate) fn dismiss(mut self) {
        self.targets.clear();
    }

    pub(crate) fn evict_located(&mut self, key: RedisKey) {
        self.targets.push(Target::Key(key));
    }

    pub(crate) fn is_of(&self, cache: &Cache) -> bool {
        self.cache.is(cache)
    }

    fn add(
        &mut self,
        prefix: &str,
        target: impl FnOnce(&Backend) -> Result<Target, Error>,
    ) -> &mut Self {
        if let Some(backend) = self.cache.enabled() {
            match target(backend) {
                Ok(target) => self.targets.push(target),
                Err(error) => {
                    backend.meters.of(prefix).report(Problem::Key, &error);
                    self.first_error.get_or_insert(error);
                }
            }
        }
        self
    }

    /// The targets stay in the guard while they are on the way, so a cancellation queues them.
    async fn send(&mut self) -> Eviction {
        let Some(backend) = self.cache.enabled() else {
            return Eviction::Delivered;
        };
        let results = deliver(&backend.connection, &self.targets, Attempt::First).await;
        let mut undelivered = Vec::new();
        for (target, result) in mem::take(&mut self.targets).into_iter().zip(results) {
            if let Err(error) = result {
                let (Target::Key(key) | Target::Stem(key)) = &target;
                let prefix = backend.keyspace.prefix_of(key).unwrap_or(TAGS);
                backend.meters.of(prefix).report(Problem::Eviction, error);
                undelivered.push(target);
            }
        }
        if undelivered.is_empty() {
            return Eviction::Delivered;
        }
        backend.evictions.push(undelivered);
        Eviction::Queued
    }
}

/// Tags belong to no prefix, so their problems are counted under this name.
const TAGS: &str = "(tags)";

impl Drop for EvictionGuard {
    fn drop(&mut self) {
        if let Some(backend) = self.cache.enabled()
            && !self.targets.is_empty()
        {
            if self.commit == Commit::MayFollow {
                backend.evictions.push_later(&self.targets);
            }
            backend.evictions.push(mem::take(&mut self.targets));
        }
    }
}

impl fmt::Debug for EvictionGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EvictionGuard")
            .field("evictions", &self.targets.len())
            .finish_non_exhaustive()
    }
}
