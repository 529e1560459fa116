//! The options of `#[redis_evict]`.

use proc_macro2::Span;
use syn::Error;

use super::{Common, Key, Prefix, key::Scope};
use crate::parse::{Function, Options};

pub(crate) struct Eviction {
    pub(crate) common: Common,
    /// A prefix, and one of its keys or else all of them.
    pub(crate) entries: Option<(Prefix, Option<Key>)>,
    pub(crate) tags: Vec<Key>,
}

pub(crate) fn eviction(mut options: Options, function: &Function) -> syn::Result<Eviction> {
    let scope = Scope::of(function);
    let tags = options
        .take("tags")
        .map(|tags| scope.tags(&tags))
        .transpose()?
        .unwrap_or_default();
    let refuse = |span, message| Err(Error::new(span, message));
    let entries = match (
        options.take("prefix"),
        options.take("key"),
        options.all.take(),
    ) {
        (_, Some(_), Some(all)) => {
            return refuse(
                all.span(),
                "`all` evicts every key of the prefix; remove it or `key`",
            );
        }
        (Some(prefix), Some(key), None) => {
            Some((super::prefix(prefix)?, Some(scope.key(&key.value)?)))
        }
        (Some(prefix), None, Some(_)) => Some((super::prefix(prefix)?, None)),
        (Some(prefix), None, None) => {
            return refuse(
                prefix.name.span(),
                "say what to evict from this prefix: add `key = \"{id}\"`, or `all`",
            );
        }
        (None, None, None) if !tags.is_empty() => None,
        (None, None, None) => {
            return refuse(
                Span::call_site(),
                "say what to evict: `prefix` with `key`, `prefix` with `all`, or `tags`",
            );
        }
        (None, key, all) => {
            let span = key
                .map(|key| key.name)
                .or(all)
                .map_or_else(Span::call_site, |name| name.span());
            return refuse(
                span,
                "add the `prefix` of the cached function whose entries are to go",
            );
        }
    };
    Ok(Eviction {
        common: super::common(&mut options),
        entries,
        tags,
    })
}
