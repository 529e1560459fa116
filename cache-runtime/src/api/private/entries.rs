//! What an attribute needs of a typed entry. It has a closure that makes one, so that the entry is made only
//! if the call uses the cache.

use crate::typed::{
    CacheEntry, Cacheable, Comparable, Conversion, Holds, MapFunctions, Options, Output, Site,
};

pub const fn entry_site<E: CacheEntry>(_: &impl FnOnce() -> E) -> Site<'static> {
    Site::of::<E>()
}

pub const fn batch_entry_site<'i, I: 'i, E: CacheEntry>(_: &impl Fn(&'i I) -> E) -> Site<'static> {
    Site::of::<E>()
}

pub const fn options_of<'a, V: Cacheable + Comparable>() -> Options<'a, V> {
    Options::new()
}

pub const fn lossy_options_of<'a, V: Cacheable>() -> Options<'a, V> {
    Options::new_lossy()
}

pub fn entry_options<'a, E: CacheEntry>(_: &impl FnOnce() -> E) -> Options<'a, E::Value> {
    E::options()
}

pub fn batch_entry_options<'a, 'i, I: 'i, E: CacheEntry>(
    _: &impl Fn(&'i I) -> E,
) -> Options<'a, E::Value> {
    E::options()
}

#[diagnostic::on_unimplemented(
    message = "this function gives `{V}`, but its entry's `value` is `{Self}`",
    label = "not the entry's `value`"
)]
pub trait Is<V>: Sized {
    fn options(options: Options<'_, Self>) -> Options<'_, V>;
}

#[diagnostic::do_not_recommend]
impl<V> Is<V> for V {
    fn options(options: Options<'_, V>) -> Options<'_, V> {
        options
    }
}

/// An error in this or the next two is shown on the function's return type.
pub fn read_entry_options<'a, R, V, F, E: CacheEntry<Value: Is<V>>>(
    _: &Output<R, V, F>,
    _: &impl FnOnce() -> E,
) -> Options<'a, V> {
    Is::options(E::options())
}

pub const fn put_conversion<R, V, F, E: CacheEntry<Value: Holds<V>>>(
    _: &Output<R, V, F>,
    _: &impl FnOnce() -> E,
) -> Conversion<V, E::Value> {
    E::Value::CONVERSION
}

pub const fn batch_conversion<'i, I: 'i, K, V, M, E: CacheEntry<Value: Holds<V>>>(
    _: &MapFunctions<K, V, M>,
    _: &impl Fn(&'i I) -> E,
) -> Conversion<V, E::Value> {
    E::Value::CONVERSION
}

/// The derive implements this for each option that the declaration doesn't set.
#[diagnostic::on_unimplemented(
    message = "`{Self}` declares this option already",
    label = "given in both places",
    note = "remove it here, or from the entry's `#[cache(…)]`"
)]
pub trait LeavesOpen<const OPTION: usize> {}

#[diagnostic::do_not_recommend]
impl<const OPTION: usize, E: LeavesOpen<OPTION>> LeavesOpen<OPTION> for &E {}

pub const fn leaves_open<const OPTION: usize, E: LeavesOpen<OPTION>>(_: &impl FnOnce() -> E) {}

pub const fn batch_leaves_open<'i, const OPTION: usize, I: 'i, E: LeavesOpen<OPTION>>(
    _: &impl Fn(&'i I) -> E,
) {
}

/// Gives a batch's closure the type of its argument. An entry may borrow its id.
pub const fn for_each_id<'i, I, E, C: Fn(&'i I) -> E>(_: &'i [I], entry: C) -> C {
    entry
}
