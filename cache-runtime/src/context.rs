//! Which cache a call uses, and how.

use std::{
    env,
    sync::{Once, OnceLock},
};

use crate::{Cache, Error, ErrorKind, entry::stack};

static INSTALLED: OnceLock<Cache> = OnceLock::new();
static FROM_ENVIRONMENT: OnceLock<Cache> = OnceLock::new();

tokio::task_local! {
    static SCOPED: Cache;
    static BYPASSED: ();
    /// The depth of nested loads at which `refresh` was entered. Deeper calls aren't refreshed.
    static REFRESHED: usize;
}

impl Cache {
    /// Makes this the process's default cache.
    ///
    /// # Errors
    /// If one is installed already.
    pub fn install(&self) -> Result<(), Error> {
        INSTALLED.set(self.clone()).map_err(|_| {
            let message = "a cache is already installed; use `Cache::scope` or the `cache` option for another";
            Error::new(ErrorKind::AlreadyInstalled, message)
        })
    }

    /// Runs a future with this cache in place of the default. A task that it spawns doesn't inherit that.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), cache_runtime::Error> {
    /// use cache_runtime::{Cache, embedded::Server, redis_cache};
    ///
    /// #[redis_cache(prefix = "double")]
    /// async fn double(n: u32) -> u32 {
    ///     n * 2
    /// }
    ///
    /// let server = Server::start()?;
    /// let cache = Cache::new(server.url())?;
    /// assert_eq!(cache.scope(double(4)).await, 8);
    /// assert_eq!(cache.stats().prefix("double").misses, 1);
    /// # Ok(()) }
    /// ```
    pub fn scope<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        SCOPED.scope(self.clone(), future)
    }

    /// The cache in force: the enclosing [`scope`](Self::scope)'s, else the [installed](Self::install) one,
    /// else one made from `REDIS_URL`, else a [disabled](Self::disabled) one.
    #[must_use]
    pub fn current() -> Self {
        with_cache(None, Self::clone)
    }
}

/// Runs a future in which cached functions neither read nor store. Evictions still happen.
///
/// Use it inside a transaction, whose reads must see its own writes and must not be shown to others.
///
/// ```
/// # #[cache_runtime::redis_cache] async fn balance(account: u64) -> i64 { 0 }
/// # #[tokio::main] async fn main() {
/// let uncached = cache_runtime::bypass(balance(7)).await;
/// # }
/// ```
pub fn bypass<F: Future>(future: F) -> impl Future<Output = F::Output> {
    BYPASSED.scope((), future)
}

/// Runs a future in which cached functions run their bodies and replace their entries, as for a
/// "reload" button. Cached calls inside those bodies read as usual.
///
/// Other callers get the old value meanwhile, and it stays if the body fails.
///
/// ```
/// # #[cache_runtime::redis_cache] async fn report(year: u16) -> String { String::new() }
/// # #[tokio::main] async fn main() {
/// let latest = cache_runtime::refresh(report(2026)).await;
/// # }
/// ```
pub async fn refresh<F: Future>(future: F) -> F::Output {
    REFRESHED.scope(stack::depth(), future).await
}

#[inline]
pub(crate) fn is_bypassed() -> bool {
    BYPASSED.try_with(|()| ()).is_ok()
}

#[inline]
pub(crate) fn is_refreshed() -> bool {
    REFRESHED.try_with(|depth| *depth == stack::depth()) == Ok(true)
}

/// Lends the chosen cache, or else the one in force. Cloning the handle would cost a local hit dearly.
#[inline]
pub(crate) fn with_cache<T>(chosen: Option<&Cache>, use_it: impl FnOnce(&Cache) -> T) -> T {
    match chosen {
        Some(cache) => use_it(cache),
        None if SCOPED.try_with(|_| ()).is_ok() => SCOPED.with(use_it),
        None => use_it(INSTALLED.get().unwrap_or_else(from_environment)),
    }
}

fn from_environment() -> &'static Cache {
    static DISABLED: Cache = Cache::disabled();
    static WARNING: Once = Once::new();
    if let Some(cache) = FROM_ENVIRONMENT.get() {
        return cache;
    }
    // An unset variable isn't remembered: a program may load its `.env` file after its first cached call.
    match env::var("REDIS_URL") {
        Ok(url) if !url.trim().is_empty() => FROM_ENVIRONMENT.get_or_init(|| {
            Cache::new(url).unwrap_or_else(|error| {
                tracing::warn!(%error, "REDIS_URL can't be used, so calls run uncached");
                Cache::disabled()
            })
        }),
        _ => {
            WARNING.call_once(|| {
                tracing::warn!(
                    "no cache is set up, so calls run uncached: call `Cache::new(url)?.install()` \
                     at start-up, or set REDIS_URL"
                );
            });
            &DISABLED
        }
    }
}
