//! What this crate's serializers share for compound values: a limit on nesting, and serde's seven traits.

use std::fmt::Error as Failed;

/// How many collections, structs, variants with data, newtypes and `Some`s are around a value.
#[derive(Clone, Copy)]
pub(crate) struct Depth(u32);

impl Depth {
    pub(crate) const TOP: Self = Self(0);

    /// `Serialize` recurses for each level, and a stack overflow aborts the process. This many fit a
    /// 2 MiB stack in a debug build. It is far above JSON's 128, which counts no newtype or `Some`.
    const LIMIT: u32 = 1024;

    /// One level further in, unless that is over the limit.
    #[inline]
    pub(crate) fn deeper(self) -> Result<Self, Failed> {
        if self.0 < Self::LIMIT {
            Ok(Self(self.0 + 1))
        } else {
            Err(Failed)
        }
    }
}

/// Implements the traits for a type with `item`, `value` (for the key that was the last item), `field` and `close`.
macro_rules! serialize_compounds {
    ($group:ty, Ok = $ok:ty, Error = $error:ty) => {
        $crate::compound::serialize_compounds! { $group, $ok, $error:
            SerializeSeq { serialize_element() => item }
            SerializeTuple { serialize_element() => item }
            SerializeTupleStruct { serialize_field() => item }
            SerializeTupleVariant { serialize_field() => item }
            SerializeMap { serialize_key() => item, serialize_value() => value }
            SerializeStruct { serialize_field(name) => field }
            SerializeStructVariant { serialize_field(name) => field }
        }
    };
    ($group:ty, $ok:ty, $error:ty: $($trait:ident { $($method:ident($($name:ident)?) => $own:ident),* })*) => {$(
        impl serde::ser::$trait for $group {
            type Ok = $ok;
            type Error = $error;

            $(#[inline]
            fn $method<T>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), $error>
            where
                T: serde::Serialize + ?Sized,
            {
                self.$own($($name,)? value)
            })*

            #[inline]
            fn end(self) -> Result<$ok, $error> {
                self.close()
            }
        }
    )*};
}

pub(crate) use serialize_compounds;
