//! The loads that the current call is nested in.

use std::{iter, sync::Arc};

use smallvec::SmallVec;

use crate::connection::RedisKey;

tokio::task_local! {
    static TOP: Arc<Frame>;
}

struct Frame {
    keys: SmallVec<[RedisKey; 1]>,
    depth: usize,
    below: Option<Arc<Frame>>,
}

/// Runs the body that loads these keys.
pub(super) fn enter<F: Future>(
    keys: SmallVec<[RedisKey; 1]>,
    body: F,
) -> impl Future<Output = F::Output> {
    let frame = Frame {
        keys,
        depth: depth() + 1,
        below: TOP.try_get().ok(),
    };
    TOP.scope(Arc::new(frame), body)
}

#[inline]
pub(crate) fn depth() -> usize {
    TOP.try_with(|top| top.depth).unwrap_or(0)
}

/// Whether waiting for this key would be waiting for ourselves.
pub(super) fn is_loading(key: &RedisKey) -> bool {
    let search = |top: &Arc<Frame>| {
        iter::successors(Some(top), |frame| frame.below.as_ref())
            .any(|frame| frame.keys.contains(key))
    };
    TOP.try_with(search).unwrap_or(false)
}
