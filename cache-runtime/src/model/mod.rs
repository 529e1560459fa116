//! A search of every order in which a few callers, and the things that disturb them, can act.
//!
//! The decisions are the real ones, from `protocol`. The server is a model, which `conformance` compares
//! with Redis. `driver` is a model too, of `store::call` and `store::flights`, so change it with those.
//!
//! A world is one state of the server and all the callers. A disturbance is an eviction or a fault.
//!
//! A command and the handling of its reply are one step, and so are the reads of an entry and its tag.
//! Load limits, `local` copies, values that don't encode, the audit and the eviction queue are left out.

#[cfg(all(feature = "embedded", unix))]
mod conformance;
mod driver;
mod entry;
mod guards;
mod promises;
mod scenario;
mod search;
mod server;
mod simplify;
mod transitions;
mod visited;
mod world;
