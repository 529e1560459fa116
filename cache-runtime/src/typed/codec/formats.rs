//! The built-in formats.

use serde::{Serialize, de::DeserializeOwned};

use super::{Codec, CodecError};

/// JSON, the default.
#[derive(Debug)]
#[non_exhaustive]
pub struct Json;

impl Codec for Json {
    const NAME: &'static str = "json";
    const IS_POSITIONAL: bool = false;

    fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, CodecError> {
        // Most values then need no second allocation.
        let mut bytes = Vec::with_capacity(1000);
        serde_json::to_writer(&mut bytes, value)?;
        Ok(bytes)
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8], _: usize) -> Result<T, CodecError> {
        // One pass over the whole text is faster than the parser's check of each string.
        Ok(serde_json::from_str(str::from_utf8(bytes)?)?)
    }
}

/// `MessagePack`, with field names so that reordering a struct can't swap its fields.
/// Needs the `msgpack` feature.
///
/// ```
/// use cache_runtime::{codec::MessagePack, redis_cache};
///
/// #[redis_cache(prefix = "samples", codec = MessagePack)]
/// async fn samples(sensor: u32) -> Vec<f64> {
///     vec![0.5, f64::NAN]
/// }
/// ```
#[cfg(feature = "msgpack")]
#[derive(Debug)]
#[non_exhaustive]
pub struct MessagePack;

#[cfg(feature = "msgpack")]
impl Codec for MessagePack {
    const NAME: &'static str = "msgpack";
    const IS_POSITIONAL: bool = false;

    fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, CodecError> {
        Ok(rmp_serde::to_vec_named(value)?)
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8], _: usize) -> Result<T, CodecError> {
        let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
        // As deep as JSON goes. The default of 1,024 can overflow the stack.
        reader.set_max_depth(128);
        Ok(T::deserialize(&mut reader)?)
    }
}

/// Postcard: the smallest and fastest, because it stores no names. Needs the `postcard` feature.
///
/// Reordering, renaming or retyping a field makes old entries misses. It can't hold a type that uses `flatten`,
/// `untagged`, `tag` or `skip_serializing_if`, or a `serde_json::Value`. Such values are reported, and returned uncached.
///
/// ```
/// use cache_runtime::{codec::Postcard, redis_cache};
///
/// #[redis_cache(prefix = "thumbnail", codec = Postcard)]
/// async fn thumbnail(photo: u64) -> Vec<u8> {
///     vec![0xff, 0xd8]
/// }
/// ```
#[cfg(feature = "postcard")]
#[derive(Debug)]
#[non_exhaustive]
pub struct Postcard;

#[cfg(feature = "postcard")]
impl Codec for Postcard {
    const NAME: &'static str = "postcard";
    const IS_POSITIONAL: bool = true;

    fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, CodecError> {
        Ok(postcard::to_extend(value, Vec::with_capacity(1000))?)
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8], _: usize) -> Result<T, CodecError> {
        match postcard::take_from_bytes(bytes)? {
            (value, []) => Ok(value),
            _ => Err("bytes are left over".into()),
        }
    }
}
