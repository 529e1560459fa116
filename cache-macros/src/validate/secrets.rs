//! Keeping passwords and tokens out of the names of keys, which show in `SCAN` and in the slow log.

use quote::ToTokens;
use syn::{Error, ext::IdentExt, parse_quote};

use crate::{parse::Argument, tokens};

const SECRETS: [&str; 8] = [
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "jwt",
];

/// A name that ends in one of these says something about a secret, and isn't one.
const HARMLESS_ENDS: [&str; 9] = [
    "id", "ids", "name", "count", "type", "kind", "len", "length", "limit",
];

/// For an argument that a default key is about to hold.
pub(super) fn refuse_secret(Argument { name, ty, .. }: &Argument) -> syn::Result<()> {
    let spelling = name
        .unraw()
        .to_string()
        .to_lowercase()
        .replace("api_key", "apikey");
    let words: Vec<_> = spelling
        .split('_')
        .filter(|word| !word.is_empty())
        .collect();
    let type_text = ty.to_token_stream().to_string();
    // `max_tokens: u32` is a count.
    let is_number = type_text.starts_with(['u', 'i'])
        && (type_text[1..].parse::<u8>().is_ok() || &type_text[1..] == "size");
    let is_secret = |word: &&str| {
        SECRETS.contains(word)
            || !is_number
                && word
                    .strip_suffix('s')
                    .is_some_and(|one| SECRETS.contains(&one))
    };
    if !words.iter().any(is_secret)
        || words
            .last()
            .is_some_and(|last| HARMLESS_ENDS.contains(last))
        || type_text == "bool"
        || tokens::mentions(ty, &parse_quote!(Hashed))
    {
        return Ok(());
    }
    let message = format!(
        "`{name}` is named like a secret, and would stand in the key's name for anyone who can list keys. \
         Write `key = Hashed({name})` with the other arguments that matter, or an explicit `key` that holds it if it is no secret"
    );
    Err(Error::new(name.span(), message))
}
