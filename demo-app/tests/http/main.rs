//! The shop as outside programs see it: real processes, real Redis servers and plain HTTP.

mod catalogue;
mod input;
mod lifecycle;
mod numbers;
mod phone;
mod sales;
mod selling;
#[path = "../support/mod.rs"]
mod support;
