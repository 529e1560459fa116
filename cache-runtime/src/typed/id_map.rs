//! The maps that a batch function can return.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, Hash},
};

/// What a batch function returns: a `HashMap` or a `BTreeMap`. It is sealed.
#[diagnostic::on_unimplemented(
    message = "a `batch` function can't return `{Self}`",
    label = "not a map from ids to values",
    note = "return a `HashMap` or a `BTreeMap`, in a `Result` or not"
)]
pub trait IdMap<K, V>: Default + sealed::Map {
    #[doc(hidden)]
    fn with_room_for(ids: usize) -> Self;
    #[doc(hidden)]
    fn put(&mut self, id: K, value: V);
    #[doc(hidden)]
    fn take(&mut self, id: &K) -> Option<V>;
    #[doc(hidden)]
    fn count(&self) -> usize;
    /// For each id, whether this is its first appearance.
    #[doc(hidden)]
    fn firsts(ids: &[K]) -> Vec<bool>;
}

mod sealed {
    pub trait Map {}

    impl<K, V, S> Map for super::HashMap<K, V, S> {}
    impl<K, V> Map for super::BTreeMap<K, V> {}
}

#[diagnostic::do_not_recommend]
impl<K: Hash + Eq, V, S: BuildHasher + Default> IdMap<K, V> for HashMap<K, V, S> {
    fn with_room_for(ids: usize) -> Self {
        Self::with_capacity_and_hasher(ids, S::default())
    }

    fn put(&mut self, id: K, value: V) {
        self.insert(id, value);
    }

    fn take(&mut self, id: &K) -> Option<V> {
        self.remove(id)
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn firsts(ids: &[K]) -> Vec<bool> {
        let mut seen =
            HashSet::with_capacity_and_hasher(ids.len(), foldhash::fast::RandomState::default());
        ids.iter().map(|id| seen.insert(id)).collect()
    }
}

#[diagnostic::do_not_recommend]
impl<K: Ord, V> IdMap<K, V> for BTreeMap<K, V> {
    fn with_room_for(_: usize) -> Self {
        Self::new()
    }

    fn put(&mut self, id: K, value: V) {
        self.insert(id, value);
    }

    fn take(&mut self, id: &K) -> Option<V> {
        self.remove(id)
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn firsts(ids: &[K]) -> Vec<bool> {
        let mut seen = BTreeSet::new();
        ids.iter().map(|id| seen.insert(id)).collect()
    }
}

/// [`IdMap`] as function pointers, for the reason that [`Output`](super::Output) gives.
#[doc(hidden)]
pub struct MapFunctions<K, V, M> {
    pub(super) empty: fn(usize) -> M,
    pub(super) put: fn(&mut M, K, V),
    pub(super) take: fn(&mut M, &K) -> Option<V>,
    pub(super) count: fn(&M) -> usize,
    pub(super) firsts: fn(&[K]) -> Vec<bool>,
}

impl<K, V, M: IdMap<K, V>> MapFunctions<K, V, M> {
    pub(crate) const NEW: Self = Self {
        empty: M::with_room_for,
        put: M::put,
        take: M::take,
        count: M::count,
        firsts: M::firsts,
    };
}
