//! Comparing hits with what the body gave, and looking again once an update has had time to evict them.

use std::{sync::Arc, time::Duration};

use super::{Call, Need, keys::Slot};
use crate::{
    observe::Problem,
    protocol::{Action, Purpose, Rules, Token},
    store::{follow::Horizon, guard::EvictionGuard, transform::StoredValue},
    transport::ReadMode,
};

impl Call {
    /// `difference` gives the field in which the body's value for an index differs from a cached one.
    pub(crate) fn audit(
        &self,
        difference: &mut dyn FnMut(usize, &StoredValue<'_>) -> Option<String>,
    ) {
        let values = &self.keys.store.settings.values;
        for slot in self
            .keys
            .slots
            .iter()
            .filter(|s| s.action() == Action::Audit)
        {
            if let Some(entry) = slot.part(slot.progress.offered())
                && let Some(cached) = values.value_of(&entry, &slot.location.key)
                && let Some(path) = difference(slot.index, &cached)
            {
                self.follow_up(slot, entry.head.token, path);
            }
        }
    }

    fn follow_up(&self, slot: &Slot, token: Token, path: String) {
        let (store, prefix) = (Arc::clone(&self.keys.store), &self.keys.prefix);
        let meter = Arc::clone(&prefix.meter);
        let Some(suspect) = store.audits.suspect(token) else {
            return;
        };
        let rules = Rules {
            purpose: Purpose::Peek,
            stale: Duration::ZERO,
            ..self.keys.rules
        };
        let key = slot.location.key.clone();
        let mut peek = Self::new(&store, Arc::clone(prefix), (rules, Horizon::EXACT), false);
        (peek.mode, peek.keys.outer) = (ReadMode::Timed, None);
        let peeked = peek.keys.slots.push_mut(Slot::new(0, Purpose::Peek));
        peeked.location = slot.location.clone();
        self.keys.store.connection.spawn(async move {
            tokio::time::sleep(store.settings.audit.delay).await;
            if peek.finds(token).await {
                meter.report(Problem::Mismatch, format_args!("they differ at `{path}`"));
                let prefix = store.keyspace.prefix_of(&key).unwrap_or_default();
                let name = String::from_utf8_lossy(&key);
                store
                    .audits
                    .record(format!("key `{name}` of prefix `{prefix}`, at `{path}`"));
                let mut eviction = EvictionGuard::new(Some(&store));
                eviction.evict_located(key);
                _ = eviction.finish().await;
            }
            drop(suspect);
        });
    }

    /// Whether a reader would still get the value with this token.
    async fn finds(mut self, token: Token) -> bool {
        let mut is_found = false;
        while self.need() != Need::Nothing {
            self.advance().await;
            self.offer(&mut |offer| {
                is_found = offer.token.has_origin_of(token);
                is_found
            });
        }
        is_found
    }
}
