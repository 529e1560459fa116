//! Scopes in which cached calls read differently.

use crate::{protocol::Purpose, store::stack, task_local};

tokio::task_local! {
    static BYPASSED: Bypassed;
    /// The depth of nested loads at which `refresh` was entered. Deeper calls aren't refreshed.
    static REFRESHED: usize;
}

/// Which calls leave the cache out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Bypassed {
    All,
    /// Those inside an update, which must see its writes. A put may stand on the same function as an eviction.
    AllButPuts,
}

/// Runs a future in which cached functions neither read nor store. Evictions still happen.
///
/// Use it for reads that must see a transaction's writes, where no argument shows that transaction.
///
/// ```
/// # #[cache_runtime::redis_cache] async fn balance(account: u64) -> i64 { 0 }
/// # #[tokio::main] async fn main() {
/// let uncached = cache_runtime::bypass(balance(7)).await;
/// # }
/// ```
pub fn bypass<F: Future>(future: F) -> impl Future<Output = F::Output> {
    BYPASSED.scope(Bypassed::All, future)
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
    REFRESHED.scope(stack::nesting().depth, future).await
}

pub(crate) fn propagate<F: Future>(future: F) -> impl Future<Output = F::Output> {
    task_local::propagate(&BYPASSED, task_local::propagate(&REFRESHED, future))
}

/// The cached calls that `poll` makes are inside an update.
pub(super) fn as_update(poll: &mut dyn FnMut()) {
    BYPASSED.sync_scope(BYPASSED.try_get().unwrap_or(Bypassed::AllButPuts), poll);
}

#[inline]
pub(super) fn is_bypassed(purpose: Purpose) -> bool {
    BYPASSED
        .try_get()
        .is_ok_and(|bypassed| bypassed == Bypassed::All || purpose != Purpose::Put)
}

#[inline]
pub(super) fn is_refreshed(depth: usize) -> bool {
    REFRESHED.try_with(|entered_at| *entered_at == depth) == Ok(true)
}
