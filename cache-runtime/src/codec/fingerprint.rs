//! A hash of everything that serde sees in a value, for comparing values that have no `PartialEq`.

use std::{
    fmt::Error as Failed,
    hash::{BuildHasher, Hash},
};

use foldhash::quality::FixedState;
use serde::{Serialize, Serializer};

#[derive(Clone, Copy)]
pub(super) struct Fingerprint {
    pub(super) hash: u64,
    /// The value is a `Result::Err`, perhaps inside wrappers.
    pub(super) is_error: bool,
}

type Hashed = Result<Fingerprint, Failed>;

pub(super) fn of<T: Serialize>(value: &T) -> Option<Fingerprint> {
    value.serialize(Hasher).ok()
}

fn hash(content: impl Hash) -> u64 {
    FixedState::default().hash_one(content)
}

#[expect(clippy::unnecessary_wraps, reason = "every serde method returns this")]
fn leaf(kind: &str, content: impl Hash) -> Hashed {
    Ok(Fingerprint {
        hash: hash((kind, content)),
        is_error: false,
    })
}

fn wrapped<T: Serialize + ?Sized>(wrapper: &str, value: &T) -> Hashed {
    let inner = value.serialize(Hasher)?;
    Ok(Fingerprint {
        hash: hash((wrapper, inner.hash)),
        ..inner
    })
}

struct Hasher;

macro_rules! leaves {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> Hashed {
            leaf(stringify!($type), value)
        }
    )*};
}

impl Serializer for Hasher {
    type Ok = Fingerprint;
    type Error = Failed;
    type SerializeSeq = Group;
    type SerializeTuple = Group;
    type SerializeTupleStruct = Group;
    type SerializeTupleVariant = Group;
    type SerializeMap = Group;
    type SerializeStruct = Group;
    type SerializeStructVariant = Group;

    leaves! {
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128,
        serialize_bool: bool, serialize_char: char, serialize_str: &str, serialize_bytes: &[u8],
        serialize_unit_struct: &'static str
    }

    fn serialize_f32(self, value: f32) -> Hashed {
        leaf("f32", value.to_bits())
    }

    fn serialize_f64(self, value: f64) -> Hashed {
        leaf("f64", value.to_bits())
    }

    fn serialize_none(self) -> Hashed {
        leaf("none", ())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Hashed {
        wrapped("some", value)
    }

    fn serialize_unit(self) -> Hashed {
        leaf("unit", ())
    }

    fn serialize_unit_variant(self, _: &'static str, index: u32, variant: &'static str) -> Hashed {
        leaf(variant, index)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Hashed {
        wrapped(name, value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Hashed {
        let mut fingerprint = wrapped(variant, value)?;
        fingerprint.is_error |= (name, variant) == ("Result", "Err");
        Ok(fingerprint)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Group, Failed> {
        Ok(Group::named("seq"))
    }

    fn serialize_tuple(self, _: usize) -> Result<Group, Failed> {
        Ok(Group::named("tuple"))
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Result<Group, Failed> {
        Ok(Group::named(name))
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Group, Failed> {
        Ok(Group::named(name))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Group, Failed> {
        Ok(Group::named("map"))
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Group, Failed> {
        Ok(Group::named(name))
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Group, Failed> {
        Ok(Group::named(name))
    }
}

/// Adds its items up, so that their order doesn't count: a decoded hash map or set has another.
struct Group {
    name: &'static str,
    sum: u64,
    last_item: u64,
}

impl Group {
    fn named(name: &'static str) -> Self {
        Self {
            name,
            sum: 0,
            last_item: 0,
        }
    }

    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Failed> {
        self.last_item = value.serialize(Hasher)?.hash;
        self.sum = self.sum.wrapping_add(self.last_item);
        Ok(())
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Failed> {
        let pair = (self.last_item, value.serialize(Hasher)?.hash);
        self.sum = self.sum.wrapping_add(hash(pair));
        Ok(())
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Failed> {
        self.sum = self.sum.wrapping_add(wrapped(name, value)?.hash);
        Ok(())
    }

    fn close(self) -> Hashed {
        leaf(self.name, self.sum)
    }
}

crate::compound::serialize_compounds!(Group, Ok = Fingerprint, Error = Failed);
