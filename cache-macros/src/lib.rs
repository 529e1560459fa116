//! The attributes of `cache-runtime`, which re-exports and documents them.
