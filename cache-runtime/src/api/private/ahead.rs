//! What `refresh_ahead` needs to run a body in another task.

use std::{borrow::Borrow, marker::PhantomData};

use crate::{
    api::context,
    typed::{Begun, ErrorRule, One, Output},
};

#[diagnostic::on_unimplemented(
    message = "`refresh_ahead` runs the body in another task, so it needs its own copy of `{Self}`",
    label = "not `Clone + Send + 'static`",
    note = "derive `Clone`, or take an `Arc` of it"
)]
pub trait Ownable: ToOwned<Owned: Send + 'static> + 'static {}

#[diagnostic::do_not_recommend]
impl<T: ToOwned<Owned: Send + 'static> + ?Sized + 'static> Ownable for T {}

/// A copy of an argument that is a `&T`.
pub struct OwnedArgument<T: ?Sized, O>(O, PhantomData<fn(&T)>);

/// The only bound is here, so that a wrong argument gives one error.
pub fn own_argument<T: Ownable + ?Sized>(argument: &T) -> OwnedArgument<T, T::Owned> {
    OwnedArgument(argument.to_owned(), PhantomData)
}

impl<T: ?Sized, O: Borrow<T>> OwnedArgument<T, O> {
    pub fn lend(&self) -> &T {
        self.0.borrow()
    }
}

/// The calls inside a reload use the same cache as they would in a miss.
pub fn finish_ahead<R: 'static, V: Send + 'static, F: Send + 'static, B>(
    read: Begun<One<'static, V>>,
    stale_if: Option<Box<ErrorRule<'static, R>>>,
    output: Output<R, V, F>,
    body: impl FnOnce(()) -> B,
) -> impl Future<Output = R>
where
    B: Future<Output = R> + Send + 'static,
{
    let body = |()| context::propagate_scope(body(()));
    read.finish_ahead(stale_if, output, body)
}
