//! A key as Redis sees it.

use std::{
    borrow::Borrow,
    ops::{Deref, DerefMut},
};

use smallvec::SmallVec;

type Bytes = SmallVec<[u8; 64]>;

/// A usual one needs no allocation.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RedisKey(Bytes);

/// `SmallVec` would copy one byte at a time.
impl Clone for RedisKey {
    #[inline]
    fn clone(&self) -> Self {
        self[..].into()
    }
}

impl From<&[u8]> for RedisKey {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self(Bytes::from_slice(bytes))
    }
}

impl From<Vec<u8>> for RedisKey {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl Deref for RedisKey {
    type Target = Bytes;

    #[inline]
    fn deref(&self) -> &Bytes {
        &self.0
    }
}

impl DerefMut for RedisKey {
    #[inline]
    fn deref_mut(&mut self) -> &mut Bytes {
        &mut self.0
    }
}

impl AsRef<[u8]> for RedisKey {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for RedisKey {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}
