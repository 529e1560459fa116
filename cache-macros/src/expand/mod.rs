//! From a valid plan to code. The body stays where it is; all that the cache does is in the runtime.

mod ahead;
mod declaration;
mod eviction;
mod key;
mod names;
mod nesting;
mod pieces;
mod transactions;

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::Type;

pub(crate) use self::{
    declaration::{entry, tag},
    eviction::evict,
    key::key,
    nesting::allow_nesting,
};
use self::{
    key::tagged_key,
    names::{generated_at, local, placed_at},
    pieces::{
        Errors, body, cache_choice, defaults, error_rule, options, output, output_check, site,
    },
};
use crate::{
    parse::Function,
    tokens::ungrouped_type,
    validate::{Batch, Caching, Naming},
};

/// ```text
/// async fn user(id: u64) -> R { body }
/// async fn user(id: u64) -> R { let read = read(site, options, || key); read.finish(output, |()| async { body }).await }
/// ```
pub(crate) fn cache(plan: &Caching, function: Function) -> TokenStream {
    let errors = match plan.naming {
        _ if plan.covers_errors() => Errors::Covered,
        Naming::Typed { .. } => Errors::PerhapsCovered,
        Naming::Text { .. } => Errors::Returned,
    };
    match &plan.batch {
        Some(each) => batch(plan, each, errors, function),
        None => single(plan, Call::Read, errors, function),
    }
}

/// As [`cache`], with `put` for `read`.
pub(crate) fn put(plan: &Caching, function: Function) -> TokenStream {
    single(plan, Call::Put, Errors::Returned, function)
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Read,
    Put,
}

/// The parts of a call that depend on how its entries are named.
struct Named {
    statements: TokenStream,
    site: TokenStream,
    options: TokenStream,
    /// A closure that gives a key.
    key: TokenStream,
}

impl Named {
    fn by_text(plan: &Caching, site: TokenStream, defaults: TokenStream, key: TokenStream) -> Self {
        let runtime = &plan.common.runtime;
        Self {
            statements: quote!(),
            site,
            options: options(&plan.settings, defaults, runtime),
            key,
        }
    }
}

