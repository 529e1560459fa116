//! Removing or replacing entries after an update.

mod clearing;
mod floods;
mod puts;
mod queued;
mod races;
mod unless_err;
pub mod updates;
