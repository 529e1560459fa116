//! Noting what a running body depends on.

use std::collections::BTreeMap;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::basis::{Basis, MAX_DEPENDENCIES};
use crate::{
    key::{Key, RedisKey},
    protocol::{Dependency, Token},
};

/// Each set stops growing at one over the limit, which is enough to refuse the value.
pub(in crate::store) struct Collector {
    /// With `cascade`, the id of the body's connection. Another cache's keys can't be checked.
    pub follows_reads_of: Option<u64>,
    collected: Mutex<Collected>,
}

#[derive(Default)]
pub(in crate::store) struct Collected {
    /// The values that have been asked for, less those that are known to be in Redis. So a call that fails
    /// or is cancelled at any point needs to report nothing.
    pub(super) unconfirmed: usize,
    /// The entries that the body's cached calls read, and what those depend on.
    pub(super) read: BTreeMap<RedisKey, Dependency>,
    /// The shared lists whose members are in `read`.
    lists: HashSet<Token>,
    /// From `depends_on`. Their tokens aren't known yet.
    pub(super) tags: HashSet<Key>,
    /// A cached function of another prefix was called and left the cache out, as it does inside a put.
    pub has_bypassed_others: bool,
}

impl Collector {
    pub fn new(follows_reads_of: Option<u64>) -> Self {
        Self {
            follows_reads_of,
            collected: Mutex::default(),
        }
    }

    pub fn follows_reads(&self) -> bool {
        self.follows_reads_of.is_some()
    }

    pub fn add_tag(&self, tag: Key) {
        let tags = &mut self.collected.lock().tags;
        if tags.len() <= MAX_DEPENDENCIES {
            tags.insert(tag);
        }
    }

    pub fn note_bypassed_other(&self) {
        self.collected.lock().has_bypassed_others = true;
    }

    /// A call inside the body wants this many values.
    pub fn expect(&self, values: usize) {
        if self.follows_reads() {
            self.collected.lock().unconfirmed += values;
        }
    }

    /// One of them is in Redis. `basis` includes its own entry.
    pub fn confirm(&self, connection: u64, basis: &Basis) {
        let collected = &mut *self.collected.lock();
        let mut is_sound = self.follows_reads_of == Some(connection);
        if collected.read.len() <= MAX_DEPENDENCIES {
            let shared = basis.shared.iter();
            let new_lists = shared.filter(|shared| collected.lists.insert(shared.list.token));
            for dependency in new_lists.flat_map(|list| &list.members).chain(&basis.own) {
                let known = collected.read.entry(dependency.key.clone());
                is_sound &= known
                    .or_insert_with(|| dependency.clone())
                    .agrees_with(dependency);
            }
        }
        collected.unconfirmed = collected.unconfirmed.saturating_sub(is_sound.into());
    }

    pub fn take(&self) -> Collected {
        std::mem::take(&mut self.collected.lock())
    }
}

impl Collected {
    pub fn is_empty(&self) -> bool {
        self.unconfirmed == 0 && self.read.is_empty() && self.tags.is_empty()
    }
}
