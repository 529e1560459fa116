//! The manual's code samples, as doctests.
