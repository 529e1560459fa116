//! Entries and leases, as bytes. `docs/architecture.md` explains the protocol.
//!
//! A [`Lookup`] takes each key to a value or to a claim on loading it; a [`Load`] settles those claims.

mod fallback;
mod flights;
mod format;
mod inspect;
mod lease;
mod load;
mod lookup;
mod slot;
pub(crate) mod stack;
mod tags;
mod term;

pub use self::inspect::{EntryInfo, EntryState};
#[cfg(feature = "local")]
pub(crate) use self::lookup::Offer;
pub(crate) use self::{
    fallback::Fallbacks,
    flights::Flights,
    format::{Encoding, Payload},
    lease::{Storable, renew_leases},
    load::Load,
    lookup::Lookup,
    slot::Rules,
};
