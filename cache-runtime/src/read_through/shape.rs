//! How a function's output splits into a value and an error.

use std::convert::{Infallible, identity};

pub enum Ended<R, V, F> {
    Value(V),
    Failure(F),
    /// A failure that isn't `Send`. Holding it across an `await` would take `Send` from the function's
    /// future, so it is returned at once and the tidying up goes on in the background.
    Unheld(R),
}

/// For output `R`, cached value `V` and held failure `F`.
///
/// Function pointers rather than a trait: associated types inside a future make rustc fail to prove it
/// `Send` when lifetimes are involved.
pub struct Shape<R, V, F> {
    pub(super) split: fn(R) -> Ended<R, V, F>,
    pub(super) value: fn(V) -> R,
    pub(super) failure: fn(F) -> R,
    /// For the report of an error that a stale value covered.
    pub(super) describe: fn(&F) -> Option<String>,
}

impl<T> Shape<T, T, Infallible> {
    pub(crate) const PLAIN: Self = Self {
        split: Ended::Value,
        value: identity,
        failure: |never| match never {},
        describe: |_| None,
    };
}

impl<V, E> Shape<Result<V, E>, V, E> {
    pub(crate) const FALLIBLE: Self = Self::described(|_| None);

    pub(crate) const fn described(describe: fn(&E) -> Option<String>) -> Self {
        Self {
            split: |output| output.map_or_else(Ended::Failure, Ended::Value),
            value: Ok,
            failure: Err,
            describe,
        }
    }
}

impl<V, E> Shape<Result<V, E>, V, Infallible> {
    pub(crate) const UNHELD: Self = Self {
        split: |output| output.map_or_else(|error| Ended::Unheld(Err(error)), Ended::Value),
        value: Ok,
        failure: |never| match never {},
        describe: |_| None,
    };
}
