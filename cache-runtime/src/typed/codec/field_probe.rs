//! Telling which of a struct's names are aliases of one field. serde's lists don't say.
//!
//! A derived visitor reads each key into an enum with one variant for each field. So a decode is run as far as
//! the struct, and its visitor is given one name. Two names are aliases if they give the same variant.

use std::{any::type_name, cell::Cell, hash::BuildHasher, marker::PhantomData, mem};

use serde::de::{self, DeserializeSeed, MapAccess, Visitor, value::StrDeserializer};

thread_local! {
    /// A visitor's type name, and the name to give it.
    static QUESTION: Cell<Option<(&'static str, &'static str)>> = const { Cell::new(None) };
    static ANSWER: Cell<Option<u64>> = const { Cell::new(None) };
}

/// A number that stands for the field which `name` names. `decode` must get to a struct with this visitor.
pub(super) fn field_of(
    visitor: &'static str,
    name: &'static str,
    decode: &dyn Fn(),
) -> Option<u64> {
    /// Also after a panic in the user's `Deserialize`.
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            QUESTION.set(None);
        }
    }
    let _reset = Reset;
    QUESTION.set(Some((visitor, name)));
    decode();
    ANSWER.take()
}

/// Gives the visitor back, unless it is the one in question. Then the decode ends here.
#[inline]
pub(super) fn unless_probed<'de, V: Visitor<'de>, E: de::Error>(visitor: V) -> Result<V, E> {
    match QUESTION.get() {
        Some((wanted, name)) => answer(visitor, wanted, name),
        None => Ok(visitor),
    }
}

/// Apart, so that an ordinary decode's code stays small.
#[cold]
fn answer<'de, V: Visitor<'de>, E: de::Error>(
    visitor: V,
    wanted: &str,
    name: &'static str,
) -> Result<V, E> {
    if wanted != type_name::<V>() {
        return Ok(visitor);
    }
    _ = visitor.visit_map(OneKey::<E>(name, PhantomData));
    Err(E::custom("probed"))
}

struct OneKey<E>(&'static str, PhantomData<E>);

impl<'de, E: de::Error> MapAccess<'de> for OneKey<E> {
    type Error = E;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, E> {
        let field = seed.deserialize(StrDeserializer::<E>::new(self.0))?;
        let hasher = foldhash::quality::FixedState::default();
        ANSWER.set(Some(hasher.hash_one(mem::discriminant(&field))));
        Err(E::custom("probed"))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, _: S) -> Result<S::Value, E> {
        Err(E::custom("probed"))
    }
}
