//! Keys: from Rust values to names in Redis.

mod declared;
mod encode;
mod hashed;
mod keyspace;
mod redis_key;
mod rows;
pub(crate) mod text;
mod writer;

use std::fmt;

use smallvec::SmallVec;

pub use self::{
    declared::{CacheTag, Declaration, EntryKey},
    hashed::Hashed,
    keyspace::{Origin, Prefix},
    rows::{RowKeyWriter, RowTag, Rows},
    writer::{KeyPart, KeyWriter},
};
pub(crate) use self::{
    keyspace::{Keyspace, Location},
    redis_key::RedisKey,
};
use crate::Error;

type KeyBytes = SmallVec<[u8; 48]>;

/// What names an entry within its prefix, or a tag. Made by [`key!`](crate::key!).
///
/// ```
/// use cache_runtime::key;
///
/// let (shop, sku) = (7, "a:b");
/// assert_eq!(key!("{shop}:{sku}").to_string(), "7:a%3Ab");
/// assert_eq!(key!((shop, sku)), key!("{shop}:{sku}"));
/// ```
///
/// If a part's `Serialize` fails, the key is unusable: a read runs uncached, and an eviction returns an error.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(Option<KeyBytes>);

impl Key {
    /// This key, for an entry that is also removed when one of `tags` is evicted.
    ///
    /// ```
    /// # use cache_runtime::key;
    /// let (shop, id) = (7, 42);
    /// let entry = key!("{id}").tagged([key!("shop:{shop}"), key!("catalogue")]);
    /// ```
    #[inline]
    pub fn tagged(self, tags: impl IntoIterator<Item = Key>) -> TaggedKey {
        TaggedKey {
            key: self,
            tags: tags.into_iter().collect(),
        }
    }

    /// The key that Redis shows as this text.
    #[cfg(feature = "admin")]
    pub(crate) fn from_written(written: &str) -> Self {
        let mut bytes = KeyBytes::new();
        text::complete_escapes_into(&mut bytes, written);
        text::shorten(&mut bytes, 0);
        Self(Some(bytes))
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Result<&[u8], Error> {
        let unusable = || {
            Error::invalid_input(
                "a part of the key failed to serialise, is nested too deeply, \
                 or is a row tag's field and not an integer, a `bool`, a text or a UUID",
            )
        };
        self.0.as_deref().ok_or_else(unusable)
    }
}

impl From<&Self> for Key {
    fn from(key: &Self) -> Self {
        key.clone()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(
            self.bytes().unwrap_or(b"<unusable>"),
        ))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}

/// A [`Key`] with its entry's tags, from [`Key::tagged`]. A plain key converts to one with no tags.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TaggedKey {
    key: Key,
    tags: SmallVec<[Key; 2]>,
}

impl From<Key> for TaggedKey {
    #[inline]
    fn from(key: Key) -> Self {
        Self {
            key,
            tags: SmallVec::new(),
        }
    }
}

impl TaggedKey {
    pub(crate) fn into_key(self) -> Key {
        self.key
    }

    #[inline]
    pub(crate) fn key(&self) -> &Key {
        &self.key
    }

    #[cfg(feature = "local")]
    #[inline]
    pub(crate) fn tags(&self) -> &[Key] {
        &self.tags
    }
}
