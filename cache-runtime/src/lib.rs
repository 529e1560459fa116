//! Read-through Redis caching for async functions.

mod builder;
mod cache;
mod connection;
mod error;
#[cfg(any(feature = "codes", feature = "serial", feature = "stock"))]
mod helper;
mod key;

#[cfg(feature = "codes")]
pub mod codes;
#[cfg(all(feature = "embedded", unix))]
pub mod embedded;
#[cfg(feature = "serial")]
pub mod serial;
#[cfg(feature = "stock")]
pub mod stock;

pub use self::{
    builder::CacheBuilder,
    cache::Cache,
    connection::ConnectionState,
    error::{Error, ErrorKind},
};
