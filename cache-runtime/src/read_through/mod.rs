//! Typed read-through: from a function's values and errors to entries, and back.

mod batch;
mod id_map;
#[cfg(feature = "local")]
mod local;
mod options;
mod reader;
mod shape;
mod single;
mod update;

#[cfg(feature = "local")]
pub(crate) use self::local::Copies;
use self::shape::Ended;
pub use self::{
    batch::Batch,
    id_map::{IdMap, MapFunctions},
    options::Options,
    reader::Site,
    shape::Shape,
    single::Read,
    update::{Evictions, Put},
};
