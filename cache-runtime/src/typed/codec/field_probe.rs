//! Asking a decode which structs it meets, and which of a struct's names are aliases of one field.
//!
//! serde's lists don't say the latter. But a derived visitor reads each key into an enum with one variant for each
//! field. So a decode is run as far as the struct, and its visitor is given one name. Two names are aliases if they
//! give the same variant.
//!
//! A codec can't pass state to a decode, so questions and answers go through the thread.

use std::{
    cell::{Cell, RefCell},
    fmt::Debug,
    ptr,
};

/// A struct as a decode meets it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SeenStruct {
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
    static FIELD: Cell<Option<String>> = const { Cell::new(None) };
}

/// What `decode` gives, and the distinct structs in the order in which it met them.
pub(crate) fn with_structs<T>(decode: impl FnOnce() -> T) -> (T, Vec<SeenStruct>) {
    STRUCTS.with_borrow_mut(Vec::clear);
    (ask(Question::WhichStructs, decode), STRUCTS.take())
}

/// A text that stands for the field which `name` names. `decode` must get to a struct with this visitor.
pub(super) fn field_of(
    visitor: &'static str,
    name: &'static str,
    decode: &dyn Fn(),
) -> Option<String> {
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

/// For a decode that is about to enter a struct. Gives the name that it is to read in place of the first key.
#[inline]
pub(super) fn meet(seen: SeenStruct) -> Option<&'static str> {
    match QUESTION.get()? {
        Question::WhichField { visitor, name } => (visitor == seen.visitor).then_some(name),
        Question::WhichStructs => {
            note(seen);
            None
        }
    }
}

/// Takes the variant that the name was read as.
pub(super) fn answer(variant: &dyn Debug) {
    FIELD.set(Some(format!("{variant:?}")));
}

fn note(new: SeenStruct) {
    // By address, because this runs for every item of a list.
    let is_same =
        |seen: &SeenStruct| ptr::eq(seen.names, new.names) && ptr::eq(seen.visitor, new.visitor);
    STRUCTS.with_borrow_mut(|structs| {
        if !structs.iter().any(is_same) {
            structs.push(new);
        }
    });
}
