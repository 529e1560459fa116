//! One value's dependencies in memory.

use std::sync::Arc;

use crate::{protocol::Dependency, transport::Watch};

/// A value with more isn't stored, because every hit reads them all.
pub(super) const MAX_DEPENDENCIES: usize = 1000;

pub(crate) struct Basis {
    pub(crate) own: Vec<Dependency>,
    /// `None` unless every key of `own` and `shared` was read with tracking.
    pub(crate) watches: Option<Vec<Watch>>,
    pub(crate) shared: Option<Arc<SharedList>>,
}

/// What all the values of one batch depend on. It is stored, read and checked once for all of them.
pub(crate) struct SharedList {
    /// The key that holds the members.
    pub(crate) list: Dependency,
    pub(crate) members: Vec<Dependency>,
    pub(crate) watches: Option<Vec<Watch>>,
    /// How many of a call's values have it.
    pub(super) users: usize,
}

impl SharedList {
    /// About how many bytes of memory it takes, divided among the values.
    pub(crate) fn size_for_each_value(&self) -> usize {
        self.members.len() * (size_of::<Dependency>() + size_of::<Watch>()) / self.users.max(1)
    }
}

impl Basis {
    pub(in crate::store) const EMPTY: Self = Self {
        own: Vec::new(),
        watches: Some(Vec::new()),
        shared: None,
    };

    /// The list as an entry stores it.
    pub(in crate::store) fn stored(&self) -> Vec<Dependency> {
        let list = self.shared.iter().map(|shared| &shared.list);
        self.own.iter().chain(list).cloned().collect()
    }
}
