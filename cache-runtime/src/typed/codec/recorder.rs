//! A value's shape: a hash of the field and variant lists that serde passes to the deserializer while it
//! decodes the value. The writer and the reader decode the same bytes, so their hashes differ only if their
//! types do.
//!
//! With `TYPED`, for a positional format, the hash also covers which type each part is decoded as.

use std::{cell::Cell, fmt, ptr};

use serde::de::{
    self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess,
    SeqAccess, VariantAccess, Visitor,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Codec, CodecError};
use crate::protocol::Shape;

/// A positional format has no limit of its own, and bytes of another type could nest until the stack overflows.
const MAX_DEPTH: u32 = 200;

/// The names of one struct's fields or one enum's variants, aliases included.
type Names = &'static [&'static str];

const REMEMBERED_LISTS: usize = 128;

thread_local! {
    /// The hashes of recent lists, each at a place that its address decides. Hashing the names
    /// again for every value would slow small hits.
    static HASHES: [Cell<(Names, u64)>; REMEMBERED_LISTS] =
        const { [const { Cell::new((&[], 0)) }; REMEMBERED_LISTS] };
}

#[inline]
fn hash_of(names: Names) -> u64 {
    let place = names.as_ptr().addr() / size_of::<&str>() % REMEMBERED_LISTS;
    HASHES.with(|hashes| match hashes[place].get() {
        (known, hash) if ptr::eq(known, names) => hash,
        _ => hash_and_remember(names, &hashes[place]),
    })
}

#[cold]
fn hash_and_remember(names: Names, place: &Cell<(Names, u64)>) -> u64 {
    let add = |hash, name: &&str| xxh3_64_with_seed(name.as_bytes(), hash);
    let hash = names.iter().fold(0, add);
    place.set((names, hash));
    hash
}

#[derive(Default)]
struct Recorder {
    shape: Cell<u64>,
    depth: Cell<u32>,
}

impl Recorder {
    /// It runs for every part of a value, so it is one multiplication. The result is stored: never change it.
    #[inline]
    fn add(&self, part: u64) {
        let shape = self.shape.get().rotate_left(29).wrapping_add(part);
        self.shape.set(shape.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    }

    /// Each type has a number, which is part of the stored shape.
    #[inline]
    fn note_type<const TYPED: bool>(&self, number: u64) {
        if TYPED {
            self.add(number);
        }
    }

    #[inline]
    fn enter<E: de::Error>(&self) -> Result<(), E> {
        if self.depth.replace(self.depth.get() + 1) >= MAX_DEPTH {
            return Err(E::custom("it is nested too deeply"));
        }
        Ok(())
    }

    #[inline]
    fn leave(&self) {
        self.depth.set(self.depth.get() - 1);
        self.add(END);
    }
}

/// A decoded value.
pub(crate) struct Shaped<T>(pub T, pub Shape);

#[inline]
pub(crate) fn read<C: Codec, T: DeserializeOwned>(
    bytes: &[u8],
    limit: usize,
) -> Result<Shaped<T>, CodecError> {
    if const { C::IS_POSITIONAL } {
        C::decode(bytes, limit).map(|Positional(shaped)| shaped)
    } else {
        C::decode(bytes, limit)
    }
}

/// Decodes as `T` does, with any codec, and notes the shape on the way.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for Shaped<T> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        record::<_, _, false>(deserializer)
    }
}

/// The same, with the types in the shape.
struct Positional<T>(Shaped<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Positional<T> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        record::<_, _, true>(deserializer).map(Self)
    }
}

#[inline]
fn record<'de, T: Deserialize<'de>, D: Deserializer<'de>, const TYPED: bool>(
    deserializer: D,
) -> Result<Shaped<T>, D::Error> {
    let recorder = Recorder::default();
    match T::deserialize(Tap::<_, TYPED>(deserializer, &recorder)) {
        Ok(value) => Ok(Shaped(value, Shape(recorder.shape.get()))),
        Err(error) => Err(error),
    }
}

/// Stands in for one of serde's deserializers, visitors, seeds or accessors, and wraps those that it passes on.
struct Tap<'r, T, const TYPED: bool>(T, &'r Recorder);

/// Decodes a part that holds others.
macro_rules! deeper {
    ($recorder:expr, $decode:expr) => {
        if const { TYPED } {
            $recorder.enter::<D::Error>()?;
            let value = $decode;
            $recorder.leave();
            value
        } else {
            $decode
        }
    };
}

/// Where a part that holds others ends.
const END: u64 = 31;

macro_rules! deserialize_leaves {
    ($($method:ident = $number:literal),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.1.note_type::<TYPED>($number);
            self.0.$method(visitor)
        }
    )*};
}

