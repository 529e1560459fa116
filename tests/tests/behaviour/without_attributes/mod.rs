//! The calls on `Cache` that do what the attributes do, and filling entries from a list query.

mod fill;
mod options;
