//! How a cache connects, and how callers share its connections.

mod addresses;
mod merging;
mod runtimes;
