//! The `codes` helper.
