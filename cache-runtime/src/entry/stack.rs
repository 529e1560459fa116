//! The loads that the current call is nested in.

use std::{iter, sync::Arc};

use smallvec::SmallVec;

use crate::connection::RedisKey;

tokio::task_local! {
    static TOP: Arc<Frame>;
}

/// What a body does with the keys that it holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Load,
    Update,
}

struct Frame {
    keys: SmallVec<[RedisKey; 1]>,
    purpose: Purpose,
    depth: usize,
    below: Option<Arc<Frame>>,
}

/// Runs the body that holds these keys.
pub(super) fn enter<F: Future>(
    keys: SmallVec<[RedisKey; 1]>,
    purpose: Purpose,
    body: F,
) -> impl Future<Output = F::Output> {
    let frame = Frame {
        keys,
        purpose,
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
    any_frame(|frame| frame.keys.contains(key))
}

/// Whether this call is inside a put, at any depth.
pub(super) fn is_updating() -> bool {
    any_frame(|frame| frame.purpose == Purpose::Update)
}

fn any_frame(test: impl Fn(&Frame) -> bool) -> bool {
    let search = |top: &Arc<Frame>| {
        iter::successors(Some(top), |frame| frame.below.as_ref()).any(|frame| test(frame))
    };
    TOP.try_with(search).unwrap_or(false)
}
