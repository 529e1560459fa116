//! Keys and tags: what their placeholders stand for.

use proc_macro2::{Ident, Span};
use quote::quote;
use syn::{Error, Expr, GenericParam, LitStr, ext::IdentExt, parse_quote, parse_quote_spanned};

use crate::{
    parse::{
        Argument, Function, Given,
        template::{self, Piece},
    },
    tokens,
};

const MAX_TAGS: usize = 32;

pub(crate) struct Key(pub(crate) Vec<Part>);

pub(crate) enum Part {
    Text(String),
    Value(Expr),
    /// In a default key. It brings its own separator, because it may be compiled out.
    Argument(Argument),
    Type(Ident),
}

pub(crate) enum Tags {
    /// Templates and typed tags may be mixed.
    Listed(Vec<Key>),
    /// Something that iterates over typed tags or keys.
    Computed(Expr),
}

/// The names that a placeholder can use.
pub(super) struct Scope<'a> {
    pub(super) function: &'a Function,
    /// The arguments, with a batch's element in place of its list.
    pub(super) names: Vec<Argument>,
}

impl Key {
    pub(super) fn mentions(&self, name: &Ident) -> bool {
        self.0.iter().any(|part| match part {
            Part::Text(_) => false,
            Part::Value(value) => tokens::mentions(value, name),
            Part::Argument(Argument { name: own, .. }) | Part::Type(own) => own == name,
        })
    }

    pub(super) fn joined(parts: impl Iterator<Item = Part>) -> Self {
        Self(
            parts
                .flat_map(|part| [Part::Text(":".into()), part])
                .skip(1)
                .collect(),
        )
    }
}

impl Tags {
    pub(super) fn mention(&self, name: &Ident) -> bool {
        match self {
            Self::Listed(tags) => tags.iter().any(|tag| tag.mentions(name)),
            Self::Computed(tags) => tokens::mentions(tags, name),
        }
    }
}

/// A key outside any attribute, whose placeholders are the names around it.
pub(crate) fn free_key(key: &Expr) -> syn::Result<Key> {
    build(key, |name, literal| Ok(by_spelling(name, literal.span())))
}

/// `key` reads one element of a list that is written out.
pub(super) fn tag_list(tags: &Expr, key: impl Fn(&Expr) -> syn::Result<Key>) -> syn::Result<Tags> {
    let listed: Vec<_> = match tokens::ungrouped(tags) {
        Expr::Array(list) => list.elems.iter().collect(),
        one if tokens::string(one).is_some() => vec![one],
        Expr::Closure(_) => {
            let message = "`tags` are written from the arguments, with no closure. For tags from the value, write `value_tags = |value| …`";
            return Err(Error::new_spanned(tags, message));
        }
        Expr::Lit(_) | Expr::Tuple(_) => {
            let message = "tags are a list, as in `[\"shop:{shop}\", Tenant(id)]`, or anything that iterates over typed tags or `key!`s";
            return Err(Error::new_spanned(tags, message));
        }
        _ => return Ok(Tags::Computed(tags.clone())),
    };
    listed
        .into_iter()
        .map(key)
        .collect::<Result<_, _>>()
        .map(Tags::Listed)
}

/// An entry's own `tags`, whose tokens are stored in its stamp.
pub(super) fn declared_tags(
    given: Option<&Given<Expr>>,
    key: impl Fn(&Expr) -> syn::Result<Key>,
) -> syn::Result<Tags> {
    let Some(Given { value, .. }) = given else {
        return Ok(Tags::Listed(Vec::new()));
    };
    match tag_list(value, key)? {
        Tags::Listed(tags) if tags.len() > MAX_TAGS => {
            let message = format!(
                "an entry can have {MAX_TAGS} `tags` at most; for more, call `depends_on` in the body"
            );
            Err(Error::new_spanned(value, message))
        }
        tags => Ok(tags),
    }
}

impl<'a> Scope<'a> {
    pub(super) fn of(function: &'a Function) -> Self {
        let names = function.arguments.clone();
        Self { function, names }
    }

    /// Every argument but those that are skipped.
    pub(super) fn default_key(
        &mut self,
        skipped: &[Ident],
        element: Option<&Ident>,
    ) -> syn::Result<Key> {
        let (receiver, arguments): (Vec<_>, Vec<_>) = skipped
            .iter()
            .partition(|name| matches!(name.to_string().as_str(), "self" | "__self"));
        if let (Some(own), []) = (&self.function.receiver, &receiver[..]) {
            let message = "a method needs `key`, because its result may depend on `self`: \
                           name what does, as in `key = \"{self.tenant}:{id}\"`. If nothing does, write `skip(self)`";
            return Err(Error::new(own.span(), message));
        }
        for name in arguments {
            let count = self.names.len();
            self.names
                .retain(|argument| argument.name.unraw() != name.unraw());
            if self.names.len() == count || element == Some(name) {
                let message =
                    format!("`{name}` is not an argument that can be left out of the key");
                return Err(Error::new(name.span(), message));
            }
        }
        self.names
            .iter()
            .try_for_each(super::secrets::refuse_secret)?;
        Ok(Key(self
            .names
            .iter()
            .cloned()
            .map(Part::Argument)
            .collect()))
    }

    pub(super) fn key(&self, key: &Expr) -> syn::Result<Key> {
        if let Some(literal) = tokens::string(key) {
            self.refuse_missing_braces(literal, &literal.value())?;
        }
        self.template_or_expression(key)
    }

