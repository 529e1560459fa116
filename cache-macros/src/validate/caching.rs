//! The options of `#[redis_cache]` and `#[redis_put]`.

use proc_macro2::{Ident, Span};
use syn::{Error, Expr, GenericParam, Type};

use super::{Common, Key, Prefix, Time, key::Scope};
use crate::{
    parse::{Argument, Attribute, Function, Given, Options},
    tokens,
};

pub(crate) struct Caching {
    pub(crate) common: Common,
    /// `None` for the function's own path.
    pub(crate) prefix: Option<Prefix>,
    pub(crate) key: Key,
    pub(crate) tags: Vec<Key>,
    pub(crate) settings: Vec<Setting>,
    pub(crate) batch: Option<Batch>,
}

/// An option that becomes a call on the runtime's `Options`, named as its method is.
pub(crate) enum Setting {
    Time(Ident, Time),
    Value(Ident, Expr),
    Codec(Type),
}

pub(crate) struct Batch {
    pub(crate) element: Ident,
    pub(crate) list: Argument,
}

impl Caching {
    pub(crate) fn serves_stale(&self) -> bool {
        self.settings
            .iter()
            .any(|setting| matches!(setting, Setting::Time(name, _) if name == "stale"))
    }
}

pub(crate) fn caching(mut options: Options, function: &Function) -> syn::Result<Caching> {
    let prefix = options.take("prefix").map(super::prefix).transpose()?;
    let given_key = options.take("key");
    if options.attribute == Attribute::Put && (prefix.is_none() || given_key.is_none()) {
        let message = "`#[redis_put]` needs the `prefix` and `key` of the cached function whose entry it replaces";
        return Err(Error::new(Span::call_site(), message));
    }

    let mut scope = Scope::of(function);
    let batch = batch(&mut options, &mut scope)?;
    let key = match (&given_key, &function.receiver) {
        (Some(given), _) => scope.key(&given.value)?,
        (None, None) => scope.default_key(),
        (None, Some(receiver)) => {
            let message = "a method needs `key`, because its result may depend on `self`: \
                           name what does, as in `key = \"{self.tenant}:{id}\"`";
            return Err(Error::new(receiver.span(), message));
        }
    };
    if let (Some(Batch { element, list }), Some(given)) = (&batch, &given_key)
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
    Ok(Caching {
        tags: options
            .take("tags")
            .map(|tags| scope.tags(&tags))
            .transpose()?
            .unwrap_or_default(),
        settings: settings(&mut options)?,
        common: super::common(&mut options),
        prefix,
        key,
        batch,
    })
}

/// Also puts the element in the list's place in the scope.
fn batch(options: &mut Options, scope: &mut Scope<'_>) -> syn::Result<Option<Batch>> {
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
            "`{}` is no argument; name the `Vec` or slice of ids",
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

fn settings(options: &mut Options) -> syn::Result<Vec<Setting>> {
    let mut settings = Vec::new();
    let mut fixed_ttl = Some(std::time::Duration::from_mins(5));
    if let Some(given) = options.take("ttl") {
        fixed_ttl = None;
        let name = given.name.clone();
        settings.push(if is_closure(&given.value) {
            Setting::Value(Ident::new("ttl_with", name.span()), given.value)
        } else {
            let ttl = Time::above_zero(
                given,
                "nothing would be stored. For a long life, write one, as in `\"30d\"`",
            )?;
            if let Time::Fixed(ttl) = ttl {
                fixed_ttl = Some(ttl);
            }
            Setting::Time(name, ttl)
        });
    }
    if let Some(given) = options.take("none_ttl") {
        settings.push(Setting::Time(given.name.clone(), Time::new(given)?));
    }
    if let Some(given) = options.take("jitter") {
        let too_long = Error::new_spanned(
            &given.value,
            "`jitter` is taken off the `ttl`, so it must be shorter",
        );
        match (given.name.clone(), Time::above_zero(given, "leave it out")?) {
            (_, Time::Fixed(jitter)) if fixed_ttl.is_some_and(|ttl| jitter >= ttl) => {
                return Err(too_long);
            }
            (name, jitter) => settings.push(Setting::Time(name, jitter)),
        }
    }
    for given in ["stale", "local"]
        .into_iter()
        .filter_map(|name| options.take(name))
    {
        settings.push(Setting::Time(
            given.name.clone(),
            Time::above_zero(given, "leave it out")?,
        ));
    }
    settings.extend(expression(
        options.take("condition"),
        |value| !is_closure(value) && tokens::string(value).is_none(),
        "a `bool` expression over the arguments, as in `condition = id > 0`",
    )?);
    settings.extend(expression(
        options.take("unless"),
        |value| matches!(tokens::ungrouped(value), Expr::Closure(_) | Expr::Path(_)),
        "a closure over the value, as in `unless = |list| list.is_empty()`",
    )?);
    settings.extend(expression(
        options.take("version"),
        |value| tokens::literal(value).is_none_or(|lit| matches!(lit, syn::Lit::Int(_))),
        "a whole number, as in `version = 2`",
    )?);
    settings.extend(
        options
            .codec
            .take()
            .map(|given| Setting::Codec(given.value)),
    );
    Ok(settings)
}

fn expression(
    given: Option<Given<Expr>>,
    is_valid: fn(&Expr) -> bool,
    form: &str,
) -> syn::Result<Option<Setting>> {
    match given {
        Some(Given { name, value }) if !is_valid(&value) => {
            Err(Error::new_spanned(value, format!("`{name}` is {form}")))
        }
        given => Ok(given.map(|Given { name, value }| Setting::Value(name, value))),
    }
}

fn is_closure(value: &Expr) -> bool {
    matches!(tokens::ungrouped(value), Expr::Closure(_))
}
