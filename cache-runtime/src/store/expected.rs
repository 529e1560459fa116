//! What entries depended on at their last hit. Reading that beside the entry saves the next hit a round trip.

use std::{
    hash::BuildHasher,
    iter,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use crate::{key::Keyspace, protocol::Dependency};

/// Entries that share a place push each other out.
const PLACES: usize = 1 << 14;

/// An entry with more dependencies isn't remembered.
const MAX_LENGTH: usize = 16;

/// The hash of an entry's key, and the entry's dependencies.
type Remembered = Mutex<Option<(u64, Arc<[Dependency]>)>>;

/// It only chooses which keys are read early. So a wrong guess costs a read, and nothing else.
#[derive(Default)]
pub(super) struct ExpectedDependencies {
    /// Made for the first entry that has dependencies.
    places: OnceLock<Box<[Remembered]>>,
    hasher: foldhash::quality::RandomState,
}

impl ExpectedDependencies {
    #[inline]
    pub(super) fn of(&self, entry: &[u8]) -> Option<Arc<[Dependency]>> {
        let (place, hash) = self.find(self.places.get()?, entry);
        match &*place.lock() {
            Some((known, list)) if *known == hash => Some(Arc::clone(list)),
            _ => None,
        }
    }

    /// Leaves out a list with row tags, because those can be read only after a scan.
    pub(super) fn remember(&self, entry: &[u8], list: &[Dependency], keyspace: &Keyspace) {
        let mut rows = keyspace.row_names(list.iter().map(|dependency| &dependency.key));
        if list.len() <= MAX_LENGTH && rows.next().is_none() {
            let empty = || {
                iter::repeat_with(Remembered::default)
                    .take(PLACES)
                    .collect()
            };
            let (place, hash) = self.find(self.places.get_or_init(empty), entry);
            *place.lock() = Some((hash, list.into()));
        }
    }

    pub(super) fn forget(&self, entry: &[u8]) {
        if let Some(places) = self.places.get() {
            *self.find(places, entry).0.lock() = None;
        }
    }

    #[expect(
        clippy::cast_possible_truncation,
        reason = "any bits of a hash will do"
    )]
    fn find<'a>(&self, places: &'a [Remembered], entry: &[u8]) -> (&'a Remembered, u64) {
        let hash = self.hasher.hash_one(entry);
        (&places[hash as usize % PLACES], hash)
    }
}
