//! serde's seven traits for compound values, from four methods.

/// Implements them for a type with `item`, `value` (for the key that was the last item), `field` and `close`.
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

            $(fn $method<T>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), $error>
            where
                T: serde::Serialize + ?Sized,
            {
                self.$own($($name,)? value)
            })*

            fn end(self) -> Result<$ok, $error> {
                self.close()
            }
        }
    )*};
}

pub(crate) use serialize_compounds;
