//! The options of `#[redis_cache]` and `#[redis_put]`.

use proc_macro2::{Ident, Span};
use syn::{Error, Expr, GenericParam, parse_quote};

use super::{
    Common, Key, Prefix, Tags,
    ahead::{Copies, copies},
    key::{Scope, declared_tags},
    settings::{Setting, error_rule, settings},
};
use crate::{
    parse::{Argument, Attribute, Function, Given, OPTIONS_OF_EITHER, Options},
    tokens,
};

pub(crate) struct Caching {
    pub(crate) common: Common,
    pub(crate) naming: Naming,
    pub(crate) settings: Vec<Setting>,
    pub(crate) batch: Option<Batch>,
    /// A reader's `stale_if`, or a put's `unless_err`.
    pub(crate) error_rule: Option<Expr>,
    /// With `refresh_ahead`.
    pub(crate) copies: Option<Copies>,
}

/// How a function names its entries.
pub(crate) enum Naming {
    Text {
        /// `None` for the function's own path.
        prefix: Option<Prefix>,
        key: Key,
        tags: Tags,
    },
    Typed {
        entry: Expr,
        /// The options that the entry mustn't declare too, each with its place in [`OPTIONS_OF_EITHER`].
        own_options: Vec<(Ident, usize)>,
    },
}

pub(crate) struct Batch {
    pub(crate) element: Ident,
    pub(crate) list: Argument,
}

impl Caching {
    pub(crate) fn covers_errors(&self) -> bool {
        let is_stale =
            |setting: &Setting| matches!(setting, Setting::Time(name, _) if name == "stale");
        self.error_rule.is_some() || self.copies.is_some() || self.settings.iter().any(is_stale)
    }
}

pub(crate) fn caching(mut options: Options, function: &Function) -> syn::Result<Caching> {
    if options.attribute == Attribute::Cache {
        super::order::refuse_rewritten_body(function)?;
    }
    let mut scope = Scope::of(function);
    let batch = batch(&mut options, &mut scope)?;
    let naming = match options.take("entry") {
        Some(entry) => typed(entry.value, &options, batch.as_ref())?,
        None => text(&mut options, scope, batch.as_ref())?,
    };
    if let (Some(stale_if), None, Naming::Text { .. }) =
        (options.flag("stale_if"), options.flag("stale"), &naming)
    {
        let message =
            "`stale_if` chooses the errors that a stale value covers: add `stale = \"1h\"`";
        return Err(Error::new(stale_if.span(), message));
    }
    let copies = options
        .flag("refresh_ahead")
        .map(|name| copies(&name, batch.is_some(), function));
    let rule = options
        .take("stale_if")
        .or_else(|| options.take("unless_err"));
    let (copies, error_rule) = (copies.transpose()?, error_rule(rule)?);
    let mut settings = settings(&mut options)?;
    if options.attribute == Attribute::Cache
        && tokens::mentions(&function.body, &parse_quote!(depends_on))
    {
        settings.push(Setting::KnownToDepend);
    }
    Ok(Caching {
        copies,
        error_rule,
        settings,
        common: super::common(&mut options),
        naming,
        batch,
    })
}

fn typed(entry: Expr, options: &Options, batch: Option<&Batch>) -> syn::Result<Naming> {
    let shared = ["prefix", "key", "skip", "tags", "version", "codec"];
    if let Some(name) = shared.into_iter().find_map(|name| options.flag(name)) {
        let message = format!(
            "`{name}` can't go with `entry`: every function must agree on it, so the entry's declaration decides it"
        );
        return Err(Error::new(name.span(), message));
    }
    if matches!(tokens::ungrouped(&entry), Expr::Closure(_)) {
        let message = "the entry must be known before the body runs: write it from the arguments, as in `entry = OrderEntry { id }`";
        return Err(Error::new_spanned(entry, message));
    }
    if let Some(Batch { element, .. }) =
        batch.filter(|each| !tokens::mentions(&entry, &each.element))
    {
        let message =
            format!("each `{element}` is an entry of its own, so `entry` must use `{element}`");
        return Err(Error::new_spanned(entry, message));
    }
    let own = |(place, name): (usize, &str)| Some((options.flag(name)?, place));
    let own_options = OPTIONS_OF_EITHER
        .into_iter()
        .enumerate()
        .filter_map(own)
        .collect();
    Ok(Naming::Typed { entry, own_options })
}

fn text(options: &mut Options, mut scope: Scope<'_>, batch: Option<&Batch>) -> syn::Result<Naming> {
    let function = scope.function;
    let prefix = options.take("prefix").map(super::prefix).transpose()?;
    let given_key = options.take("key");
    if options.attribute == Attribute::Put && (prefix.is_none() || given_key.is_none()) {
        let message = "`#[redis_put]` needs the `entry`, or the `prefix` and `key`, of the cached function whose entry it replaces";
        return Err(Error::new(Span::call_site(), message));
    }
    let tags = declared_tags(options.take("tags").as_ref(), |tag| {
        scope.template_or_expression(tag)
    })?;
    let key = match (&given_key, options.skip.take()) {
        (Some(_), Some(skip)) => {
            let message = "`skip` makes the key from the other arguments; remove it or `key`";
            return Err(Error::new(skip.name.span(), message));
        }
        (Some(given), None) => scope.key(&given.value)?,
        (None, skip) => scope.default_key(
            &skip.map_or(Vec::new(), |skip| skip.value),
            batch.map(|each| &each.element),
        )?,
    };
    if let (Some(Batch { element, list }), Some(given)) = (batch, &given_key)
        && (!key.mentions(element) || key.mentions(&list.name))
    {
        let message = format!(
            "each `{element}` is an entry of its own, so the key must use `{element}` and not `{}`",
            list.name
        );
        return Err(Error::new_spanned(&given.value, message));
    }
    if prefix.is_some() {
        require_generics_in(&key, function)?;
    }
    Ok(Naming::Text { prefix, key, tags })
}

/// Also puts the element in the list's place in the scope.
pub(super) fn batch(options: &mut Options, scope: &mut Scope<'_>) -> syn::Result<Option<Batch>> {
    let Some(Given { value: each, .. }) = options.batch.take() else {
        return Ok(None);
    };
    if scope
        .names
        .iter()
        .any(|argument| argument.name == each.element)
    {
        let message = format!(
            "`{}` is an argument already; give the element another name",
            each.element
        );
        return Err(Error::new(each.element.span(), message));
    }
    let Some(argument) = scope
        .names
        .iter_mut()
        .find(|argument| argument.name == each.list)
    else {
        let message = format!(
            "`{}` is not an argument; name the `Vec` or slice of ids",
            each.list
        );
        return Err(Error::new(each.list.span(), message));
    };
    let list = argument.clone();
    argument.name = each.element.clone();
    Ok(Some(Batch {
        element: each.element,
        list,
    }))
}

/// The default prefix tells `load::<User>` from `load::<Order>`. One that is given doesn't.
fn require_generics_in(key: &Key, function: &Function) -> syn::Result<()> {
    for parameter in &function.generics().params {
        let name = match parameter {
            GenericParam::Type(own) => &own.ident,
            GenericParam::Const(own) => &own.ident,
            GenericParam::Lifetime(_) => continue,
        };
        if !function.parameters_mention(name) && !key.mentions(name) {
            let message = format!(
                "calls of `{}` with different `{name}` would share an entry; add `{{{name}}}` to `key`",
                function.name()
            );
            return Err(Error::new(name.span(), message));
        }
    }
    Ok(())
}
