//! Choosing a codec at run time, as a cache's default.

use serde::{Serialize, de::DeserializeOwned};

use super::{
    Codec, CodecError, Json,
    recorder::{self, Shaped},
};

/// A codec that can be a cache's [default](crate::CacheBuilder::default_codec): a built-in format, or `Lz4` of one.
/// It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be a cache's default codec",
    label = "not a built-in codec",
    note = "name a format of your own on each function, with `codec = …`; to change the bytes of every value, use `transform`"
)]
pub trait BuiltInCodec: Codec {
    #[doc(hidden)]
    const CHOICE: CodecChoice;
}

/// A function's codec is compiled for its type before any cache exists. So a cache can only pick from codecs that
/// every function has been compiled with.
macro_rules! built_in_codecs {
    ($($(#[$condition:meta])* $name:ident: $codec:ty,)*) => {
        #[doc(hidden)]
        #[derive(Clone, Copy, Debug)]
        pub enum CodecChoice {
            $($(#[$condition])* $name,)*
        }

        impl CodecChoice {
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $($(#[$condition])* Self::$name => <$codec>::NAME,)*
                }
            }

            pub(crate) fn write<T: Serialize>(self, value: &T) -> Result<Vec<u8>, CodecError> {
                match self {
                    $($(#[$condition])* Self::$name => <$codec>::encode(value),)*
                }
            }

            pub(crate) fn read<T: DeserializeOwned>(self, bytes: &[u8], limit: usize) -> Result<Shaped<T>, CodecError> {
                match self {
                    $($(#[$condition])* Self::$name => recorder::read::<$codec, T>(bytes, limit),)*
                }
            }
        }

        $($(#[$condition])* impl BuiltInCodec for $codec {
            const CHOICE: CodecChoice = CodecChoice::$name;
        })*
    };
}

built_in_codecs! {
    Json: Json,
    #[cfg(feature = "msgpack")]
    MessagePack: super::MessagePack,
    #[cfg(feature = "postcard")]
    Postcard: super::Postcard,
    #[cfg(feature = "lz4")]
    Lz4Json: super::Lz4<Json>,
    #[cfg(all(feature = "lz4", feature = "msgpack"))]
    Lz4MessagePack: super::Lz4<super::MessagePack>,
    #[cfg(all(feature = "lz4", feature = "postcard"))]
    Lz4Postcard: super::Lz4<super::Postcard>,
}
