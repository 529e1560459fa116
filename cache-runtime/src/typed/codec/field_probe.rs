//! Asking a decode which structs it meets, and which of a struct's names are aliases of one field.
//!
//! serde's lists don't say the latter. But a derived visitor reads each key into an enum with one variant for each
//! field. So a decode is run as far as the struct, and its visitor is given one name. Two names are aliases if they
//! give the same variant.
//!
//! A codec can't pass state to a decode, so questions and answers go through the thread.

use std::{
    any::type_name,
    cell::{Cell, RefCell},
    hash::BuildHasher,
    marker::PhantomData,
    mem, ptr,
};

use serde::de::{self, DeserializeSeed, MapAccess, Visitor, value::StrDeserializer};

/// A struct as a decode meets it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SeenStruct {
    /// The type name of its visitor, which tells structs with the same fields apart.
    pub visitor: &'static str,
    /// Of its fields, aliases included.
    pub names: &'static [&'static str],
}

#[derive(Clone, Copy)]
enum Question {
    WhichStructs,
    WhichField {
        visitor: &'static str,
        name: &'static str,
    },
}

thread_local! {
    static QUESTION: Cell<Option<Question>> = const { Cell::new(None) };
    static STRUCTS: RefCell<Vec<SeenStruct>> = const { RefCell::new(Vec::new()) };
    static FIELD: Cell<Option<u64>> = const { Cell::new(None) };
}

/// What `decode` gives, and the distinct structs in the order in which it met them.
pub(super) fn with_structs<T>(decode: impl FnOnce() -> T) -> (T, Vec<SeenStruct>) {
    STRUCTS.with_borrow_mut(Vec::clear);
    (ask(Question::WhichStructs, decode), STRUCTS.take())
}

/// A number that stands for the field which `name` names. `decode` must get to a struct with this visitor.
pub(super) fn field_of(
    visitor: &'static str,
    name: &'static str,
    decode: &dyn Fn(),
) -> Option<u64> {
    ask(Question::WhichField { visitor, name }, decode);
    FIELD.take()
}

fn ask<T>(question: Question, decode: impl FnOnce() -> T) -> T {
    /// Also after a panic in the user's `Deserialize`.
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            QUESTION.set(None);
        }
    }
    let _reset = Reset;
    QUESTION.set(Some(question));
    decode()
}

/// Gives the visitor back, unless one of its fields is in question. Then the decode ends here.
#[inline]
pub(super) fn unless_probed<'de, V: Visitor<'de>, E: de::Error>(
    visitor: V,
    names: &'static [&'static str],
) -> Result<V, E> {
    match QUESTION.get() {
        Some(question) => answer(question, visitor, names),
        None => Ok(visitor),
    }
}

/// Apart, so that an ordinary decode's code stays small.
#[cold]
fn answer<'de, V: Visitor<'de>, E: de::Error>(
    question: Question,
    visitor: V,
    names: &'static [&'static str],
) -> Result<V, E> {
    match question {
        Question::WhichStructs => note_struct(type_name::<V>(), names),
        Question::WhichField {
            visitor: wanted,
            name,
        } if wanted == type_name::<V>() => {
            _ = visitor.visit_map(OneKey::<E>(name, PhantomData));
            return Err(E::custom("probed"));
        }
        Question::WhichField { .. } => {}
    }
    Ok(visitor)
}

fn note_struct(visitor: &'static str, names: &'static [&'static str]) {
    // By address, because this runs for every item of a list.
    let is_same = |seen: &SeenStruct| ptr::eq(seen.names, names) && ptr::eq(seen.visitor, visitor);
    STRUCTS.with_borrow_mut(|structs| {
        if !structs.iter().any(is_same) {
            structs.push(SeenStruct { visitor, names });
        }
    });
}

struct OneKey<E>(&'static str, PhantomData<E>);

impl<'de, E: de::Error> MapAccess<'de> for OneKey<E> {
    type Error = E;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, E> {
        let field = seed.deserialize(StrDeserializer::<E>::new(self.0))?;
        let hasher = foldhash::quality::FixedState::default();
        FIELD.set(Some(hasher.hash_one(mem::discriminant(&field))));
        Err(E::custom("probed"))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, _: S) -> Result<S::Value, E> {
        Err(E::custom("probed"))
    }
}
