//! `max_loads`: how many bodies run at once.

use std::{collections::BTreeMap, sync::Arc};

use smallvec::SmallVec;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

#[derive(Clone, Debug, Default)]
pub(crate) struct MaxLoads {
    pub(crate) in_all: Option<usize>,
    pub(crate) by_prefix: BTreeMap<String, usize>,
}

pub(super) struct LoadLimits {
    in_all: Option<Arc<Semaphore>>,
    by_prefix: BTreeMap<String, Arc<Semaphore>>,
    /// How many calls are waiting for a permit inside a body.
    nested_waiters: watch::Sender<usize>,
}

/// Counts one nested waiter, until it is dropped.
struct NestedWaiter<'a>(&'a watch::Sender<usize>);

impl<'a> NestedWaiter<'a> {
    fn among(count: &'a watch::Sender<usize>) -> Self {
        count.send_modify(|count| *count += 1);
        Self(count)
    }
}

impl Drop for NestedWaiter<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// A prefix's own limit, if it has one.
#[derive(Clone)]
pub(super) struct PrefixLimit(Option<Arc<Semaphore>>);

/// One call's standing with the limits.
pub(super) struct Admission {
    own_limit: PrefixLimit,
    /// Taken before any lease, so that nobody waits for a load that is itself waiting for a permit.
    permit: Option<SmallVec<[OwnedSemaphorePermit; 2]>>,
}

impl LoadLimits {
    pub(super) fn new(max: &MaxLoads) -> Self {
        let semaphore = |loads: usize| Arc::new(Semaphore::new(loads));
        let by_prefix = max.by_prefix.iter();
        Self {
            in_all: max.in_all.map(semaphore),
            by_prefix: by_prefix.map(|(p, n)| (p.clone(), semaphore(*n))).collect(),
            nested_waiters: watch::Sender::default(),
        }
    }

    pub(super) fn of_prefix(&self, prefix: &str) -> PrefixLimit {
        PrefixLimit(self.by_prefix.get(prefix).cloned())
    }

    /// Waits until some body is held up by a call inside it that needs a permit.
    pub(super) async fn until_a_body_is_held_up(&self) {
        let mut nested_waiters = self.nested_waiters.subscribe();
        _ = nested_waiters.wait_for(|count| *count > 0).await;
    }
}

impl Admission {
    #[inline]
    pub(super) fn new(own_limit: PrefixLimit) -> Self {
        let permit = None;
        Self { own_limit, permit }
    }

    /// The prefix's own limit comes first, so that its waiters don't hold places that other prefixes could use.
    fn limits<'a>(&'a self, all: &'a LoadLimits) -> impl Iterator<Item = &'a Arc<Semaphore>> {
        self.own_limit.0.iter().chain(&all.in_all)
    }

    pub(super) fn is_limited(&self, all: &LoadLimits) -> bool {
        self.limits(all).next().is_some()
    }

    pub(super) fn is_full(&self, all: &LoadLimits) -> bool {
        self.limits(all).any(|limit| limit.available_permits() == 0)
    }

    pub(super) fn has_permit(&self) -> bool {
        self.permit.is_some()
    }

    /// Waiters are served in the order in which they came.
    pub(super) async fn enter(&mut self, all: &LoadLimits, is_nested: bool) {
        let _counted = is_nested.then(|| NestedWaiter::among(&all.nested_waiters));
        let mut held = SmallVec::new();
        for limit in self.limits(all) {
            held.extend(Arc::clone(limit).acquire_owned().await);
        }
        self.permit = Some(held);
    }

    /// Lets the next waiter in.
    pub(super) fn leave(&mut self) {
        self.permit = None;
    }
}
