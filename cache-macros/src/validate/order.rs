//! Finding an attribute above `#[redis_cache]` that has put code of its own into the body.
//!
//! A check of permissions there would run only on a miss. The compiler has removed that attribute by now, but the
//! tokens that it made still point to its text.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::Error;

use crate::parse::Function;

/// These add nothing that a hit mustn't skip. The last two are async-graphql's.
const HARMLESS: [&str; 5] = [
    "instrument",
    "async_trait",
    "async_recursion",
    "Object",
    "ComplexObject",
];

/// Names that only this crate's attributes and `#[instrument]` make. They give those away under any other name.
const HARMLESS_MARKS: [&str; 2] = ["__cache_fake_return", "__tracing_attr_span"];

pub(super) fn refuse_rewritten_body(function: &Function) -> syn::Result<()> {
    let (mut found, mut marked) = (Vec::new(), Vec::new());
    collect(function.body.to_token_stream(), &mut found, &mut marked);
    let is_harmless = |text: &str| HARMLESS.contains(&name_in(text));
    match found
        .iter()
        .find(|(text, _)| !marked.contains(text) && !is_harmless(text))
    {
        None => Ok(()),
        Some((text, span)) => Err(Error::new(
            *span,
            format!(
                "`#[{}]` has added its code to the body, which a hit doesn't run: a check there would let \
                 every caller have the cached value. Swap the two, so that `#[redis_cache]` stands above it, \
                 or move the cached part into a function of its own",
                name_in(text)
            ),
        )),
    }
}

/// Notes the text of each attribute that has made a name, and which of them have a harmless mark.
fn collect(tokens: TokenStream, found: &mut Vec<(String, Span)>, marked: &mut Vec<String>) {
    for token in tokens {
        match token {
            TokenTree::Group(group) => collect(group.stream(), found, marked),
            TokenTree::Ident(ident) => match ident
                .span()
                .source_text()
                .filter(|text| text.starts_with("#["))
            {
                Some(text) if HARMLESS_MARKS.iter().any(|mark| ident == mark) => marked.push(text),
                Some(text) if found.iter().all(|(known, _)| *known != text) => {
                    found.push((text, ident.span()));
                }
                _ => {}
            },
            _ => {}
        }
    }
}

/// The last part of an attribute's path.
fn name_in(text: &str) -> &str {
    let path = text[2..].split(['(', ']', '=']).next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or_default().trim()
}
