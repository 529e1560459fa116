//! Where things live in Redis.

use crate::{Error, connection::RedisKey};

const MAX_NAMESPACE: usize = 100;

/// The keys of one namespace.
#[derive(Clone, Debug, Default)]
pub(crate) struct Keyspace {
    /// Empty, or the namespace and a colon.
    root: Box<str>,
}

impl Keyspace {
    pub(crate) fn within(namespace: &str) -> Result<Self, Error> {
        let name = namespace.trim().trim_end_matches(':');
        let allowed = |c: char| c.is_alphanumeric() || "-_.:@+/".contains(c);
        if name.is_empty() || name.len() > MAX_NAMESPACE || !name.chars().all(allowed) {
            return Err(Error::invalid_input(format!(
                "invalid namespace {namespace:?}: use 1 to {MAX_NAMESPACE} bytes of letters, digits and -_.:@+/"
            )));
        }
        let root = format!("{name}:").into();
        Ok(Self { root })
    }

    /// `[<namespace>:]<area>:`, the start of every key of one kind.
    pub(crate) fn area(&self, area: &str) -> RedisKey {
        let mut key = RedisKey::new();
        key.extend_from_slice(self.root.as_bytes());
        key.extend_from_slice(area.as_bytes());
        key.push(b':');
        key
    }
}