    pub(super) fn template_or_expression(&self, key: &Expr) -> syn::Result<Key> {
        if let Some(literal) = tokens::string(key) {
            // Spring writes `#id`, or `#p0` for the first argument.
            for after_hash in literal.value().split('#').skip(1) {
                let path = after_hash
                    .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.')
                    .next();
                let path = path.unwrap_or_default();
                let by_position = path
                    .strip_prefix(['p', 'a'])
                    .and_then(|n| self.names.get(n.parse::<usize>().ok()?));
                self.refuse_missing_braces(
                    literal,
                    &by_position.map_or(path.into(), |arg| arg.name.to_string()),
                )?;
            }
        }
        build(key, |name, literal| self.resolve(name, literal))
    }

    /// `path` was meant as a placeholder if it starts with an argument's name.
    fn refuse_missing_braces(&self, literal: &LitStr, path: &str) -> syn::Result<()> {
        let path = path.trim().trim_start_matches('$');
        let root = path.split('.').next().unwrap_or_default();
        if path.contains('{') || self.find(root).is_none() {
            return Ok(());
        }
        let message = format!(
            "this is plain text, the same for every call; write `{{{path}}}` for the value of `{path}`"
        );
        Err(Error::new(literal.span(), message))
    }

    fn find(&self, name: &str) -> Option<&Ident> {
        match name {
            "self" => self.function.receiver.as_ref(),
            _ => self
                .names
                .iter()
                .map(|argument| &argument.name)
                .find(|own| own.unraw() == name),
        }
    }

    fn resolve(&self, name: &str, literal: &LitStr) -> syn::Result<Part> {
        if let Some(own) = self.find(name) {
            let mut own = own.clone();
            own.set_span(own.span().located_at(literal.span()));
            return Ok(Part::Value(parse_quote!(#own)));
        }
        for parameter in &self.function.generics().params {
            match parameter {
                GenericParam::Type(own) if own.ident == name => {
                    return Ok(Part::Type(own.ident.clone()));
                }
                GenericParam::Const(syn::ConstParam { ident, .. }) if ident == name => {
                    return Ok(Part::Value(parse_quote!(#ident)));
                }
                _ => {}
            }
        }
        // `Self`, a constant, or a parameter of the `impl`, none of which an attribute can see.
        if name.starts_with(char::is_uppercase) {
            return Ok(by_spelling(name, literal.span()));
        }
        let receiver = self.function.receiver.iter().map(|_| "self".to_owned());
        let known: Vec<_> = receiver
            .chain(self.names.iter().map(|own| own.name.unraw().to_string()))
            .collect();
        let advice = if known.is_empty() {
            "the function has none".into()
        } else {
            format!("use `{}`", known.join("`, `"))
        };
        Err(Error::new(
            literal.span(),
            format!("`{{{name}}}` is not an argument; {advice}"),
        ))
    }
}

fn build(key: &Expr, resolve: impl Fn(&str, &LitStr) -> syn::Result<Part>) -> syn::Result<Key> {
    let Some(literal) = tokens::string(key) else {
        return Ok(match tokens::ungrouped(key) {
            // Taken apart, because building the tuple would move the arguments.
            Expr::Tuple(tuple) => Key::joined(tuple.elems.iter().cloned().map(Part::Value)),
            Expr::Closure(_) => {
                let message = "a key is written from the arguments, with no closure, as in `key = user.id`. \
                               To evict by the body's value, write `entry = |value| …` with a typed entry";
                return Err(Error::new_spanned(key, message));
            }
            _ => Key(vec![Part::Value(key.clone())]),
        });
    };
    let span = literal.span();
    let part = |piece| match piece {
        Piece::Text(text) => Ok(Part::Text(text)),
        Piece::Placeholder(path) => match (resolve(&path[0], literal)?, &path[1..]) {
            (root, []) => Ok(root),
            (Part::Value(root), fields) => {
                let fields = fields.iter().map(|field| member(field, span));
                Ok(Part::Value(parse_quote_spanned!(span=> #root #(.#fields)*)))
            }
            _ => Err(Error::new(
                span,
                format!("`{}` is a type, which has no fields", path[0]),
            )),
        },
    };
    let pieces = template::parse(&literal.value()).map_err(|problem| Error::new(span, problem))?;
    pieces
        .into_iter()
        .map(part)
        .collect::<syn::Result<_>>()
        .map(Key)
}

/// `T`, `T2` and `User` are types; `id` and `VERSION` are values.
fn by_spelling(name: &str, span: Span) -> Part {
    let ident = identifier(name, span);
    let is_constant =
        !name.contains(char::is_lowercase) && name.chars().filter(|c| c.is_uppercase()).count() > 1;
    if name.starts_with(char::is_uppercase) && !is_constant {
        Part::Type(ident)
    } else {
        Part::Value(Expr::Verbatim(quote!(#ident)))
    }
}

fn member(field: &str, span: Span) -> syn::Member {
    match field.parse() {
        Ok(index) => syn::Index { index, span }.into(),
        Err(_) => identifier(field, span).into(),
    }
}

/// Raw if it is a keyword, so that `{type}` finds `r#type`.
fn identifier(name: &str, span: Span) -> Ident {
    let is_keyword = syn::parse_str::<Ident>(name).is_err() || name == "gen";
    if is_keyword && !matches!(name, "self" | "Self" | "super" | "crate") {
        Ident::new_raw(name, span)
    } else {
        Ident::new(name, span)
    }
}
