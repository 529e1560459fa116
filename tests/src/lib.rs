//! What the tests share: real servers to break, a link to tamper with, and ways to wait and count.

#![allow(
    clippy::missing_panics_doc,
    clippy::must_use_candidate,
    reason = "these fail the calling test by panicking"
)]

mod certificates;
mod cluster;
mod logs;
#[cfg(doctest)]
mod manual;
mod one_node;
mod other_server;
mod probes;
mod proxy;
mod sentinel;
mod server;
mod slow_link;
mod worker;

pub use sql_servers::{Engine, Sql, SqlServer};

pub use self::{
    certificates::{Authority, Identity},
    cluster::{Cluster, Migration},
    logs::Logs,
    other_server::OtherServer,
    probes::{Gate, Runs, eventually, seeded, until_local, within},
    proxy::Proxy,
    sentinel::Sentinels,
    server::{PATIENT, Redis},
    slow_link::SlowLink,
    worker::{Worker, await_go},
};
