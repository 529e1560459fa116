//! The evictions that follow an update.

use std::{future::poll_fn, task::Poll};

use futures_util::future::{BoxFuture, join_all};

use super::{
    modes,
    output::{Ended, ErrorRule, Output},
};
use crate::store::EvictionGuard;

type FromValue<'a, V> = Box<dyn Fn(&V, &mut EvictionGuard) + Send + Sync + 'a>;

/// What one or more stacked `#[redis_evict]`s remove, for a function with output `R` and value `V`.
#[doc(hidden)]
pub struct Planned<'a, R, V> {
    pub guard: EvictionGuard,
    /// Adds the keys that only the body's value tells.
    pub(crate) from_value: Vec<FromValue<'a, V>>,
    /// Whether an error shows that nothing was written.
    pub(crate) unless_err: Option<Box<ErrorRule<'a, R>>>,
}

impl<'a, R, V> Planned<'a, R, V> {
    pub fn add_from_value(&mut self, add: impl Fn(&V, &mut EvictionGuard) + Send + Sync + 'a) {
        self.from_value.push(Box::new(add));
    }
}

/// Runs an update and then sends its evictions. The guards see to a panic or a cancellation.
pub(crate) async fn evict_after<R, V, F, B: Future<Output = R>>(
    plans: Vec<Planned<'_, R, V>>,
    output: Output<R, V, F>,
    body: impl FnOnce() -> B,
) -> R {
    let mut body = Box::pin(body());
    let update = poll_fn(move |cx| {
        let mut polled = Poll::Pending;
        modes::as_update(&mut || polled = body.as_mut().poll(cx));
        polled
    });
    let (result, guards) = match complete(update.await, plans, &output) {
        (Ended::Value(value), guards) => (Ok(value), guards),
        (Ended::Failure(failure), guards) => (Err(failure), guards),
        (Ended::Unheld(output), _) => return output,
    };
    send(guards, result.is_ok()).await;
    result.map_or_else(output.failure, output.value)
}

fn complete<R, V, F>(
    returned: R,
    mut plans: Vec<Planned<'_, R, V>>,
    output: &Output<R, V, F>,
) -> (Ended<R, V, F>, Vec<EvictionGuard>) {
    for plan in &mut plans {
        if matches!(&plan.unless_err, Some(rule) if rule(&returned)) {
            plan.guard.dismiss();
        }
    }
    let (ended, mut guards) = ((output.split)(returned), Vec::new());
    for mut plan in plans {
        if let Ended::Value(value) = &ended {
            for add in &plan.from_value {
                add(value, &mut plan.guard);
            }
        }
        guards.push(plan.guard);
    }
    (ended, guards)
}

fn send(guards: Vec<EvictionGuard>, has_succeeded: bool) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        if has_succeeded {
            // An unusable key has been reported, and the function's signature has no room for it.
            join_all(guards.into_iter().map(EvictionGuard::finish)).await;
        } else {
            join_all(guards.into_iter().map(EvictionGuard::finish_failed)).await;
        }
    })
}
