//! The library's behaviour, by subject, against real servers.
//!
//! The subjects share one program, so that it is linked once and tests that wait can overlap. To run one subject,
//! name it: `scripts/test --test behaviour evictions::`. A test that installs something for the whole process,
//! such as a default cache or a metrics recorder, needs a program of its own beside this folder.

mod admin;
mod batches;
mod bypassing;
mod codes;
mod connections;
mod controls;
mod dependencies;
mod durability;
mod embedded_server;
mod evictions;
mod expiry;
mod keys;
mod loads;
mod local_copies;
mod observing;
mod outages;
mod overload;
mod proxy_rules;
mod serial;
mod signatures;
mod stock;
mod support;
mod transactions;
mod typed_entries;
mod values;
mod without_attributes;
