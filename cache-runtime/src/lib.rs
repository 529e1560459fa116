//! Read-through Redis caching for async functions.

mod attributes;
mod backend;
mod bounds;
mod builder;
mod cache;
mod compound;
mod connection;
mod context;
mod entry;
mod error;
mod evict;
#[cfg(any(feature = "codes", feature = "serial", feature = "stock"))]
mod helper;
mod key;
mod observe;
mod read_through;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
pub mod codec;
#[cfg(feature = "codes")]
pub mod codes;
#[cfg(all(feature = "embedded", unix))]
pub mod embedded;
#[cfg(feature = "serial")]
pub mod serial;
#[cfg(feature = "stock")]
pub mod stock;

pub use self::{
    attributes::{redis_cache, redis_evict, redis_put},
    bounds::{Cacheable, Keepable, MaybeNone},
    builder::CacheBuilder,
    cache::Cache,
    connection::ConnectionState,
    context::{bypass, refresh},
    entry::{EntryInfo, EntryState},
    error::{Error, ErrorKind},
    evict::{Eviction, EvictionGuard, Shutdown},
    key::{Key, TaggedKey},
    observe::{ErrorCounts, PrefixStats, Stats},
    read_through::{IdMap, Options},
};
