//! What the subjects share. Servers, proxies and gates are in the `tests` library.

mod caches;
mod crowds;
pub mod nested;
mod row;
mod server;
mod table;

use std::time::Duration;

pub use self::{
    caches::{assert_no_outage, cache_through, connected},
    crowds::{at_once, steadily},
    row::{Broken, ENTRY, Row, get, results, settle, waiters},
    server::{fill, key_count, scripts_run},
    table::Table,
};

pub const HOUR: Duration = Duration::from_hours(1);

/// Passes for what the cache writes in a tag's key: 16 bytes that aren't text.
pub const TAG_TOKEN: &str = "\x01token of a tag.";

/// The program in `src/bin/worker`. Its first argument is its role.
pub const WORKER: &str = env!("CARGO_BIN_EXE_worker");
