//! Code that builds a key, borrowing its parts.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprReference, Path, Token, parse_quote, spanned::Spanned};

use super::names::{generated_at, local, placed_at};
use crate::validate::{Key, Part, Tags};

/// ```text
/// "shop:{id}"
/// { let mut key = KeyWriter::new(); key.literal("shop:"); key.part(&id); key.finish() }
/// ```
pub(crate) fn key(key: &Key, runtime: &Path) -> TokenStream {
    let writer = local("key");
    let method = match key.0.as_slice() {
        [_] => quote!(whole),
        [Part::Argument(_), ..] => quote!(argument),
        _ => quote!(part),
    };
    let steps = key.0.iter().map(|part| match part {
        Part::Text(text) => quote!(#writer.literal(#text);),
        Part::Type(ty) => quote!(#writer.type_name::<#ty>();),
        Part::Value(value) => {
            let value = borrowed(value);
            quote!(#writer.#method(#value);)
        }
        Part::Argument(argument) => {
            let (cfgs, name) = (&argument.cfgs, &argument.name);
            let allowance = name
                .to_string()
                .starts_with('_')
                .then(|| quote!(#[allow(clippy::used_underscore_binding)]));
            let value = borrowed(&parse_quote!(#name));
            quote!(#(#cfgs)* #allowance #writer.#method(#value);)
        }
    });
    quote!({
        let mut #writer = #runtime::__private::KeyWriter::new();
        #(#steps)*
        #writer.finish()
    })
}

/// An expression may be a typed tag, which only the compiler can tell.
fn tag(tag: &Key, runtime: &Path) -> TokenStream {
    let [Part::Value(value)] = &tag.0[..] else {
        return key(tag, runtime);
    };
    let value = borrowed(value);
    quote!({
        use #runtime::__private::tags::*;
        (&&#runtime::__private::TagValue(#value)).tag()
    })
}

/// An array or a `Vec` of keys.
pub(super) fn tags(tags: &Tags, runtime: &Path) -> TokenStream {
    match tags {
        Tags::Listed(tags) => {
            let tags = tags.iter().map(|name| tag(name, runtime));
            quote!([#(#tags),*])
        }
        Tags::Computed(tags) => {
            let at_tags = generated_at(tags.span());
            let runtime = placed_at(at_tags, runtime);
            // A variable or a field is only borrowed, because the body may need it too.
            let is_place = matches!(
                crate::tokens::ungrouped(tags),
                Expr::Path(_) | Expr::Field(_)
            );
            let borrowing = is_place.then(|| quote_spanned!(at_tags=> .iter()));
            quote_spanned!(at_tags=> #runtime::__private::keys_of_tags(#tags #borrowing))
        }
    }
}

pub(super) fn tagged_key(entry: &Key, declared: &Tags, runtime: &Path) -> TokenStream {
    let entry = key(entry, runtime);
    if matches!(declared, Tags::Listed(tags) if tags.is_empty()) {
        return quote!(<#runtime::TaggedKey as ::core::convert::From<_>>::from(#entry));
    }
    let tags = tags(declared, runtime);
    quote!(#runtime::Key::tagged(#entry, #tags))
}

/// `&value`, placed on the value so that a trait error points there.
pub(super) fn borrowed(value: &Expr) -> TokenStream {
    let reference = ExprReference {
        attrs: Vec::new(),
        and_token: Token![&](value.span()),
        mutability: None,
        expr: Box::new(value.clone()),
    };
    reference.into_token_stream()
}
