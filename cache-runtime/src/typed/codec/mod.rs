//! How values become bytes.
//!
//! An entry names its codec, so after a switch the old entries are misses. Whatever the codec, a value is
//! stored only if it comes back unchanged.

mod built_in;
mod footprint;
mod formats;
#[cfg(feature = "lz4")]
mod lz4;
mod outline;
mod recorder;
mod walker;

use std::{error::Error, fmt};

use serde::{Serialize, de::DeserializeOwned};

pub use self::built_in::BuiltInCodec;
pub(crate) use self::built_in::CodecChoice;
pub use self::formats::Json;
#[cfg(feature = "msgpack")]
pub use self::formats::MessagePack;
#[cfg(feature = "postcard")]
pub use self::formats::Postcard;
#[cfg(feature = "lz4")]
pub use self::lz4::Lz4;
pub(super) use self::{
    outline::Outline,
    recorder::{Shaped, read},
    walker::Walker,
};
pub use crate::store::{CodecError, Transform};

/// What [`Codec::decode`] fails with when a value would unpack to this many bytes.
#[derive(Debug)]
pub(super) struct TooLarge(pub usize);

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it unpacks to {} bytes, which is over the limit", self.0)
    }
}

impl Error for TooLarge {}

/// A format for stored values, chosen with the `codec` option.
///
/// ```
/// use cache_runtime::{codec::{Codec, CodecError}, redis_cache};
/// use serde::{Serialize, de::DeserializeOwned};
///
/// struct PrettyJson;
///
/// impl Codec for PrettyJson {
///     const NAME: &'static str = "pretty-json";
///     const IS_POSITIONAL: bool = false;
///
///     fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, CodecError> {
///         Ok(serde_json::to_vec_pretty(value)?)
///     }
///
///     fn decode<T: DeserializeOwned>(bytes: &[u8], _: usize) -> Result<T, CodecError> {
///         Ok(serde_json::from_slice(bytes)?)
///     }
/// }
///
/// #[redis_cache(prefix = "primes", codec = PrettyJson)]
/// async fn primes() -> Vec<u32> {
///     vec![2, 3, 5]
/// }
/// ```
pub trait Codec {
    /// Stored in every entry: 1 to 32 bytes that no other format uses.
    const NAME: &'static str;

    /// Whether the format stores values by position, with no names or types. The cache then also records
    /// the type of every field, so that a changed one is a miss.
    const IS_POSITIONAL: bool;

    /// Writes a value.
    ///
    /// # Errors
    /// If the format can't hold it. The value is then returned uncached.
    fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, CodecError>;

    /// Reads a value. A codec that unpacks must stop at `size_limit` bytes, the cache's `max_value_size`.
    ///
    /// # Errors
    /// If the bytes aren't a `T`, or would unpack to more than the limit. The entry is then a miss, and gets replaced.
    fn decode<T: DeserializeOwned>(bytes: &[u8], size_limit: usize) -> Result<T, CodecError>;
}
