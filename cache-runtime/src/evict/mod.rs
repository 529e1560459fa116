//! Evictions: sent at once if Redis can be reached, and kept until it can.

mod backlog;
mod guard;
mod queue;

use std::time::Duration;

pub use self::guard::EvictionGuard;
pub(crate) use self::queue::{Coverage, EvictionQueue};
use crate::{
    Cache, Error, Key,
    connection::{Attempt, Command, Connection, RedisKey},
};

/// What became of an eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Eviction {
    /// Redis has carried it out. A disabled cache, which stores nothing, says this too.
    Delivered,
    /// Redis is away or refused it. It is sent again until it arrives, and meanwhile this cache doesn't
    /// read what it covers.
    Queued,
}

/// What [`Cache::shutdown`] couldn't deliver.
#[derive(Clone, Debug, Default)]
#[must_use = "other processes go on reading the entries of undelivered evictions"]
#[non_exhaustive]
pub struct Shutdown {
    /// The Redis keys that are still to be deleted, sorted. One that ends in `*` is a pattern.
    pub undelivered: Vec<String>,
}

#[derive(Clone)]
enum Target {
    /// An entry or a tag.
    Key(RedisKey),
    /// Every key that starts with this.
    Stem(RedisKey),
}

impl Cache {
    /// Removes one entry, and cancels any load of it that is in flight.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), cache_runtime::Error> {
    /// # let server = cache_runtime::embedded::Server::start()?;
    /// # let cache = cache_runtime::Cache::new(server.url())?;
    /// use cache_runtime::{Eviction, key};
    ///
    /// let id = 7;
    /// if cache.evict("user", key!("{id}")).await? == Eviction::Queued {
    ///     println!("Redis is away, so other processes may see the old user for a while");
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the prefix or key is unusable. Redis being away is no error.
    pub async fn evict(&self, prefix: &str, key: Key) -> Result<Eviction, Error> {
        let mut guard = self.eviction_guard();
        guard.evict(prefix, key);
        guard.finish().await
    }

    /// Makes every entry with this tag a miss, at the cost of one deletion.
    ///
    /// # Errors
    /// If the tag is unusable. Redis being away is no error.
    pub async fn evict_tag(&self, tag: Key) -> Result<Eviction, Error> {
        let mut guard = self.eviction_guard();
        guard.evict_tag(tag);
        guard.finish().await
    }

    /// Removes every entry of a prefix. It scans the whole database, so prefer a tag on a large one.
    ///
    /// # Errors
    /// If the prefix is unusable. Redis being away is no error.
    pub async fn clear(&self, prefix: &str) -> Result<Eviction, Error> {
        let mut guard = self.eviction_guard();
        guard.clear(prefix);
        guard.finish().await
    }

    /// A guard that collects evictions during a transaction, to be sent after its commit.
    pub fn eviction_guard(&self) -> EvictionGuard {
        EvictionGuard::new(self.clone())
    }

    /// Delivers pending evictions for at most `limit`, and says what is left. Call it before the process exits.
    ///
    /// The cache stays usable, and goes on trying.
    pub async fn shutdown(&self, limit: Duration) -> Shutdown {
        let Some(backend) = self.enabled() else {
            return Shutdown::default();
        };
        let mut undelivered: Vec<_> = backend
            .evictions
            .drain(limit)
            .await
            .iter()
            .map(Target::describe)
            .collect();
        undelivered.sort();
        undelivered.dedup();
        Shutdown { undelivered }
    }
}

impl Target {
    fn describe(&self) -> String {
        match self {
            Self::Key(key) => String::from_utf8_lossy(key).into_owned(),
            Self::Stem(stem) => format!("{}*", String::from_utf8_lossy(stem)),
        }
    }
}

/// One attempt at each target: a result for each, in order. The keys go first, together.
async fn deliver(
    connection: &Connection,
    targets: &[Target],
    attempt: Attempt,
) -> Vec<Result<(), Error>> {
    let unlinks = targets.iter().filter_map(|target| match target {
        Target::Key(key) => Some(Command::new("UNLINK").key(key)),
        Target::Stem(_) => None,
    });
    let mut unlinked = connection.run(unlinks.collect()).await.into_iter();
    let mut results = Vec::with_capacity(targets.len());
    for target in targets {
        // Local copies go after the entry, or one could be filled from it again.
        match target {
            Target::Key(key) => {
                results.extend(unlinked.next().map(|reply| reply.map(drop)));
                connection.invalidate(key);
            }
            Target::Stem(stem) => {
                let result = connection.unlink_all(stem, attempt).await;
                if result.is_ok() {
                    connection.invalidate_all();
                }
                results.push(result);
            }
        }
    }
    results
}
