//! How a function's output splits into a value and an error.

use std::convert::{Infallible, identity};

/// For output `R`, cached value `V` and held failure `F`.
///
/// Function pointers rather than a trait: associated types inside a future make rustc fail to prove it
/// `Send` when lifetimes are involved.
pub struct Output<R, V, F> {
    pub(super) split: fn(R) -> Ended<R, V, F>,
    pub(super) value: fn(V) -> R,
    pub(super) failure: fn(F) -> R,
    /// For the report of an error that an old value covered.
    pub(super) describe: fn(&F) -> Option<String>,
}

pub(super) enum Ended<R, V, F> {
    Value(V),
    Failure(F),
    /// A failure that isn't `Send`. Holding it would take `Send` from the function's future, so it is returned at
    /// once, and the tidying up goes on in the background.
    Unheld(R),
}

impl<T> Output<T, T, Infallible> {
    pub(crate) const PLAIN: Self = Self {
        split: Ended::Value,
        value: identity,
        failure: never,
        describe: undescribed,
    };
}

impl<V, E> Output<Result<V, E>, V, E> {
    pub(crate) const FALLIBLE: Self = Self {
        split: Self::split,
        value: Ok,
        failure: Err,
        describe: undescribed,
    };

    pub(crate) const fn described(describe: fn(&E) -> Option<String>) -> Self {
        Self {
            describe,
            ..Self::FALLIBLE
        }
    }

    fn split(output: Result<V, E>) -> Ended<Result<V, E>, V, E> {
        match output {
            Ok(value) => Ended::Value(value),
            Err(error) => Ended::Failure(error),
        }
    }
}

impl<V, E> Output<Result<V, E>, V, Infallible> {
    pub(crate) const UNHELD: Self = Self {
        split: |output| output.map_or_else(|error| Ended::Unheld(Err(error)), Ended::Value),
        value: Ok,
        failure: never,
        describe: undescribed,
    };
}

fn undescribed<F>(_: &F) -> Option<String> {
    None
}

fn never<R>(never: Infallible) -> R {
    match never {}
}

/// A test of a function's errors, from `stale_if` or `unless_err`. It is false for a value.
pub(crate) type ErrorRule<'a, R> = dyn Fn(&R) -> bool + Send + Sync + 'a;

#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this option chooses among errors, but the function returns `{Self}`",
    label = "needs a function that returns a `Result`"
)]
pub trait Fallible {
    type Error;

    fn error(&self) -> Option<&Self::Error>;
}

#[diagnostic::do_not_recommend]
impl<V, E> Fallible for Result<V, E> {
    type Error = E;

    fn error(&self) -> Option<&E> {
        self.as_ref().err()
    }
}
