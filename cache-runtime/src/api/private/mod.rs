//! The one door for generated code. Nothing here is public API.

#![allow(clippy::must_use_candidate, clippy::return_self_not_must_use)]

mod ahead;
mod entries;
mod probes;

use std::sync::Arc;

pub use cache_macros::{allow_nesting, key_in_crate};

pub use self::{
    ahead::{finish_ahead, own_argument},
    entries::{
        LeavesOpen, batch_conversion, batch_entry_options, batch_entry_site, batch_leaves_open,
        entry_options, entry_site, for_each_id, leaves_open, options_of, put_conversion,
        read_entry_options,
    },
    probes::{Probe, TagValue, equality, equality_probe, shapes, tags},
};
pub use super::nesting::{BodyLink, runtime_futures};
use super::{cache::Cache, context};
pub use crate::{
    key::{Declaration, KeyWriter, Prefix},
    typed::{Conversion, ErrorRule, Site, declaration},
};
use crate::{
    key::{Key, TaggedKey},
    store::EvictionGuard,
    typed::{
        self, Cacheable, Fallible, IdMap, ManyValues, MapFunctions, OneValue, Options, Planned,
        Shape, Tiers, Update,
    },
};

/// `chosen` is `None` for the cache in force.
#[inline]
fn with_tiers<T>(chosen: Option<&Cache>, use_them: impl FnOnce(Option<&Tiers>) -> T) -> T {
    match chosen {
        Some(cache) => use_them(cache.tiers()),
        None => context::with_current(|tiers| use_them(tiers.map(Arc::as_ref))),
    }
}

/// `#[redis_cache]`.
pub struct Read;

impl Read {
    #[inline]
    pub fn begin<'a, V>(
        cache: Option<&Cache>,
        site: Site<'_>,
        mut options: Options<'a, V>,
        key: impl FnOnce() -> TaggedKey,
    ) -> OneValue<'a, V> {
        with_tiers(cache, |tiers| {
            OneValue::begin(tiers, site, &mut options, key)
        })
    }
}

/// `#[redis_cache(batch = …)]`.
pub struct Batched;

impl Batched {
    pub fn begin<'a, 'i, I: Clone + Into<K>, K, V, M, S>(
        cache: Option<&Cache>,
        site: Site<'_>,
        conversion: Conversion<V, S>,
        options: Options<'a, S>,
        map: MapFunctions<K, V, M>,
        ids: &'i [I],
        key: impl Fn(&'i I) -> TaggedKey,
    ) -> ManyValues<'a, I, K, V, M, S> {
        with_tiers(cache, |tiers| {
            ManyValues::begin(tiers, site, conversion, options, map, ids, key)
        })
    }
}

/// `#[redis_put]`.
pub struct Put;

impl Put {
    pub fn begin<'a, V, S>(
        cache: Option<&Cache>,
        site: Site<'_>,
        conversion: Conversion<V, S>,
        options: Options<'a, S>,
        key: impl FnOnce() -> TaggedKey,
    ) -> Update<'a, V, S> {
        with_tiers(cache, |tiers| {
            Update::begin(tiers, site, conversion, options, key)
        })
    }
}

/// What one function's stacked `#[redis_evict]`s remove.
pub struct Evictions<'a, R, V>(Vec<Planned<'a, R, V>>);

impl<'a, R, V> Evictions<'a, R, V> {
    pub const fn new<F>(_: &Shape<R, V, F>) -> Self {
        Self(Vec::new())
    }

    /// Evictions of one cache share a guard and go out together, unless one has its own `unless_err`.
    pub fn of(
        &mut self,
        cache: Option<&Cache>,
        unless_err: ErrorRule<'a, R>,
    ) -> &mut Planned<'a, R, V> {
        with_tiers(cache, |tiers| {
            let store = tiers.map(|tiers| &tiers.store);
            let can_share =
                |plan: &Planned<'a, R, V>| plan.guard.is_of(store) && !plan.unless_err.is_given();
            match self.0.iter().position(can_share) {
                Some(place) if !unless_err.is_given() => &mut self.0[place],
                _ => self.0.push_mut(Planned {
                    guard: EvictionGuard::new(store),
                    from_value: Vec::new(),
                    unless_err,
                }),
            }
        })
    }

    pub fn after<F, B: Future<Output = R>>(
        self,
        shape: Shape<R, V, F>,
        body: impl FnOnce() -> B,
    ) -> impl Future<Output = R> {
        typed::evict_after(self.0, shape, body)
    }
}

pub fn error_rule<'a, R: Fallible, V, F>(
    _: &Shape<R, V, F>,
    rule: impl Fn(&R::Error) -> bool + Send + Sync + 'a,
) -> ErrorRule<'a, R> {
    ErrorRule::new(rule)
}

pub fn keys_of_tags(tags: impl IntoIterator<Item: Into<Key>>) -> Vec<Key> {
    tags.into_iter().map(Into::into).collect()
}

/// The default options for a shape's value, which gives the options' closures their argument type.
pub const fn options<'a, R, V: Cacheable, F>(_: &Shape<R, V, F>) -> Options<'a, V> {
    Options::new()
}

pub const fn map_of<R, M: IdMap<K, V>, F, K, V>(_: &Shape<R, M, F>) -> MapFunctions<K, V, M> {
    MapFunctions::NEW
}

pub const fn batch_options<'a, K, V: Cacheable, M>(
    _: &MapFunctions<K, V, M>,
) -> Options<'a, Option<V>> {
    Options::new()
}

/// A value of any type, for a `return` that is never taken and tells inference the body's type.
pub const fn nothing<T>() -> Option<T> {
    None
}

/// Fails the build for a constant that can't be a prefix.
///
/// # Panics
/// If it is empty or holds a `:`.
pub const fn checked_prefix(prefix: &'static str) -> &'static str {
    let mut rest = prefix.as_bytes();
    assert!(!rest.is_empty(), "a cache prefix can't be empty");
    while let [first, tail @ ..] = rest {
        assert!(*first != b':', "a cache prefix can't hold a `:`; use `.`");
        rest = tail;
    }
    prefix
}

/// Takes the `cache` option: deref coercion admits a `Cache`, any reference to one, and an `Arc` of one.
pub const fn chosen(cache: &Cache) -> Option<&Cache> {
    Some(cache)
}
