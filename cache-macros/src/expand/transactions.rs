//! Code that keeps the cache away from what a database transaction hasn't committed.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Path, Type, spanned::Spanned};

use super::names::{generated_at, local, placed_at};
use crate::{parse::Function, tokens::ungrouped_type};

/// Arguments of these types are never looked at.
const PLAIN: &str =
    "bool char f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize str String";

/// Makes a call run uncached if one of its arguments is a transaction. Only the compiler knows their types.
pub(super) fn leave_out(options: TokenStream, function: &Function, runtime: &Path) -> TokenStream {
    let is_in_one = local("is_in_transaction");
    let arguments = function
        .arguments
        .iter()
        .filter(|argument| !is_plain(&argument.ty));
    let tests: Vec<_> = arguments.map(|argument| {
        let (cfgs, name) = (&argument.cfgs, &argument.name);
        quote!(#(#cfgs)* { #is_in_one |= (&&#runtime::__private::Argument(&#name)).is_in_transaction(); })
    }).collect();
    if tests.is_empty() {
        return options;
    }
    quote!(#options.in_transaction({
        use #runtime::__private::arguments::*;
        let mut #is_in_one = false;
        #[allow(clippy::used_underscore_binding)]
        { #(#tests)* }
        #is_in_one
    }))
}

fn is_plain(ty: &Type) -> bool {
    match ungrouped_type(ty) {
        Type::Reference(reference) => is_plain(&reference.elem),
        Type::Slice(slice) => is_plain(&slice.elem),
        Type::Path(path) => PLAIN.split(' ').any(|name| path.path.is_ident(name)),
        _ => false,
    }
}

/// Fails to compile for an update that borrows a transaction: a type that is named like one, and has its own
/// `rollback(self)`. So a user's record of that name passes.
pub(super) fn refuse_borrowed(function: &Function, runtime: &Path) -> TokenStream {
    let checks = function.arguments.iter().filter_map(|argument| {
        let Type::Reference(reference) = ungrouped_type(&argument.ty) else {
            return None;
        };
        let Type::Path(ty) = ungrouped_type(&reference.elem) else {
            return None;
        };
        let name = &ty.path.segments.last()?.ident;
        let is_named_like_one = ["Transaction", "Tx", "Txn"]
            .iter()
            .any(|end| name.to_string().ends_with(end));
        let is_parameter = function
            .generics()
            .type_params()
            .any(|own| own.ident == *name);
        let at_type = generated_at(ty.span());
        let (cfgs, runtime, ty) = (
            &argument.cfgs,
            placed_at(at_type, runtime),
            ty.to_token_stream(),
        );
        (is_named_like_one && !is_parameter).then(|| {
            quote_spanned!(at_type=> #(#cfgs)* {
                use #runtime::__private::NoRollback as _;
                #runtime::__private::commits_itself(|transaction: #ty| transaction.rollback());
            })
        })
    });
    quote!(#(#checks)*)
}
