//! A codec bound to one type, with the check that nothing is lost on the way.

use std::any::type_name;

use super::{
    Codec, CodecError, TooLarge, field_probe,
    fingerprint::{self, Fingerprint},
    lost_fields,
    outline::Outline,
    recorder::{Decoded, Recorded},
};
use crate::{protocol::ValueShape, store::StoredValue, typed::bounds::Cacheable};

pub(crate) enum Refusal {
    /// An `Err` that generic code passed off as a plain value.
    IsError,
    /// Where the trouble is and what it is, with no data.
    Unfaithful(String),
    Oversized(usize),
}

/// How to tell that a value has lost something that serde doesn't see.
pub(crate) enum LossCheck<T> {
    /// By the fields that are read and never written.
    Fields,
    Equality(fn(&T, &T) -> bool),
    /// The user accepts such a loss.
    Off,
}

/// Function pointers, so that the read path carries no serde bounds and is compiled once for each type.
pub(crate) struct Coder<T> {
    pub(crate) name: &'static str,
    write: fn(&T) -> Result<Vec<u8>, CodecError>,
    read: fn(&[u8], usize) -> Result<Decoded<T>, CodecError>,
    fingerprint: fn(&T) -> Option<Fingerprint>,
    pub(crate) outline: fn(&T) -> Outline,
    /// About how many bytes of memory a value takes.
    #[cfg(feature = "local")]
    pub(crate) footprint: fn(&T) -> Option<usize>,
}

copy_for_any_type!(LossCheck, Coder);

impl<T> Coder<T> {
    pub(crate) const fn of<C: Codec>() -> Self
    where
        T: Cacheable,
    {
        const {
            assert!(
                matches!(C::NAME.len(), 1..=32),
                "a codec's NAME must be 1 to 32 bytes long"
            );
        }
        Self {
            name: C::NAME,
            write: C::encode,
            read: read::<C, T>,
            fingerprint: fingerprint::of,
            outline: Outline::of,
            #[cfg(feature = "local")]
            footprint: super::footprint::of,
        }
    }

    pub(crate) fn describe(&self) -> String {
        format!("`{}` as {}", type_name::<T>(), self.name)
    }

    /// `None` if the value doesn't decode as a `T`, or another shape wrote it.
    #[inline]
    pub(crate) fn decode(&self, stored: &StoredValue<'_>) -> Option<T> {
        let decoded = (self.read)(&stored.bytes, stored.size_limit).ok()?;
        let has_our_shape = stored.shape.is_none_or(|shape| shape == decoded.shape);
        has_our_shape.then_some(decoded.value)
    }

    /// Decodes what it encodes and compares, which needs no knowledge of any format's weak spots.
    pub(crate) fn encode(
        &self,
        value: &T,
        limit: usize,
        check: LossCheck<T>,
    ) -> Result<(Vec<u8>, ValueShape), Refusal> {
        let outline = || (self.outline)(value);
        let failed = |what: &str| {
            Refusal::Unfaithful(match outline().hazard() {
                Some((path, hazard)) => format!("{what} `{path}`: {hazard}"),
                None => format!("{what} it"),
            })
        };
        // First, because it refuses nesting that would overflow the stack in the codec.
        let original = (self.fingerprint)(value).ok_or_else(|| failed("serde can't write"))?;
        if original.is_error {
            return Err(Refusal::IsError);
        }
        let bytes = (self.write)(value).map_err(|_| failed("the codec can't write"))?;
        if bytes.len() > limit {
            return Err(Refusal::Oversized(bytes.len()));
        }
        let decode = || (self.read)(&bytes, limit);
        let (copy, structs) = field_probe::with_structs(decode);
        let copy = copy.map_err(|error| match error.downcast_ref() {
            Some(TooLarge(size)) => Refusal::Oversized(*size),
            None => failed("the codec can't read back"),
        })?;
        if (self.fingerprint)(&copy.value).is_none_or(|copy| copy.hash != original.hash) {
            let path = outline().difference(&(self.outline)(&copy.value));
            let path = path.as_deref().unwrap_or("value");
            let cause = format!("`{path}` doesn't read back the same");
            return Err(Refusal::Unfaithful(cause));
        }
        let lost_field = || {
            let path = lost_fields::find(&structs, &outline, &|| drop(decode()))?;
            Some(format!("`{path}` is never written, so a hit would lack it"))
        };
        let loss = match check {
            LossCheck::Fields => lost_field(),
            LossCheck::Equality(is_equal) if !is_equal(value, &copy.value) => {
                // A value that holds a NaN isn't even equal to itself.
                let is_comparable = is_equal(value, value);
                let unequal =
                    "it reads back unequal, as when a field is skipped, masked or rounded";
                lost_field().or_else(|| is_comparable.then(|| unequal.to_owned()))
            }
            LossCheck::Equality(_) | LossCheck::Off => None,
        };
        match loss {
            Some(loss) => Err(Refusal::Unfaithful(format!(
                "{loss}; add the `lossy` option to store it anyway"
            ))),
            None => Ok((bytes, copy.shape)),
        }
    }
}

fn read<C: Codec, T: Cacheable>(bytes: &[u8], limit: usize) -> Result<Decoded<T>, CodecError> {
    if const { C::IS_POSITIONAL } {
        C::decode_within(bytes, limit).map(|Recorded::<T, true>(decoded)| decoded)
    } else {
        C::decode_within(bytes, limit).map(|Recorded::<T, false>(decoded)| decoded)
    }
}
