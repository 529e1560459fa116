//! What the options ask of a value's type, as traits whose compile errors name the fix.

use std::{rc::Rc, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

/// A value that can be cached: any `Serialize + DeserializeOwned` type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be cached",
    label = "not `Serialize + DeserializeOwned`",
    note = "return an owned type with `#[derive(Serialize, Deserialize)]`; the error of a `Result` needs neither"
)]
pub trait Cacheable: Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Cacheable for T {}

/// A value that the cache can compare with what it reads back: any `PartialEq` type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `PartialEq`, so the cache can't check that a hit equals the miss",
    label = "a skipped, masked or rounded field would go unnoticed",
    note = "add `#[derive(PartialEq)]` to it, or add the `lossy` option to store it unchecked (`Options::new_lossy()` without an attribute)"
)]
pub trait Comparable: PartialEq {}

#[diagnostic::do_not_recommend]
impl<T: PartialEq> Comparable for T {}

/// A value that `local` can keep in the process: any `Clone + Send + Sync + 'static` type.
#[cfg_attr(
    feature = "local",
    diagnostic::on_unimplemented(
        message = "`{Self}` can't be kept in the process",
        label = "not `Clone + Send + Sync + 'static`",
        note = "return an `Arc` of it, which also makes a hit copy nothing"
    )
)]
#[cfg_attr(
    not(feature = "local"),
    diagnostic::on_unimplemented(
        message = "the `local` option needs the `local` feature of cache-runtime",
        note = "add `features = [\"local\"]` to the dependency in Cargo.toml"
    )
)]
pub trait Keepable: Clone + Send + Sync + 'static + sealed::Sealed {}

/// Without the feature, a user's own `impl` would compile, and then conflict once any crate turned it on.
mod sealed {
    pub trait Sealed {}

    #[cfg(feature = "local")]
    impl<T> Sealed for T {}
}

#[cfg(feature = "local")]
#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + 'static> Keepable for T {}

/// A value that `none_ttl` applies to: an `Option`, perhaps behind a smart pointer.
#[diagnostic::on_unimplemented(
    message = "`none_ttl` means nothing for `{Self}`, which is never `None`",
    label = "not an `Option`",
    note = "remove `none_ttl`, or choose by value with `ttl = |value| …`"
)]
pub trait MaybeNone {
    /// Whether this is `None`.
    fn is_none(&self) -> bool;
}

#[diagnostic::do_not_recommend]
impl<T> MaybeNone for Option<T> {
    fn is_none(&self) -> bool {
        self.is_none()
    }
}

macro_rules! through_pointers {
    ($($pointer:ident),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: MaybeNone> MaybeNone for $pointer<T> {
            fn is_none(&self) -> bool {
                T::is_none(self)
            }
        }
    )*};
}
through_pointers!(Arc, Box, Rc);
