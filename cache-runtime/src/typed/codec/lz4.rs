//! Compression. A value is a byte 0 and the inner codec's bytes, or a byte 1, their length in 4 little-endian
//! bytes, and an LZ4 block.

use std::marker::PhantomData;

use lz4_flex::block;
use serde::{Serialize, de::DeserializeOwned};

use super::{Codec, CodecError, TooLarge};

/// Shorter values gain too little.
const SMALLEST: usize = 256;

const NAME_START: &[u8] = b"lz4+";

/// Another codec, compressed. Values under 256 bytes, and those that don't shrink, stay as they are.
/// `max_value_size` limits the unpacked size. Needs the `lz4` feature.
///
/// ```
/// use cache_runtime::{codec::{Json, Lz4}, redis_cache};
///
/// #[redis_cache(prefix = "page", codec = Lz4<Json>)]
/// async fn page(id: u64) -> String {
///     "<p>Tea</p>".repeat(1000)
/// }
/// ```
#[derive(Debug)]
pub struct Lz4<C>(PhantomData<C>);

impl<C: Codec> Lz4<C> {
    /// `concat!` takes only literals.
    const PADDED_NAME: &'static [u8; 36] = &{
        let mut name = [0; 36];
        let (start, rest) = name.split_at_mut(NAME_START.len());
        start.copy_from_slice(NAME_START);
        let (inner, _) = rest.split_at_mut(C::NAME.len());
        inner.copy_from_slice(C::NAME.as_bytes());
        name
    };
}

impl<C: Codec> Codec for Lz4<C> {
    const NAME: &'static str = {
        let (name, _) = Self::PADDED_NAME.split_at(NAME_START.len() + C::NAME.len());
        match str::from_utf8(name) {
            Ok(name) => name,
            Err(_) => unreachable!(),
        }
    };
    const IS_POSITIONAL: bool = C::IS_POSITIONAL;

    fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, CodecError> {
        let plain = C::encode(value)?;
        let packed = (plain.len() >= SMALLEST).then(|| block::compress_prepend_size(&plain));
        Ok(match packed {
            Some(packed) if packed.len() < plain.len() => [&[1], &packed[..]].concat(),
            _ => [&[0], &plain[..]].concat(),
        })
    }

    fn decode<T: DeserializeOwned>(bytes: &[u8], size_limit: usize) -> Result<T, CodecError> {
        match bytes {
            [0, plain @ ..] => C::decode(plain, size_limit),
            [1, packed @ ..] => match block::uncompressed_size(packed)? {
                (size, _) if size > size_limit => Err(TooLarge(size).into()),
                (size, packed) => C::decode(&block::decompress(packed, size)?, size_limit),
            },
            _ => Err("these bytes aren't from the LZ4 codec".into()),
        }
    }
}
