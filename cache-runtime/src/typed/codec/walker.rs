//! One pass over all that serde sees in a value: its hash, its size in memory and, if wanted, its [`Outline`].
//!
//! The work is in methods that aren't generic, so a value's type adds little code.

use std::{
    fmt::{Display, Error as Failed, Result as Walked},
    hash::{BuildHasher, Hash},
    io::Write,
};

use foldhash::quality::FixedState;
use serde::{Serialize, Serializer};
use smallvec::SmallVec;

use super::{
    footprint::{Footprint, Storage},
    outline::{self, Outline},
};
use crate::compound::{Depth, serialize_compounds};

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    /// It leaves out the order of items, because a decoded hash map or set has another.
    pub(crate) hash: u64,
    pub(crate) footprint: Footprint,
}

pub(crate) struct Walker {
    /// Of the part that has just ended.
    last: Totals,
    /// The parts around the current one, outermost first.
    open: SmallVec<[Group; 4]>,
    depth: Depth,
    /// If an outline is wanted: the ended parts of the open groups.
    ended: Option<Vec<Outline>>,
    is_done: bool,
    /// Some part is a `Result::Err`.
    pub(crate) has_error: bool,
}

struct Group {
    name: &'static str,
    storage: Storage,
    outer_depth: Depth,
    /// Where its parts start in `ended`.
    first: usize,
    /// That of the part that is being walked.
    field: Option<&'static str>,
    /// The hash of a map's latest key.
    key: u64,
    count: usize,
    sum: Totals,
}

/// What a part is to its group.
#[derive(Clone, Copy)]
enum PartOf {
    Item,
    ValueOfKey,
    Field(&'static str),
}

fn mix(seed: u64, content: impl Hash) -> u64 {
    FixedState::with_seed(seed).hash_one(content)
}

impl Walker {
    pub(crate) fn new() -> Self {
        Self {
            last: Totals::default(),
            open: SmallVec::new(),
            depth: Depth::TOP,
            ended: None,
            is_done: false,
            has_error: false,
        }
    }

    pub(crate) fn outlining() -> Self {
        Self {
            ended: Some(Vec::new()),
            ..Self::new()
        }
    }

    pub(crate) fn walk<T: Serialize>(value: &T, walker: &mut Self) {
        walker.is_done = matches!(value.serialize(&mut *walker), Ok(()));
    }

    /// The error is the path at which the value's `Serialize` failed, or was nested too deeply.
    pub(crate) fn totals(&self) -> Result<Totals, String> {
        if self.is_done {
            return Ok(self.last);
        }
        Err(outline::path(self.open.iter().map(|group| group.field)))
    }

    /// An empty one if the walk failed.
    pub(crate) fn outline(self) -> Outline {
        let whole = self
            .ended
            .filter(|_| self.is_done)
            .and_then(|mut all| all.pop());
        Outline {
            hash: self.last.hash,
            ..whole.unwrap_or_default()
        }
    }

    #[expect(clippy::unnecessary_wraps, reason = "every serde method returns this")]
    fn leaf(&mut self, hash: u64, footprint: Footprint) -> Walked {
        self.last = Totals { hash, footprint };
        if let Some(ended) = &mut self.ended {
            ended.push(Outline::default());
        }
        Ok(())
    }

    fn float(&mut self, value: f64, size: usize) -> Walked {
        self.leaf(
            mix(size as u64, (value.to_bits(), "float")),
            Footprint::inline(size),
        )?;
        if let Some([.., part]) = self.ended.as_deref_mut().filter(|_| !value.is_finite()) {
            part.hazard = Some("it is infinite or not a number");
        }
        Ok(())
    }

    /// Gives the depth to go back to.
    fn enter(&mut self) -> Result<Depth, Failed> {
        let outer = self.depth;
        self.depth = outer.deeper()?;
        Ok(outer)
    }

    fn wrapped<T: Serialize + ?Sized>(&mut self, wrapper: &str, value: &T) -> Walked {
        let outer = self.enter()?;
        value.serialize(&mut *self)?;
        self.end_wrapper(wrapper, size_of_val(value), outer);
        Ok(())
    }

    fn end_wrapper(&mut self, wrapper: &str, size: usize, outer: Depth) {
        self.last.hash = mix(self.last.hash, wrapper);
        self.last.footprint.take_at_least(size);
        self.depth = outer;
    }

    fn group(&mut self, name: &'static str, storage: Storage) -> Result<&mut Self, Failed> {
        let group = Group {
            name,
            storage,
            outer_depth: self.enter()?,
            first: self.ended.as_ref().map_or(0, Vec::len),
            field: None,
            key: 0,
            count: 0,
            sum: Totals::default(),
        };
        self.open.push(group);
        Ok(self)
    }

    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        value.serialize(&mut *self)?;
        self.add(PartOf::Item, size_of_val(value))
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        value.serialize(&mut *self)?;
        self.add(PartOf::ValueOfKey, size_of_val(value))
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Walked {
        self.begin_field(name);
        value.serialize(&mut *self)?;
        self.add(PartOf::Field(name), size_of_val(value))
    }

    fn begin_field(&mut self, name: &'static str) {
        if let Some(group) = self.open.last_mut() {
            group.field = Some(name);
        }
    }

