//! Evictions that are made before the process has a cache. They wait for `install`.

use std::{collections::BTreeSet, mem, sync::Arc};

use parking_lot::Mutex;

use super::{evict::Victim, shared::Store};
use crate::key::{Keyspace, RedisKey};

/// With more, every entry of the namespace is cleared instead.
const MAX_WAITING: usize = 10_000;

enum EarlyEvictions {
    /// Their keys have no namespace yet.
    Waiting(BTreeSet<Victim>),
    TooMany,
    /// `None` for a disabled cache.
    Installed(Option<Arc<Store>>),
}

static EARLY: Mutex<EarlyEvictions> = Mutex::new(EarlyEvictions::Waiting(BTreeSet::new()));

pub(super) fn add(victims: impl Iterator<Item = Victim>) {
    let early = &mut *EARLY.lock();
    match early {
        EarlyEvictions::Waiting(waiting) => {
            waiting.extend(victims);
            if waiting.len() > MAX_WAITING {
                *early = EarlyEvictions::TooMany;
            }
        }
        EarlyEvictions::Installed(Some(store)) => queue(store, victims),
        EarlyEvictions::TooMany | EarlyEvictions::Installed(None) => {}
    }
}

/// Call it before any reader can find the cache, so that none gets ahead of the evictions.
pub(crate) fn deliver_to(store: Option<&Arc<Store>>) {
    let early = &mut *EARLY.lock();
    match (
        mem::replace(early, EarlyEvictions::Installed(store.cloned())),
        store,
    ) {
        (EarlyEvictions::Waiting(waiting), Some(store)) => queue(store, waiting.into_iter()),
        (EarlyEvictions::TooMany, Some(store)) => {
            queue(
                store,
                [Victim::Stem(Keyspace::default().entries())].into_iter(),
            );
        }
        _ => {}
    }
}

fn queue(store: &Store, victims: impl Iterator<Item = Victim>) {
    let locate = |key: RedisKey| store.keyspace.adopt(&key);
    let victims = victims.map(|victim| match victim {
        Victim::Key(key) => Victim::Key(locate(key)),
        Victim::Stem(stem) => Victim::Stem(locate(stem)),
    });
    store.evictions.push(victims.collect());
}
