//! The expressions that the expansions are put together from.

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{quote, quote_spanned};
use syn::{
    Expr, Path, Type, parse_quote,
    spanned::Spanned,
    visit_mut::{self, VisitMut},
};

use super::{
    key::{borrowed, tags},
    names::{generated_at, local, placed_at},
};
use crate::{
    parse::Function,
    validate::{Common, Prefix, Setting, Time},
};

/// What becomes of the body's `Err`.
#[derive(Clone, Copy)]
pub(super) enum Errors {
    Returned,
    /// A stale value may be served instead.
    Covered,
    /// Only the entry's declaration knows.
    PerhapsCovered,
}

/// How the function's output splits into a value and an error.
pub(super) fn output(function: &Function, errors: Errors, runtime: &Path) -> TokenStream {
    let output = nameable(&function.output);
    let probe = quote!(#runtime::__private::Probe::<#output>::NEW);
    if matches!(output, Type::Infer(_)) {
        return quote!(#runtime::__private::outputs::NoError::output(&#probe));
    }
    let method = match errors {
        Errors::Returned => quote!(output),
        Errors::Covered => quote!(stale_output),
        Errors::PerhapsCovered => quote!(entry_output),
    };
    quote!({
        use #runtime::__private::outputs::*;
        (&&&&#probe).#method()
    })
}

/// The user's statements as a future. The `return` that is never taken gives `?` and coercions their type.
pub(super) fn body(function: &Function, prelude: &TokenStream, runtime: &Path) -> TokenStream {
    let (output, statements, never) = (
        nameable(&function.output),
        &function.body.stmts,
        fake_return(),
    );
    quote!(async move {
        if let ::core::option::Option::Some(#never) = #runtime::__private::nothing::<#output>() {
            return #never;
        }
        #prelude
        { #(#statements)* }
    })
}

/// The variable of the `return` that is never taken. Its name also tells `nesting` which futures are ours.
pub(super) fn fake_return() -> Ident {
    local("cache_fake_return")
}

/// With `_` for each `impl Trait`, which an expression can't name.
fn nameable(ty: &Type) -> Type {
    struct Infer;
    impl VisitMut for Infer {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match ty {
                Type::ImplTrait(_) => *ty = parse_quote!(_),
                _ => visit_mut::visit_type_mut(self, ty),
            }
        }
    }
    let mut ty = ty.clone();
    Infer.visit_type_mut(&mut ty);
    ty
}

pub(super) fn site(name: Option<&Prefix>, runtime: &Path) -> TokenStream {
    let prefix = name.map(|name| prefix(name, runtime)).map_or_else(
        // A closure's name holds its function's path, `Self` type and type arguments.
        || quote!(OfFunction(
            ::core::any::type_name_of_val(&|| ()),
            &#runtime::__private::Origin { module: ::core::module_path!(), line: ::core::line!(), column: ::core::column!() },
        )),
        |name| quote!(Named(#name)),
    );
    quote!(#runtime::__private::Site::new(#runtime::__private::Prefix::#prefix))
}

pub(super) fn cache_choice(common: &Common) -> TokenStream {
    let runtime = &common.runtime;
    let chosen = common.cache.as_ref().map(borrowed);
    chosen.map_or_else(
        || quote!(::core::option::Option::None),
        |cache| quote!(#runtime::__private::chosen(#cache)),
    )
}

pub(super) fn prefix(prefix: &Prefix, runtime: &Path) -> TokenStream {
    match prefix {
        Prefix::Literal(text) => quote!(#text),
        Prefix::Constant(value) => {
            quote_spanned!(generated_at(value.span())=> const { #runtime::__private::checked_prefix(#value) })
        }
    }
}

/// Calls one of the runtime's checks of the return type on locals, so that its error is shown on that type.
pub(super) fn output_check(
    check: &str,
    arguments: &[&str],
    function: &Function,
    runtime: &Path,
) -> TokenStream {
    let at_output = generated_at(function.output.span());
    let check = Ident::new(check, at_output);
    let arguments = arguments
        .iter()
        .map(|name| Ident::new(&local(name).to_string(), at_output));
    let runtime = placed_at(at_output, runtime);
    quote_spanned!(at_output=> #runtime::__private::#check(#(&#arguments),*))
}

/// The rule is in a `Box`, and `borrow` goes before it.
pub(super) fn error_rule(rule: Option<&Expr>, borrow: &TokenStream, runtime: &Path) -> TokenStream {
    let Some(rule) = rule else {
        return quote!(::core::option::Option::None);
    };
    let at_rule = generated_at(rule.span());
    let (runtime, output) = (
        placed_at(at_rule, runtime),
        placed_at(at_rule, &local("output")),
    );
    quote_spanned!(at_rule=> ::core::option::Option::Some(#borrow #runtime::__private::error_rule(&#output, #rule)))
}

/// The name of the runtime's function that gives the default options. That of `lossy` needs no `PartialEq`.
pub(super) fn defaults(name: &str, settings: &[Setting]) -> String {
    if settings
        .iter()
        .any(|setting| matches!(setting, Setting::Lossy(_)))
    {
        format!("lossy_{name}")
    } else {
        name.into()
    }
}

pub(super) fn options(settings: &[Setting], defaults: TokenStream, runtime: &Path) -> TokenStream {
    settings
        .iter()
        .fold(defaults, |options, setting| match setting {
            Setting::ValueTags(pattern, of_value) => {
                let tags = tags(of_value, runtime);
                quote!(#options.value_tags(|#pattern| ::core::convert::From::from(#tags)))
            }
            Setting::Lossy(name) => quote!(#options.#name(true)),
            Setting::KnownToDepend => quote!(#options.known_to_depend()),
            Setting::Value(method, value) => quote!(#options.#method(#value)),
            Setting::Codec(codec) => quote!(#options.codec::<#codec>()),
            Setting::Time(method, time) => {
                // An unmet bound is shown on the option's name only if that is generated like the rest of the call.
                let method = Ident::new(&method.to_string(), generated_at(method.span()));
                let time = duration(time);
                quote_spanned!(method.span()=> #options.#method(#time))
            }
        })
}

fn duration(time: &Time) -> TokenStream {
    match time {
        Time::Computed(value) => quote!(#value),
        Time::Fixed(duration) => {
            let millis = Literal::u128_unsuffixed(duration.as_millis());
            quote!(::core::time::Duration::from_millis(#millis))
        }
    }
}
