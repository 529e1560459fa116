//! The options of `#[redis_evict]`.

use proc_macro2::Span;
use quote::ToTokens;
use syn::{Error, Expr, Pat, Type, parse_quote_spanned, spanned::Spanned};

use super::{
    Common, Key, Part, Prefix, Tags,
    caching::{Batch, batch},
    key::{Scope, free_key, tag_list},
    settings::error_rule,
};
use crate::{
    parse::{Function, Given, Options},
    tokens,
};

pub(crate) struct Eviction {
    pub(crate) common: Common,
    pub(crate) victims: Vec<Victims>,
    pub(crate) batch: Option<Batch>,
    pub(crate) unless_err: Option<Expr>,
}

pub(crate) enum Victims {
    Key(Prefix, Key),
    Prefix(Prefix),
    Tags(Tags),
    /// The same, once the pattern is bound to the body's value.
    TagsOfValue(Pat, Tags),
    /// Something that iterates over typed entries.
    Entries(Expr),
    /// The same, once the pattern is bound to the body's value.
    EntriesOfValue(Pat, Expr),
}

pub(crate) fn eviction(mut options: Options, function: &Function) -> syn::Result<Eviction> {
    let mut scope = Scope::of(function);
    let batch = batch(&mut options, &mut scope)?;
    let mut victims = Vec::from_iter(by_prefix(&mut options, &scope)?);
    for (name, is_one) in [("entry", true), ("entries", false)] {
        victims.extend(
            options
                .take(name)
                .map(|given| typed(&given, is_one))
                .transpose()?,
        );
    }
    if let Some(tags) = options.take("tags") {
        victims.push(
            match of_value(&tags.value, "tags = |order| [Tenant(order.tenant)]")? {
                Some((value, tags)) => {
                    Victims::TagsOfValue(value.clone(), tag_list(tags, free_key)?)
                }
                None => Victims::Tags(tag_list(&tags.value, |tag| {
                    scope.template_or_expression(tag)
                })?),
            },
        );
    }
    if victims.is_empty() {
        let message = "say what to evict: `entry`, `entries`, `prefix` with `key`, `prefix` with `all`, or `tags`";
        return Err(Error::new(Span::call_site(), message));
    }
    if let Some(Batch { element, .. }) = &batch {
        let uses_element = |victims: &Victims| match victims {
            Victims::Key(_, key) => key.mentions(element),
            Victims::Tags(tags) => tags.mention(element),
            Victims::Entries(entries) => tokens::mentions(entries, element),
            Victims::Prefix(_) | Victims::TagsOfValue(..) | Victims::EntriesOfValue(..) => false,
        };
        if !victims.iter().any(uses_element) {
            let message = format!(
                "nothing that is evicted uses `{element}`: add it to `key`, `entry` or `tags`"
            );
            return Err(Error::new(element.span(), message));
        }
    }
    if let Some(error) = victims
        .iter()
        .find_map(|victims| list_as_key(victims, function))
    {
        return Err(error);
    }
    Ok(Eviction {
        unless_err: error_rule(options.take("unless_err"))?,
        common: super::common(&mut options),
        victims,
        batch,
    })
}

fn by_prefix(options: &mut Options, scope: &Scope<'_>) -> syn::Result<Option<Victims>> {
    let refuse = |span, message| Err(Error::new(span, message));
    match (
        options.take("prefix"),
        options.take("key"),
        options.flag("all"),
    ) {
        (_, Some(_), Some(all)) => refuse(
            all.span(),
            "`all` evicts every key of the prefix; remove it or `key`",
        ),
        (Some(prefix), Some(key), None) => Ok(Some(Victims::Key(
            super::prefix(prefix)?,
            scope.key(&key.value)?,
        ))),
        (Some(prefix), None, Some(_)) => Ok(Some(Victims::Prefix(super::prefix(prefix)?))),
        (Some(prefix), None, None) => refuse(
            prefix.name.span(),
            "say what to evict from this prefix: add `key = \"{id}\"`, or `all`",
        ),
        (None, None, None) => Ok(None),
        (None, Some(Given { name, .. }), _) | (None, _, Some(name)) => refuse(
            name.span(),
            "add the `prefix` of the cached function whose entries should be evicted",
        ),
    }
}

fn typed(given: &Given<Expr>, is_one: bool) -> syn::Result<Victims> {
    let list = |entries: &Expr| {
        if is_one {
            parse_quote_spanned!(entries.span()=> [#entries])
        } else {
            entries.clone()
        }
    };
    Ok(
        match of_value(&given.value, "entry = |order| OrderEntry { id: order.id }")? {
            Some((value, entries)) => Victims::EntriesOfValue(value.clone(), list(entries)),
            None => Victims::Entries(list(&given.value)),
        },
    )
}

/// The pattern and the body, if the option is a closure.
fn of_value<'a>(option: &'a Expr, example: &str) -> syn::Result<Option<(&'a Pat, &'a Expr)>> {
    let Expr::Closure(closure) = tokens::ungrouped(option) else {
        return Ok(None);
    };
    let [value] = Vec::from_iter(&closure.inputs)[..] else {
        let message = format!("this closure takes the body's value, as in `{example}`");
        return Err(Error::new_spanned(option, message));
    };
    Ok(Some((value, &closure.body)))
}

/// `key = ids` names one entry, whose key is the whole list. That is rarely meant.
fn list_as_key(victims: &Victims, function: &Function) -> Option<Error> {
    let Victims::Key(_, Key(parts)) = victims else {
        return None;
    };
    let [Part::Value(Expr::Path(path))] = &parts[..] else {
        return None;
    };
    let mut arguments = function.arguments.iter();
    let argument = arguments.find(|argument| path.path.is_ident(&argument.name))?;
    let name = &argument.name;
    let message = format!(
        "this would evict one entry, whose key is the whole list. For an entry of each element write \
         `batch = id in {name}, key = id`; if the whole list is the key, write `key = &{name}`"
    );
    is_list(&argument.ty).then(|| Error::new(path.span(), message))
}

fn is_list(ty: &Type) -> bool {
    match ty {
        Type::Group(group) => is_list(&group.elem),
        Type::Reference(reference) => is_list(&reference.elem),
        Type::Slice(slice) => slice.elem.to_token_stream().to_string() != "u8",
        Type::Path(path) => path.path.segments.last().is_some_and(|last| {
            let is_bytes = last.arguments.to_token_stream().to_string() == "< u8 >";
            !is_bytes
                && ["Vec", "VecDeque", "HashSet", "BTreeSet"]
                    .iter()
                    .any(|name| last.ident == name)
        }),
        _ => false,
    }
}
