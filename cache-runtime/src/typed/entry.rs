//! Entries that are declared once, as types.

use std::any::type_name;

use super::options::Options;
use crate::key::{Declaration, EntryKey};

/// A kind of entry as a type: its prefix, key, value and options in one place, so that the compiler checks
/// readers and evictions against each other. Derive it.
///
/// ```
/// use cache_runtime::{CacheEntry, CacheTag, redis_cache, redis_evict};
/// # #[derive(PartialEq, serde::Serialize, serde::Deserialize)] struct Order;
///
/// #[derive(CacheTag)]
/// #[cache(name = "tenant")]
/// struct Tenant(u32);
///
/// #[derive(CacheEntry)]
/// #[cache(prefix = "order", value = Order, ttl = "5m", tags = [Tenant(self.tenant)])]
/// struct OrderEntry { tenant: u32, id: u32 }
///
/// #[redis_cache(entry = OrderEntry { tenant, id })]
/// async fn order(tenant: u32, id: u32) -> std::io::Result<Order> {
///     # Ok(Order) /*
///     …
///     # */
/// }
///
/// #[redis_evict(entry = OrderEntry { tenant, id })]
/// async fn cancel(tenant: u32, id: u32) {}
/// ```
///
/// The key is the fields in their order, as in `cache:order:3:7`. `#[cache]` needs `prefix` and `value`, and takes
/// the options of [`#[redis_cache]`](crate::redis_cache) that don't concern a function's arguments or errors.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a cache entry",
    note = "add `#[derive(CacheEntry)]` and `#[cache(prefix = \"…\", value = …)]` to it"
)]
pub trait CacheEntry: EntryKey {
    /// What is stored.
    type Value;

    /// The declared options.
    fn options<'a>() -> Options<'a, Self::Value>;
}

impl<E: CacheEntry> CacheEntry for &E {
    type Value = E::Value;

    fn options<'a>() -> Options<'a, Self::Value> {
        E::options()
    }
}

#[doc(hidden)]
#[must_use]
pub fn declaration<E: CacheEntry>(fields: &'static str, tags: &'static str) -> Declaration {
    let encoding = E::options().settings.encoding();
    Declaration {
        name: type_name::<E>(),
        fields,
        value: type_name::<E::Value>(),
        tags,
        version: encoding.version,
        codec: encoding.codec,
    }
}

/// How a function that gives a `V` keeps it in an entry of this type. It is sealed.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this function gives `{V}`, but its entry's `value` is `{Self}`",
    label = "not the entry's `value`",
    note = "a batch or a put may give `T` for an entry of `T` or of `Option<T>`"
)]
pub trait Holds<V>: Sized {
    const CONVERSION: Conversion<V, Self>;
}

#[doc(hidden)]
pub struct Conversion<V, S> {
    /// `None` if the entry can't say that there is no value.
    pub(super) store: fn(Option<V>) -> Option<S>,
    pub(super) read: fn(S) -> Option<V>,
}

impl<T> Conversion<T, T> {
    pub const SAME: Self = Self {
        store: |value| value,
        read: Some,
    };
}

impl<V> Conversion<V, Option<V>> {
    pub const OPTIONAL: Self = Self {
        store: Some,
        read: |value| value,
    };
}

#[diagnostic::do_not_recommend]
impl<V> Holds<V> for V {
    const CONVERSION: Conversion<V, V> = Conversion::SAME;
}

#[diagnostic::do_not_recommend]
impl<V> Holds<V> for Option<V> {
    const CONVERSION: Conversion<V, Self> = Conversion::OPTIONAL;
}
