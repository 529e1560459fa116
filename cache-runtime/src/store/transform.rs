//! A cache's own step between encoded values and Redis, such as encryption.

use std::{borrow::Cow, fmt, sync::Arc};

use crate::{
    error::Error,
    limits::check_range,
    protocol::{Entry, Shape},
};

/// Why a codec or a transform failed. It is never logged, because it may quote the value.
pub type CodecError = Box<dyn std::error::Error + Send + Sync>;

/// Changes the bytes of every value of a cache, after any codec. Unlike a [`Codec`](crate::codec::Codec) it is a
/// value, so it can hold state such as an encryption key. Set it with [`transform`](crate::CacheBuilder::transform).
///
/// Both methods get the entry's Redis key. Use it as a cipher's associated data, so that a value that is copied to
/// another key doesn't decrypt. The manual's page on codecs has an example.
pub trait Transform: Send + Sync + 'static {
    /// Stored in every entry: 1 to 32 bytes. An entry with another name is a miss, so change it with the key.
    fn name(&self) -> &'static str;

    /// Makes the bytes that Redis gets.
    ///
    /// # Errors
    /// The value is then returned uncached.
    fn apply(&self, bytes: &[u8], redis_key: &[u8]) -> Result<Vec<u8>, CodecError>;

    /// Gives back the bytes that [`apply`](Self::apply) got.
    ///
    /// # Errors
    /// The entry is then a miss, and gets replaced.
    fn undo(&self, bytes: &[u8], redis_key: &[u8]) -> Result<Vec<u8>, CodecError>;
}

/// An entry's value as its codec wrote it.
pub(crate) struct StoredValue<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    pub(crate) shape: Shape,
    /// The most that it may unpack to.
    pub(crate) size_limit: usize,
}

/// How a cache's encoded values go to Redis and back.
#[derive(Clone)]
pub(crate) struct ValueSettings {
    pub(crate) max_size: usize,
    pub(crate) transform_name: Option<&'static str>,
    transform: Option<Arc<dyn Transform>>,
}

impl ValueSettings {
    pub(crate) fn new(max_size: usize) -> Self {
        Self {
            max_size,
            transform_name: None,
            transform: None,
        }
    }

    pub(crate) fn set_transform(&mut self, transform: impl Transform) {
        self.transform_name = Some(transform.name());
        self.transform = Some(Arc::new(transform));
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let what = "the length of the transform's name";
        self.transform_name
            .map_or(Ok(()), |name| check_range(what, name.len(), 1..=32))
    }

    /// `None` if the transform fails.
    pub(super) fn for_redis<'a>(&self, bytes: &'a [u8], key: &[u8]) -> Option<Cow<'a, [u8]>> {
        match &self.transform {
            Some(transform) => transform.apply(bytes, key).ok().map(Cow::Owned),
            None => Some(bytes.into()),
        }
    }

    /// `None` if the transform fails.
    #[inline]
    pub(super) fn value_of<'a>(&self, entry: &Entry<'a>, key: &[u8]) -> Option<StoredValue<'a>> {
        let bytes = match &self.transform {
            Some(transform) => transform.undo(entry.body.value, key).ok()?.into(),
            None => entry.body.value.into(),
        };
        Some(StoredValue {
            bytes,
            shape: entry.body.shape,
            size_limit: self.max_size,
        })
    }
}

impl fmt::Debug for ValueSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ValueSettings")
            .field("max_size", &self.max_size)
            .field("transform", &self.transform_name)
            .finish_non_exhaustive()
    }
}