    /// Adds the part that has just ended to its group.
    fn add(&mut self, role: PartOf, size: usize) -> Walked {
        let group = self.open.last_mut().ok_or(Failed)?;
        let hash = match role {
            PartOf::Item => self.last.hash,
            PartOf::ValueOfKey => mix(group.key, self.last.hash),
            PartOf::Field(name) => mix(self.last.hash, name),
        };
        group.key = hash;
        group.count += usize::from(!matches!(role, PartOf::ValueOfKey));
        group.sum.hash = group.sum.hash.wrapping_add(hash);
        (group.sum.footprint).add(self.last.footprint, size, group.storage);
        if let Some(ended) = &mut self.ended {
            let mut part = ended.pop().ok_or(Failed)?;
            (part.hash, part.field) = (hash, group.field);
            if let PartOf::ValueOfKey = role {
                part.has_compound_key = ended.pop().ok_or(Failed)?.is_compound;
            }
            ended.push(part);
        }
        Ok(())
    }

    fn close(&mut self) -> Walked {
        let group = self.open.pop().ok_or(Failed)?;
        self.depth = group.outer_depth;
        self.last = Totals {
            hash: mix(group.sum.hash, group.name),
            footprint: group.sum.footprint.of_whole(group.storage, group.count),
        };
        if let Some(ended) = &mut self.ended {
            let parts = ended.split_off(group.first.min(ended.len()));
            ended.push(Outline::of_parts(parts));
        }
        Ok(())
    }
}

serialize_compounds!(&mut Walker, Ok = (), Error = Failed);

/// Each has a number for its hash, and a size.
macro_rules! scalars {
    ($($method:ident($($name:ident: $type:ty),*) = $number:literal, $size:literal;)*) => {$(
        fn $method(self, $($name: $type),*) -> Walked {
            self.leaf(mix($number, ($($name,)*)), Footprint::inline($size))
        }
    )*};
}

macro_rules! groups {
    ($($method:ident($($name:tt: $type:ty),*) = $hashed:expr, $storage:ident;)*) => {$(
        fn $method(self, $($name: $type),*) -> Result<Self, Failed> {
            self.group($hashed, Storage::$storage)
        }
    )*};
}

type Label = &'static str;

impl Serializer for &mut Walker {
    type Ok = ();
    type Error = Failed;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    // A number in a list takes 8 bytes in a `Vec<u64>` and 32 in a `serde_json::Value`, and serde can't
    // tell them apart. So the widest numbers, and nulls, count for what lies between.
    scalars! {
        serialize_bool(value: bool) = 1, 1;
        serialize_char(value: char) = 2, 4;
        serialize_i8(value: i8) = 3, 1;
        serialize_i16(value: i16) = 4, 2;
        serialize_i32(value: i32) = 5, 4;
        serialize_i64(value: i64) = 6, 16;
        serialize_i128(value: i128) = 7, 16;
        serialize_u8(value: u8) = 8, 1;
        serialize_u16(value: u16) = 9, 2;
        serialize_u32(value: u32) = 10, 4;
        serialize_u64(value: u64) = 11, 16;
        serialize_u128(value: u128) = 12, 16;
        serialize_unit_struct(name: Label) = 13, 0;
        serialize_unit_variant(name: Label, index: u32, variant: Label) = 14, 8;
    }

    groups! {
        serialize_seq(_: Option<usize>) = "seq", List;
        serialize_map(_: Option<usize>) = "map", Map;
        serialize_tuple(_: usize) = "tuple", Inline;
        serialize_tuple_struct(name: Label, _: usize) = name, Inline;
        serialize_struct(name: Label, _: usize) = name, Inline;
        serialize_tuple_variant(_: Label, _: u32, variant: Label, _: usize) = variant, Inline;
        serialize_struct_variant(_: Label, _: u32, variant: Label, _: usize) = variant, Inline;
    }

    fn serialize_f32(self, value: f32) -> Walked {
        self.float(value.into(), 4)
    }

    fn serialize_f64(self, value: f64) -> Walked {
        self.float(value, 16)
    }

    fn serialize_none(self) -> Walked {
        self.leaf(mix(15, "none"), Footprint::inline(16))
    }

    fn serialize_unit(self) -> Walked {
        self.leaf(mix(16, "unit"), Footprint::inline(16))
    }

    fn serialize_str(self, text: &str) -> Walked {
        self.leaf(mix(17, text.as_bytes()), Footprint::of_text(text.len()))
    }

    /// Dates and ids often come this way, and serde's default would allocate a `String` for each.
    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Walked {
        let mut text = SmallVec::<[u8; 64]>::new();
        write!(text, "{value}").map_err(|_| Failed)?;
        self.leaf(mix(17, &text[..]), Footprint::of_text(text.len()))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Walked {
        self.leaf(mix(18, bytes), Footprint::of_text(bytes.len()))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Walked {
        self.wrapped("some", value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Label, value: &T) -> Walked {
        self.wrapped(name, value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Label,
        _: u32,
        variant: Label,
        value: &T,
    ) -> Walked {
        self.wrapped(variant, value)?;
        self.has_error |= (name, variant) == ("Result", "Err");
        Ok(())
    }
}
