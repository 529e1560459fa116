//! Keys: from Rust values to names in Redis.

mod keyspace;
pub(crate) mod text;

pub(crate) use self::keyspace::Keyspace;
