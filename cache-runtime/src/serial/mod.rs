//! The `serial` helper.
