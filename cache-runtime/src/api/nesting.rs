//! Lets cached functions call each other about twenty levels deep at rustc's default `recursion_limit`.
//!
//! To prove a future `Send`, rustc visits every type that the future holds, and each type inside another counts
//! toward the limit of 128. Several types lie between a cached function's future and its body, and more
//! with `#[instrument]`, so a dozen nested functions could use up the limit.
//!
//! But rustc visits a future's variables in the order of their declaration, and remembers each type that it has
//! proved. So every function starts with two variables that lead straight to the deep types:
//!
//! ```text
//! let link = BodyLink::NEW;
//! match () {
//!     () => {}
//!     _ => {
//!         let runtime = runtime_state();
//!         let body = link.body();
//!         pending().await;
//!     }
//! }
//! …
//! call.finish(rule, output, move |()| {
//!     let body = async move { … };
//!     let _ = BodyLink { future: BodyLink::type_of(&body), ..link };
//!     body
//! })
//! ```
//!
//! The second arm never runs. rustc includes its variables when it checks `Send`, but removes the arm before it
//! lays out the future, so they cost neither time nor space. With `if false` they would take space, and a
//! `PhantomData` of the body would be one more type to count for each function.
//!
//! Neither variable changes whether the future is `Send`: the first always is, and the future holds the second's
//! type anyway.

#![allow(clippy::must_use_candidate)]

use std::{marker::PhantomData, sync::Mutex};

use crate::typed::Driver;

/// Has the type of the runtime's own state. It is never called.
///
/// Without it rustc would first meet that type in the innermost function, where the least of the limit is left.
/// The `Mutex` is `Sync` and unwind-safe whether that is or not, so the function's future loses neither trait.
pub fn runtime_state() -> Mutex<impl Sized> {
    never::<Mutex<Driver>>()
}

/// Lets type inference carry `B`, the unnameable type of the body's future, to the start of the function.
///
/// `BodyLink { future: …, ..link }` gives `link` the body's type, but copies only `unit` from it, so the borrow
/// checker sees no connection between the two. Passing both to a function would also equate their lifetimes. A
/// body could then no longer borrow from a future around it, as a batch's does under `#[instrument]`.
pub struct BodyLink<B> {
    /// The body's type.
    pub future: PhantomData<fn() -> B>,
    /// Something for `..link` to copy.
    pub unit: (),
}

impl<B> BodyLink<B> {
    /// A link whose `B` is not known yet.
    pub const NEW: Self = Self {
        future: PhantomData,
        unit: (),
    };

    /// The value for the field `future`.
    #[inline]
    pub const fn type_of(_body: &B) -> PhantomData<fn() -> B> {
        PhantomData
    }

    /// Has the body's type. It is never called.
    pub fn body(self) -> B {
        never()
    }
}

// Deriving these would require them of `B`.
impl<B> Copy for BodyLink<B> {}

impl<B> Clone for BodyLink<B> {
    fn clone(&self) -> Self {
        *self
    }
}

fn never<T>() -> T {
    unreachable!("only the type of this value is used")
}
