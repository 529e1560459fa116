//! The `stock` helper.
