//! What is the same for every call under one prefix, worked out once.

use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashMap;

use super::load_limits::PrefixLimit;
use crate::{
    error::Error,
    key::{Origin, Prefix, RedisKey},
    observe::{MAX_PREFIXES, Meter},
};

pub(crate) struct PrefixInfo {
    pub(super) origin: Option<&'static Origin>,
    /// How its entries' keys start, unless it is unusable.
    pub(crate) stem: Result<RedisKey, Error>,
    pub(crate) meter: Arc<Meter>,
    pub(super) limit: PrefixLimit,
}

/// By the prefix's text. Every call looks here, so it is read without a lock.
#[derive(Default)]
pub(super) struct Prefixes(ArcSwap<HashMap<Box<str>, Arc<PrefixInfo>>>);

impl Prefixes {
    /// `make` runs for each call if the table is full, or if another function has the same text.
    #[inline]
    pub(super) fn get_or_make(
        &self,
        prefix: Prefix<'_>,
        make: impl FnOnce() -> PrefixInfo,
    ) -> Arc<PrefixInfo> {
        let known = self.0.load();
        match known.get(prefix.text()) {
            Some(info) if info.origin == prefix.origin() => Arc::clone(info),
            None if known.len() < MAX_PREFIXES => self.add(prefix.text(), make()),
            _ => Arc::new(make()),
        }
    }

    #[cold]
    fn add(&self, text: &str, info: PrefixInfo) -> Arc<PrefixInfo> {
        let info = Arc::new(info);
        self.0.rcu(|known| {
            let mut all = HashMap::clone(known);
            all.insert(text.into(), Arc::clone(&info));
            all
        });
        info
    }
}
