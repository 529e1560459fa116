//! An attribute that checks a permission, as web frameworks have them.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Starts the function's body with a check of its argument `is_admin`.
#[proc_macro_attribute]
pub fn admin_only(_: TokenStream, function: TokenStream) -> TokenStream {
    let mut tokens: Vec<_> = function.into_iter().collect();
    let mut body: TokenStream = "assert!(is_admin);".parse().unwrap_or_default();
    body.extend(tokens.pop());
    tokens.push(TokenTree::Group(Group::new(Delimiter::Brace, body)));
    tokens.into_iter().collect()
}
