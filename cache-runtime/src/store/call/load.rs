//! Running a body, so that the cached calls inside it know of the keys that it holds.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use tracing::Span;

use super::{keys::CallKeys, tally::Tally};
use crate::{
    protocol::Action,
    store::{
        dependencies::{Collected, Collector},
        repeats::Repeats,
        shared::Store,
        stack::{self, Nesting, RunningBody},
    },
};

/// It counts as a running body until it is dropped.
pub(super) struct Load {
    store: Arc<Store>,
    body: Arc<RunningBody>,
    span: Span,
    began: Instant,
}

impl Load {
    pub fn begin(keys: &mut CallKeys, has_permit: bool, tally: &mut Tally) -> Self {
        keys.slots.retain(|slot| slot.action() != Action::Done);
        let (store, purpose) = (&keys.store, keys.rules.purpose);
        let is_audit = |action| action == Action::Audit;
        let misses = keys
            .slots
            .iter()
            .filter(|slot| purpose.is_read() && !is_audit(slot.action()));
        tally.count_misses(&keys.prefix.meter, misses.map(|slot| slot.miss));
        let (outer, slots) = (stack::nesting(), keys.slots.iter());
        let body = RunningBody {
            is_audit: slots.clone().any(|slot| is_audit(slot.action())),
            keys: (slots.map(|slot| slot.location.key.clone())).collect(),
            nesting: Nesting {
                depth: outer.depth + 1,
                has_permit: outer.has_permit || has_permit,
            },
            collector: Collector::new(keys.rules.sources.cascade.then(|| store.connection.id())),
            repeats: Repeats::default(),
            below: stack::top(),
        };
        store.running_bodies.fetch_add(1, Relaxed);
        Self {
            store: Arc::clone(store),
            body: Arc::new(body),
            span: (tally.trace.as_ref()).map_or_else(Span::none, |trace| trace.span_of_body()),
            began: Instant::now(),
        }
    }

    pub fn poll(&self, poll_body: &mut dyn FnMut()) {
        self.span.in_scope(|| self.body.enter(poll_body));
    }

    /// What the body depends on, and when it began.
    pub fn end(self, keys: &CallKeys) -> (Collected, Instant) {
        let is_miss = |action| matches!(action, Action::RunBody(_));
        if keys.rules.purpose.loads() && keys.slots.iter().any(|slot| is_miss(slot.action())) {
            keys.prefix.meter.count_load(self.began.elapsed());
        }
        (self.body.collector.take(), self.began)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.store.running_bodies.fetch_sub(1, Relaxed);
    }
}