macro_rules! deserialize_containers {
    ($($method:ident($($argument:ident: $type:ty),*) = $number:expr),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            self.1.note_type::<TYPED>($number);
            let visitor = Tap::<_, TYPED>(visitor, self.1);
            deeper!(self.1, self.0.$method($($argument,)* visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>, const TYPED: bool> Deserializer<'de> for Tap<'_, D, TYPED> {
    type Error = D::Error;

    deserialize_leaves! {
        deserialize_bool = 1, deserialize_char = 2, deserialize_f32 = 3, deserialize_f64 = 4,
        deserialize_i8 = 5, deserialize_i16 = 6, deserialize_i32 = 7, deserialize_i64 = 8, deserialize_i128 = 9,
        deserialize_u8 = 10, deserialize_u16 = 11, deserialize_u32 = 12, deserialize_u64 = 13, deserialize_u128 = 14,
        deserialize_str = 15, deserialize_string = 15, deserialize_bytes = 16, deserialize_byte_buf = 16,
        deserialize_unit = 17, deserialize_identifier = 18, deserialize_ignored_any = 19
    }

    deserialize_containers! {
        deserialize_any() = 20, deserialize_option() = 21, deserialize_seq() = 22, deserialize_map() = 23,
        deserialize_unit_struct(name: &'static str) = 24,
        // Only its name tells `UserId(u64)` from `OrderId(u64)`.
        deserialize_newtype_struct(name: &'static str) = if TYPED { xxh3_64_with_seed(name.as_bytes(), 25) } else { 0 },
        deserialize_tuple(length: usize) = 26,
        deserialize_tuple_struct(name: &'static str, length: usize) = 26
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.1.add(hash_of(fields));
        let visitor = Tap::<_, TYPED>(visitor, self.1);
        deeper!(self.1, self.0.deserialize_struct(name, fields, visitor))
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.1.add(hash_of(variants));
        let visitor = Tap::<_, TYPED>(visitor, self.1);
        deeper!(self.1, self.0.deserialize_enum(name, variants, visitor))
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

macro_rules! visit_leaves {
    ($($method:ident($($type:ty)?))*) => {$(
        visit_leaves!(@one $method $(value: $type)?);
    )*};
    (@one $method:ident $($value:ident: $type:ty)?) => {
        #[inline]
        fn $method<E: de::Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            self.0.$method($($value)?)
        }
    };
}

macro_rules! visit_containers {
    ($($method:ident: $trait:ident)*) => {$(
        #[inline]
        fn $method<A: $trait<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
            self.0.$method(Tap::<_, TYPED>(inner, self.1))
        }
    )*};
}

impl<'de, V: Visitor<'de>, const TYPED: bool> Visitor<'de> for Tap<'_, V, TYPED> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    visit_leaves! {
        visit_bool(bool) visit_char(char) visit_f32(f32) visit_f64(f64)
        visit_i8(i8) visit_i16(i16) visit_i32(i32) visit_i64(i64) visit_i128(i128)
        visit_u8(u8) visit_u16(u16) visit_u32(u32) visit_u64(u64) visit_u128(u128)
        visit_str(&str) visit_borrowed_str(&'de str) visit_string(String)
        visit_bytes(&[u8]) visit_borrowed_bytes(&'de [u8]) visit_byte_buf(Vec<u8>)
        visit_none() visit_unit()
    }

    visit_containers! {
        visit_some: Deserializer visit_newtype_struct: Deserializer
        visit_seq: SeqAccess visit_map: MapAccess visit_enum: EnumAccess
    }
}

impl<'de, S: DeserializeSeed<'de>, const TYPED: bool> DeserializeSeed<'de> for Tap<'_, S, TYPED> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Tap::<_, TYPED>(deserializer, self.1))
    }
}

impl<'de, A: SeqAccess<'de>, const TYPED: bool> SeqAccess<'de> for Tap<'_, A, TYPED> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.0.next_element_seed(Tap::<_, TYPED>(seed, self.1))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.0.size_hint()
    }
}

impl<'de, A: MapAccess<'de>, const TYPED: bool> MapAccess<'de> for Tap<'_, A, TYPED> {
    type Error = A::Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.0.next_key_seed(Tap::<_, TYPED>(seed, self.1))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.0.next_value_seed(Tap::<_, TYPED>(seed, self.1))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.0.size_hint()
    }
}

impl<'de, 'r, A: EnumAccess<'de>, const TYPED: bool> EnumAccess<'de> for Tap<'r, A, TYPED> {
    type Error = A::Error;
    type Variant = Tap<'r, A::Variant, TYPED>;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, variant) = self.0.variant_seed(seed)?;
        Ok((name, Tap::<_, TYPED>(variant, self.1)))
    }
}

impl<'de, A: VariantAccess<'de>, const TYPED: bool> VariantAccess<'de> for Tap<'_, A, TYPED> {
    type Error = A::Error;

    #[inline]
    fn unit_variant(self) -> Result<(), A::Error> {
        self.0.unit_variant()
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.0.newtype_variant_seed(Tap::<_, TYPED>(seed, self.1))
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        self.0
            .tuple_variant(length, Tap::<_, TYPED>(visitor, self.1))
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        self.1.add(hash_of(fields));
        self.0
            .struct_variant(fields, Tap::<_, TYPED>(visitor, self.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_that_share_a_place_keep_their_own_hashes() {
        let names: Vec<&str> = (0..REMEMBERED_LISTS + 2)
            .map(|number| &*number.to_string().leak())
            .collect();
        let names: Names = names.leak();
        let lists = [&names[..2], &names[..1], &names[REMEMBERED_LISTS..]];
        for list in lists.into_iter().cycle().take(6) {
            let expected = hash_and_remember(list, &Cell::default());
            assert_eq!([hash_of(list), hash_of(list)], [expected; 2]);
        }
    }
}
