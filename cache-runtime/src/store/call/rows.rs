//! Waiting for a scan of the database before an entry's declared row tags are believed.
//!
//! As a rule the tags are read after the scan. Beside it, another process could deliver a change after our read and
//! delete it from the outbox before our scan. But if the scan finds that nothing at all was committed, there was no such
//! change. So while the database is quiet, the read goes out at once, and is repeated only if the scan finds otherwise.

use std::sync::Arc;

use super::{
    Call,
    keys::{CallKeys, Slot},
    tally::Tally,
};
use crate::{
    error::{Error, ErrorKind},
    observe::{MissReason, ReadOutcome},
    protocol::{Action, Event},
    store::{
        follow::{Horizon, Quiet, Scanned},
        shared::Store,
    },
    transport::ReadMode,
};

/// `None` if the next read has no row tags.
#[inline]
pub(super) fn prepare(keys: &mut CallKeys, mode: ReadMode) -> Option<Scanned> {
    let store = &*keys.store;
    let has_rows = keys.slots.iter().any(|slot| is_due(store, slot));
    has_rows.then(|| store.follower.prepare(&mut keys.horizon, mode))
}

/// Waits for the scan that ran beside a read, and says whether that read counts.
pub(super) async fn confirm(keys: &mut CallKeys, mode: ReadMode, quiet: Quiet) -> bool {
    let (follower, keyspace) = (&keys.store.follower, &keys.store.keyspace);
    let names = || {
        keys.slots
            .iter()
            .flat_map(|slot| keyspace.row_names(&slot.location.tags))
    };
    follower.catch_up(&mut keys.horizon, mode).await.is_ok()
        && follower.is_still(quiet)
        && follower.check_watched(names()).is_ok()
}

pub(super) async fn wait_for_scan(keys: &mut CallKeys, mode: ReadMode) -> Result<(), Error> {
    keys.store.follower.catch_up(&mut keys.horizon, mode).await
}

/// Takes the keys whose row tags can't be trusted out of the next read.
pub(super) fn drop_untrusted(keys: &mut CallKeys, scanned: &Result<(), Error>, tally: &mut Tally) {
    let store = &*keys.store;
    for slot in keys.slots.iter_mut().filter(|slot| is_due(store, slot)) {
        let (error, event) = match scanned {
            Err(error) => (error.clone(), Event::Unscanned),
            Ok(()) => match store
                .follower
                .check_watched(store.keyspace.row_names(&slot.location.tags))
            {
                Err(error) => (error, Event::Unreachable),
                Ok(()) => continue,
            },
        };
        // A scan also fails if Redis is away.
        let reason = if error.kind() == ErrorKind::Database {
            MissReason::Database
        } else {
            MissReason::Outage
        };
        tally.note_failure(&keys.prefix.meter, error);
        slot.set_back(&keys.rules, event, reason);
    }
}

#[inline]
fn is_due(store: &Store, slot: &Slot) -> bool {
    let mut names = store.keyspace.row_names(&slot.location.tags);
    slot.action() == Action::Read && names.next().is_some()
}

/// For a call whose `local` copies have row tags. It looks for them again after a scan.
impl Call {
    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.keys.store
    }

    /// A failure is left for the read to report.
    pub(crate) async fn wait_for_scan(&mut self) {
        _ = wait_for_scan(&mut self.keys, self.mode).await;
    }

    /// Leaves out the keys that `has_copy` answers. It gets each key's index.
    pub(crate) fn drop_answered(&mut self, has_copy: &mut dyn FnMut(usize, &mut Horizon) -> bool) {
        let CallKeys { horizon, slots, .. } = &mut self.keys;
        slots.retain(|slot| !has_copy(slot.index, horizon));
        if let (Some(trace), true) = (&mut self.tally.trace, slots.is_empty()) {
            trace.note(ReadOutcome::LocalHit);
        }
    }
}
