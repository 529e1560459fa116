//! Which cache a call uses when it names none.

use std::sync::{Arc, Once, OnceLock};

use crate::{
    store::{EvictionGuard, early, stack},
    task_local,
    typed::{self, Tiers},
};

/// What a [`Cache`](crate::Cache) stands for.
#[derive(Clone)]
pub(super) enum Chosen {
    Enabled(Arc<Tiers>),
    Disabled,
    /// None has been installed yet. Calls run uncached, and evictions wait for it.
    Awaited,
}

impl Chosen {
    #[inline]
    pub(super) fn tiers(&self) -> Option<&Tiers> {
        match self {
            Self::Enabled(tiers) => Some(tiers),
            Self::Disabled | Self::Awaited => None,
        }
    }

    pub(super) fn eviction_guard(&self) -> EvictionGuard {
        match self {
            Self::Awaited => EvictionGuard::early(),
            _ => EvictionGuard::new(self.tiers().map(|tiers| &tiers.store)),
        }
    }
}

static INSTALLED: OnceLock<Chosen> = OnceLock::new();

tokio::task_local! {
    static SCOPED: Chosen;
}

/// False if one is installed already.
pub(super) fn install(cache: &Chosen) -> bool {
    let mut is_first = false;
    INSTALLED.get_or_init(|| {
        is_first = true;
        early::deliver_to(cache.tiers().map(|tiers| &tiers.store));
        cache.clone()
    });
    is_first
}

pub(super) fn scope<F: Future>(cache: Chosen, future: F) -> impl Future<Output = F::Output> {
    SCOPED.scope(cache, future)
}

/// Carries the caller's [`scope`](crate::Cache::scope), [`bypass`](crate::bypass), [`refresh`](crate::refresh)
/// and place inside a cached body into a future that another task will run. `tokio::spawn` alone loses them.
///
/// ```
/// use cache_runtime::{propagate, redis_cache};
/// # #[redis_cache] async fn header(shop: u32) -> String { String::new() }
///
/// #[redis_cache(prefix = "page")]
/// async fn page(shop: u32) -> Result<String, tokio::task::JoinError> {
///     tokio::spawn(propagate(header(shop))).await
/// }
/// ```
pub fn propagate<F: Future>(future: F) -> impl Future<Output = F::Output> {
    propagate_scope(typed::propagate_modes(stack::propagate(future)))
}

pub(super) fn propagate_scope<F: Future>(future: F) -> impl Future<Output = F::Output> {
    task_local::propagate(&SCOPED, future)
}

/// Lends the cache in force. Cloning the handle would cost a local hit dearly.
#[inline]
pub(super) fn with_current<T>(use_it: impl FnOnce(&Chosen) -> T) -> T {
    if SCOPED.try_with(|_| ()).is_ok() {
        SCOPED.with(use_it)
    } else {
        use_it(INSTALLED.get().unwrap_or_else(awaited))
    }
}

#[cold]
fn awaited() -> &'static Chosen {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        tracing::warn!(
            "no cache is set up, so calls run uncached: call `Cache::new(url)?.install()` at start-up, \
             or `Cache::from_env()?.install()` to read REDIS_URL"
        );
    });
    &Chosen::Awaited
}