fn single(plan: &Caching, kind: Call, errors: Errors, mut function: Function) -> TokenStream {
    let runtime = &plan.common.runtime;
    let (output_name, call, entry_name) = (local("output"), local("call"), local("entry"));
    let output = output(&function, errors, runtime);
    // A reload in another task needs the rule for its own.
    let borrow = if plan.copies.is_some() {
        quote!()
    } else {
        quote!(&*)
    };
    let rule = error_rule(plan.error_rule.as_ref(), &borrow, runtime);
    let finish = if let Some(copies) = &plan.copies {
        let body = ahead::owning_body(copies, &mut function, runtime);
        quote!(#runtime::__private::finish_ahead(#call, #rule, #output_name, move |()| #body))
    } else {
        let body = body(&function, &quote!(), runtime);
        quote!(#call.finish(#rule, #output_name, move |()| #body))
    };
    let Named {
        statements,
        site,
        options,
        key,
    } = match &plan.naming {
        Naming::Text { prefix, key, tags } => {
            let key = tagged_key(key, tags, runtime);
            let defaults = output_check(
                &defaults("options", &plan.settings),
                &["output"],
                &function,
                runtime,
            );
            let site = site(prefix.as_ref(), runtime);
            Named::by_text(plan, site, defaults, quote!(|| #key))
        }
        Naming::Typed { entry, own_options } => {
            let checks = own_options
                .iter()
                .map(|option| open_check("leaves_open", option, &quote!(_), runtime));
            let defaults = match kind {
                Call::Read => output_check(
                    "read_entry_options",
                    &["output", "entry"],
                    &function,
                    runtime,
                ),
                Call::Put => quote!(#runtime::__private::entry_options(&#entry_name)),
            };
            Named {
                statements: quote!(let #entry_name = || #entry; #(#checks)*),
                site: quote!(#runtime::__private::entry_site(&#entry_name)),
                options: options(&plan.settings, defaults, runtime),
                key: quote!(move || #runtime::EntryKey::key(&#entry_name())),
            }
        }
    };
    let cache = cache_choice(&plan.common);
    let options = transactions::leave_out(options, &function, runtime);
    let refusals = (kind == Call::Put).then(|| transactions::refuse_borrowed(&function, runtime));
    let begin = match kind {
        Call::Read => quote!(read(#cache, #site, #options, #key)),
        Call::Put => {
            let conversion = conversion(plan, "put_conversion", "output", &function);
            quote!(put(#cache, #site, #conversion, #options, #key))
        }
    };
    function
        .with_last_attribute(nesting::attribute(runtime))
        .with_body(quote! {
            #refusals
            let #output_name = #output;
            let #call = {
                #statements
                #runtime::__private::#begin
            };
            #finish.await
        })
}

/// From the function's value to what its entry holds.
fn conversion(plan: &Caching, check: &str, source: &str, function: &Function) -> TokenStream {
    let runtime = &plan.common.runtime;
    match plan.naming {
        Naming::Typed { .. } => output_check(check, &[source, "entry"], function, runtime),
        Naming::Text { .. } if plan.batch.is_some() => {
            quote!(#runtime::__private::Conversion::OPTIONAL)
        }
        Naming::Text { .. } => quote!(#runtime::__private::Conversion::SAME),
    }
}

/// Fails to compile, on the option's name, if the entry declares that option too.
fn open_check(
    check: &str,
    (name, number): &(Ident, usize),
    types: &TokenStream,
    runtime: &syn::Path,
) -> TokenStream {
    let at_name = generated_at(name.span());
    let (check, entry) = (
        Ident::new(check, at_name),
        placed_at(at_name, &local("entry")),
    );
    let (runtime, types) = (placed_at(at_name, runtime), placed_at(at_name, types));
    quote_spanned!(at_name=> #runtime::__private::#check::<#number, #types>(&#entry);)
}

/// ```text
/// async fn users(ids: &[u64]) -> R { body }
/// async fn users(ids: &[u64]) -> R { batch(…, &ids, |id| key).finish(output, |missing| async { let ids = &missing[..]; body }).await }
/// ```
fn batch(plan: &Caching, each: &Batch, errors: Errors, function: Function) -> TokenStream {
    let runtime = &plan.common.runtime;
    let (output_name, call, missing) = (local("output"), local("call"), local("missing"));
    let (element, list) = (&each.element, &each.list.name);
    let narrowed = match ungrouped_type(&each.list.ty) {
        Type::Reference(reference) if matches!(ungrouped_type(&reference.elem), Type::Slice(_)) => {
            quote!(&#missing[..])
        }
        Type::Reference(_) => quote!(&#missing),
        _ => quote!(#missing),
    };
    // The body changes the narrowed list now, which would leave the parameter's `mut` unused.
    let (mutability, keep_mut_used) = each
        .list
        .is_mutable
        .then(|| (quote!(mut), quote!(let _ = &mut #list;)))
        .unzip();
    let narrowing = quote!(let #mutability #list = #narrowed;);
    let (output, body) = (
        output(&function, errors, runtime),
        body(&function, &narrowing, runtime),
    );
    let (map_name, map) = (
        local("map"),
        output_check("map_of", &["output"], &function, runtime),
    );
    let Named {
        statements,
        site,
        options,
        key,
    } = match &plan.naming {
        Naming::Text { prefix, key, tags } => {
            let key = tagged_key(key, tags, runtime);
            let defaults = output_check(
                &defaults("batch_options", &plan.settings),
                &["map"],
                &function,
                runtime,
            );
            let site = site(prefix.as_ref(), runtime);
            Named::by_text(plan, site, defaults, quote!(|#element| #key))
        }
        Naming::Typed { entry, own_options } => {
            let (entry_name, id) = (local("entry"), local("id"));
            let checks = own_options
                .iter()
                .map(|option| open_check("batch_leaves_open", option, &quote!(_, _), runtime));
            let defaults = quote!(#runtime::__private::batch_entry_options(&#entry_name));
            Named {
                statements: quote! {
                    let #entry_name = #runtime::__private::for_each_id(&#list, |#element| #entry);
                    #(#checks)*
                },
                site: quote!(#runtime::__private::batch_entry_site(&#entry_name)),
                options: options(&plan.settings, defaults, runtime),
                key: quote!(|#id| #runtime::EntryKey::key(&#entry_name(#id))),
            }
        }
    };
    let (cache, rule) = (
        cache_choice(&plan.common),
        error_rule(plan.error_rule.as_ref(), &quote!(&*), runtime),
    );
    let options = transactions::leave_out(options, &function, runtime);
    let conversion = conversion(plan, "batch_conversion", "map", &function);
    function.with_last_attribute(nesting::attribute(runtime)).with_body(quote! {
        #keep_mut_used
        let #output_name = #output;
        let #map_name = #map;
        let #call = {
            #statements
            #runtime::__private::batch(#cache, #site, #conversion, #options, #map_name, &#list, #key)
        };
        #call.finish(#rule, #output_name, move |#missing| #body).await
    })
}
