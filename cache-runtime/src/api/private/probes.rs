//! Asking the compiler about a type, through autoref dispatch.

use std::{convert::Infallible, fmt::Display, marker::PhantomData};

use crate::{
    key::{CacheTag, Key, KeyPart, KeyWriter},
    typed::Output,
};

/// Finds how a return type splits by its type, never by its spelling, so that any alias of `Result` works.
///
/// Called as `(&&&&Probe::<R>::NEW).output()`: method lookup tries the impl with the most references first.
pub struct Probe<R>(PhantomData<fn() -> R>);

impl<R> Probe<R> {
    pub const NEW: Self = Self(PhantomData);
}

pub mod outputs {
    use super::{Display, Infallible, Output, Probe};

    pub trait SendError<V, E> {
        fn entry_output(&self) -> Output<Result<V, E>, V, E> {
            Output::FALLIBLE
        }

        fn output(&self) -> Output<Result<V, E>, V, E> {
            Output::FALLIBLE
        }
    }
    impl<V, E: Send> SendError<V, E> for &&Probe<Result<V, E>> {}

    pub trait AnyError<V, E> {
        fn entry_output(&self) -> Output<Result<V, E>, V, Infallible> {
            Output::UNHELD
        }

        fn output(&self) -> Output<Result<V, E>, V, Infallible> {
            Output::UNHELD
        }

        /// With `stale` the error has to be held, while Redis says whether the old value may cover it.
        fn stale_output(&self) -> Output<Result<V, E>, V, E> {
            Output::FALLIBLE
        }
    }
    impl<V, E> AnyError<V, E> for &Probe<Result<V, E>> {}

    pub trait DisplayError<V, E: Display> {
        fn stale_output(&self) -> Output<Result<V, E>, V, E> {
            Output::described(|error| Some(error.to_string()))
        }
    }
    impl<V, E: Display> DisplayError<V, E> for &&Probe<Result<V, E>> {}

    /// For a typed entry, whose `stale` the attribute can't see.
    pub trait EntryDisplayError<V, E: Display> {
        fn entry_output(&self) -> Output<Result<V, E>, V, E> {
            Output::described(|error| Some(error.to_string()))
        }
    }
    impl<V, E: Display + Send> EntryDisplayError<V, E> for &&&Probe<Result<V, E>> {}

    pub trait NoError<V> {
        fn entry_output(&self) -> Output<V, V, Infallible> {
            Output::PLAIN
        }

        fn output(&self) -> Output<V, V, Infallible> {
            Output::PLAIN
        }

        fn stale_output(&self) -> Output<V, V, Infallible> {
            Output::PLAIN
        }
    }
    impl<V> NoError<V> for Probe<V> {}
}

/// `(&&TagValue(&value)).tag()` gives a typed tag's key, or else the value as a key.
pub struct TagValue<'a, T: ?Sized>(pub &'a T);

pub mod tags {
    use super::{CacheTag, Key, KeyPart, KeyWriter, TagValue};

    pub trait TypedTag {
        fn tag(&self) -> Key;
    }
    impl<T: CacheTag + ?Sized> TypedTag for &TagValue<'_, T> {
        fn tag(&self) -> Key {
            self.0.key()
        }
    }

    pub trait PlainTag<T: ?Sized> {
        fn tag(&self) -> Key
        where
            T: KeyPart;
    }
    impl<T: ?Sized> PlainTag<T> for TagValue<'_, T> {
        fn tag(&self) -> Key
        where
            T: KeyPart,
        {
            let mut key = KeyWriter::new();
            key.whole(self.0);
            key.finish()
        }
    }
}
