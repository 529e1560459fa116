//! What a value depends on: one list, whatever added to it.
//!
//! While a body runs, `collect` notes the entries that it reads and the tags that it names. Before the value is
//! stored, `record` gives each its token. Before it is served, `check` reads them all again.

mod basis;
mod check;
mod collect;
mod record;

pub(crate) use self::basis::Basis;
#[cfg(feature = "local")]
pub(crate) use self::basis::SharedList;
pub(super) use self::{
    check::{CurrentKeys, Doubt},
    collect::{Collected, Collector},
    record::{LoadedValue, Recorded, Unrecorded, record},
};
