//! `refresh_ahead`: going on without the caller, after a hit that is close to its end.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::Call;
use crate::{
    key::RedisKey,
    observe::Trace,
    protocol::{Event, Move, Purpose},
    store::shared::Store,
};

/// Keeps a key's other hits in this process from asking for its lease too, until it is dropped.
pub(super) struct EarlyClaim(Arc<Store>, RedisKey);

impl Drop for EarlyClaim {
    fn drop(&mut self) {
        self.0.early_claims.lower(&self.1);
    }
}

impl Call {
    /// Turns a hit into its reload, if one is due. Gives the caller's runtime, which a body may need, or else the
    /// cache's own.
    pub(crate) fn detach(&mut self) -> Option<Handle> {
        let keys = &mut self.keys;
        let key = &keys.slots.first()?.location.key;
        if keys.next_move() != Move::ReloadAhead || !keys.store.early_claims.raise(key) {
            return None;
        }
        self.early_claim = Some(Box::new(EarlyClaim(Arc::clone(&keys.store), key.clone())));
        keys.rules.purpose = Purpose::ReloadAhead;
        (keys.outer, keys.recursion, self.tally.trace) = (None, None, None);
        keys.step_all(Event::Detached);
        Some(Handle::try_current().unwrap_or_else(|_| keys.store.connection.runtime().clone()))
    }

    /// Called in the reload's task, so that its span isn't inside the caller's.
    pub(crate) fn trace_reload(&mut self) {
        let (store, meter) = (&self.keys.store, &self.keys.prefix.meter);
        self.tally.trace = Trace::start(store.settings.traces, "reload", meter.prefix());
    }
}
