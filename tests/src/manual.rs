//! The manual's code samples, as doctests.

#[doc = include_str!("../../docs/durability.md")]
mod durability {}

#[doc = include_str!("../../docs/stock.md")]
mod stock {}

#[doc = include_str!("../../docs/codes.md")]
mod codes {}

#[doc = include_str!("../../docs/serial.md")]
mod serial {}
