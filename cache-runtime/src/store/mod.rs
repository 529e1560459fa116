//! Carrying out the protocol on Redis: entries as bytes, leases, dependencies and evictions.
//!
//! Start at [`Call`], which takes each key of a call to a value, or to the right to load it, and then stores what the
//! body gave.

#[cfg(feature = "admin")]
pub(crate) mod admin;
mod audit;
mod call;
pub(crate) mod commands;
mod dependencies;
pub(crate) mod early;
mod evict;
mod expected;
mod fallback;
mod flights;
pub(crate) mod follow;
mod guard;
mod inspect;
mod key_flags;
mod load_limits;
mod prefixes;
mod repeats;
mod shared;
pub(crate) mod stack;
mod tags;
mod transform;

pub(crate) use self::{
    audit::AuditSettings,
    call::{Call, Need, Storable},
    follow::Horizon,
    inspect::inspect,
    load_limits::MaxLoads,
    shared::{Store, StoreSettings},
    transform::{StoredValue, ValueSettings},
};
#[cfg(feature = "local")]
pub(crate) use self::{call::Offer, dependencies::SharedList, evict::Coverage};
pub use self::{
    evict::Shutdown,
    guard::{Eviction, EvictionGuard},
    inspect::{EntryInfo, EntryState},
    stack::depends_on,
    transform::{CodecError, Transform},
};
