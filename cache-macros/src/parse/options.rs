//! The list inside an attribute's parentheses.

use proc_macro2::{Ident, TokenStream};
use syn::{
    Error, Expr, Path, Token, Type,
    ext::IdentExt,
    parse::{Parse, ParseStream, Parser},
};

use super::Attribute;

/// An option's value, with its name to point errors at.
pub(crate) struct Given<T> {
    pub(crate) name: Ident,
    pub(crate) value: T,
}

/// `id in ids`
pub(crate) struct Each {
    pub(crate) element: Ident,
    pub(crate) list: Ident,
}

pub(crate) struct Options {
    pub(crate) attribute: Attribute,
    pub(crate) all: Option<Ident>,
    pub(crate) batch: Option<Given<Each>>,
    pub(crate) codec: Option<Given<Type>>,
    pub(crate) runtime: Option<Given<Path>>,
    /// The options whose value is an expression, which most are.
    expressions: Vec<Given<Expr>>,
}

impl Attribute {
    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Cache => &[
                "prefix",
                "key",
                "ttl",
                "none_ttl",
                "jitter",
                "condition",
                "unless",
                "stale",
                "tags",
                "version",
                "batch",
                "local",
                "codec",
                "cache",
                "crate",
            ],
            Self::Put => &[
                "prefix",
                "key",
                "ttl",
                "none_ttl",
                "jitter",
                "condition",
                "unless",
                "stale",
                "tags",
                "version",
                "codec",
                "cache",
                "crate",
            ],
            Self::Evict => &["prefix", "key", "all", "tags", "cache", "crate"],
        }
    }
}

impl Options {
    pub(crate) fn parse(attribute: Attribute, tokens: TokenStream) -> syn::Result<Self> {
        let mut options = Self {
            attribute,
            all: None,
            batch: None,
            codec: None,
            runtime: None,
            expressions: Vec::new(),
        };
        let parser = |input: ParseStream<'_>| {
            let mut seen = Vec::new();
            while !input.is_empty() {
                let name = options.name(input, &seen)?;
                seen.push(name.clone());
                options.value(name, input)?;
                if !input.is_empty() {
                    input.parse::<Token![,]>()?;
                }
            }
            Ok(())
        };
        parser.parse2(tokens)?;
        Ok(options)
    }

    pub(crate) fn take(&mut self, name: &str) -> Option<Given<Expr>> {
        let place = self
            .expressions
            .iter()
            .position(|given| given.name == name)?;
        Some(self.expressions.remove(place))
    }

    fn name(&self, input: ParseStream<'_>, seen: &[Ident]) -> syn::Result<Ident> {
        let (attribute, known) = (self.attribute, self.attribute.options());
        if !input.peek(Ident::peek_any) {
            return Err(input.error("options are named, as in `prefix = \"user\", key = \"{id}\"`"));
        }
        let name = Ident::parse_any(input)?;
        let spelling = name.to_string();
        if seen.contains(&name) {
            return Err(Error::new(
                name.span(),
                format!("`{name}` is given twice; remove one"),
            ));
        }
        if known.contains(&spelling.as_str()) {
            return Ok(name);
        }
        let advice = match known
            .iter()
            .find(|option| strsim::damerau_levenshtein(option, &spelling) == 1)
        {
            Some(option) => format!("did you mean `{option}`?"),
            None => format!("it takes `{}`", known.join("`, `")),
        };
        Err(Error::new(
            name.span(),
            format!("{attribute} has no option `{name}`; {advice}"),
        ))
    }

    fn value(&mut self, name: Ident, input: ParseStream<'_>) -> syn::Result<()> {
        let has_value = input.parse::<Option<Token![=]>>()?.is_some();
        match (name.to_string().as_str(), has_value) {
            ("all", false) => self.all = Some(name),
            ("all", true) => {
                return Err(Error::new(
                    name.span(),
                    "`all` takes no value: write it alone",
                ));
            }
            (_, false) => {
                return Err(Error::new(
                    name.span(),
                    format!("`{name}` needs a value: `{name} = …`"),
                ));
            }
            ("batch", _) => self.batch = Some(Given::parse(name, input)?),
            ("codec", _) => self.codec = Some(Given::parse(name, input)?),
            ("crate", _) if input.peek(syn::LitStr) => {
                let value = input.parse::<syn::LitStr>()?.parse()?;
                self.runtime = Some(Given { name, value });
            }
            ("crate", _) => self.runtime = Some(Given::parse(name, input)?),
            _ => self.expressions.push(Given::parse(name, input)?),
        }
        Ok(())
    }
}

impl<T: Parse> Given<T> {
    fn parse(name: Ident, input: ParseStream<'_>) -> syn::Result<Self> {
        Ok(Self {
            name,
            value: input.parse()?,
        })
    }
}

impl Parse for Each {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let advice =
            input.error("write `batch = id in ids`, where `ids` is the argument that lists them");
        let parts =
            || Ok::<_, Error>((input.parse()?, input.parse::<Token![in]>()?, input.parse()?));
        let (element, _, list) = parts().map_err(|_| advice)?;
        Ok(Self { element, list })
    }
}
