//! The bodies that the current call is inside.

use std::{iter, sync::Arc};

use super::{dependencies::Collector, repeats::Repeats};
use crate::{
    key::{Key, RedisKey},
    transport::RedisKeys,
};

tokio::task_local! {
    static TOP: Arc<RunningBody>;
}

pub(super) struct RunningBody {
    /// Those that it runs for.
    pub(super) keys: RedisKeys,
    /// What the calls inside it see.
    pub(super) nesting: Nesting,
    /// Some of its keys are hits, which it runs for only to be compared with.
    pub(super) is_audit: bool,
    pub(super) collector: Collector,
    pub(super) repeats: Repeats,
    pub(super) below: Option<Arc<RunningBody>>,
}

/// What is true of the bodies around a call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Nesting {
    pub(crate) depth: usize,
    /// One of them counts towards `max_loads`.
    pub(super) has_permit: bool,
}

/// Makes the value that is being loaded depend on a tag, so that evicting the tag evicts the value.
///
/// ```
/// use cache_runtime::{CacheTag, depends_on, redis_cache};
/// # async fn followees(me: u64) -> Vec<u64> { vec![] }
/// # async fn latest_articles(authors: &[u64]) -> Vec<u64> { vec![] }
///
/// #[derive(CacheTag)]
/// #[cache(name = "articles-of")]
/// struct ArticlesOf(u64);
///
/// #[redis_cache(prefix = "feed")]
/// async fn feed(me: u64) -> Vec<u64> {
///     let authors = followees(me).await;
///     for author in &authors {
///         depends_on(ArticlesOf(*author));
///     }
///     latest_articles(&authors).await
/// }
/// ```
///
/// It takes a typed tag or a [`key!`](crate::key!). Call it before or after the query, in the body or in any
/// function that the body calls. A spawned task needs [`propagate`](crate::propagate). Outside a load it does nothing.
///
/// The value is stored only if Redis has held the tag since before the load began. So the first load that meets a new
/// or evicted tag isn't stored, and as a rule the next one is.
pub fn depends_on(tag: impl Into<Key>) {
    if let Some(body) = top() {
        body.collector.add_tag(tag.into());
    }
}

impl RunningBody {
    fn is_under(&self, stem: &[u8]) -> bool {
        self.keys.first().is_some_and(|key| key.starts_with(stem))
    }

    /// Of this body and those around it, the outermost that loads keys under this stem. The search ends at a body that
    /// doesn't follow this connection's reads, because that one would store what it built from an unstored value.
    pub(super) fn outermost_under(
        self: &Arc<Self>,
        connection: u64,
        stem: &[u8],
    ) -> Option<Arc<Self>> {
        let bodies = iter::successors(Some(self), |body| body.below.as_ref());
        let following =
            bodies.take_while(|body| body.collector.follows_reads_of == Some(connection));
        following.filter(|body| body.is_under(stem)).last().cloned()
    }

    /// The calls that `poll` makes are inside this body.
    pub(super) fn enter(self: &Arc<Self>, poll: &mut dyn FnMut()) {
        TOP.sync_scope(Arc::clone(self), poll);
    }
}

#[inline]
pub(super) fn top() -> Option<Arc<RunningBody>> {
    TOP.try_get().ok()
}

#[inline]
pub(crate) fn nesting() -> Nesting {
    TOP.try_with(|top| top.nesting).unwrap_or_default()
}

/// Tells the body that makes this call how many cached values it is about to use.
pub(crate) fn expect_values(count: usize) {
    _ = TOP.try_with(|top| top.collector.expect(count));
}

/// Tells the body that makes this call that a read under this stem leaves the cache out.
pub(crate) fn note_bypassed(stem: &[u8]) {
    if let Some(body) = top().filter(|body| !body.is_under(stem)) {
        body.collector.note_bypassed_other();
    }
}

/// Puts a future inside the bodies that the caller is in, wherever it then runs.
pub(crate) fn propagate<F: Future>(future: F) -> impl Future<Output = F::Output> {
    crate::task_local::propagate(&TOP, future)
}

/// Whether waiting for this key would be waiting for ourselves.
pub(super) fn is_loading(key: &RedisKey) -> bool {
    is_inside(|body| body.keys.contains(key))
}

/// Whether a body under this stem is running for the audit. Auditing its recursive calls too could take
/// exponential time.
pub(crate) fn is_auditing(stem: &[u8]) -> bool {
    is_inside(|body| body.is_audit && body.is_under(stem))
}

fn is_inside(test: impl Fn(&RunningBody) -> bool) -> bool {
    let search = |top: &Arc<RunningBody>| {
        iter::successors(Some(top), |body| body.below.as_ref()).any(|body| test(body))
    };
    TOP.try_with(search).unwrap_or(false)
}
