//! `#[redis_evict]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, spanned::Spanned};

use super::{
    key::{key, tags},
    names::{local, placed_at},
    nesting,
    pieces::{Errors, body, cache_choice, error_rule, output, prefix},
    transactions,
};
use crate::{
    parse::Function,
    validate::{Eviction, Tags, Victims},
};

/// ```text
/// async fn save(user: User) -> R { body }
/// async fn save(user: User) -> R { evictions.of(cache).guard.evict(prefix, key); evictions.after(output, || async { body }).await }
/// ```
pub(crate) fn evict(plans: &[Eviction], function: Function) -> TokenStream {
    let runtime = &plans[0].common.runtime;
    let (evictions, output_name) = (local("evictions"), local("output"));
    let refusals = transactions::refuse_borrowed(&function, runtime);
    let additions = plans.iter().map(addition);
    let (output, body) = (
        output(&function, Errors::Returned, runtime),
        body(&function, &quote!(), runtime),
    );
    function
        .with_last_attribute(nesting::attribute(runtime))
        .with_body(quote! {
            #refusals
            let #output_name = #output;
            let mut #evictions = #runtime::__private::Evictions::new(&#output_name);
            #(#additions)*
            #evictions.after(#output_name, move || #body).await
        })
}

fn addition(plan: &Eviction) -> TokenStream {
    let (runtime, evictions, planned) =
        (&plan.common.runtime, local("evictions"), local("planned"));
    let (guard, value) = (local("guard"), local("value"));
    let evict_all = |entries: &Expr| {
        let entry = placed_at(entries.span(), &local("entry"));
        quote!(for #entry in #entries { #guard.evict_entry(#entry); })
    };
    let evict_tags = |victims: &Tags| {
        let (tag, tags) = (local("tag"), tags(victims, runtime));
        quote!(for #tag in #tags { #guard.evict_tag(#tag); })
    };
    let (mut now, mut later) = (Vec::new(), Vec::new());
    for victims in &plan.victims {
        match victims {
            Victims::Key(name, entry) => {
                let (name, entry) = (prefix(name, runtime), key(entry, runtime));
                now.push(quote!(#guard.evict(#name, #entry);));
            }
            Victims::Prefix(name) => {
                let name = prefix(name, runtime);
                now.push(quote!(#guard.clear(#name);));
            }
            Victims::Tags(victims) => now.push(evict_tags(victims)),
            Victims::TagsOfValue(pattern, victims) => later.push((pattern, evict_tags(victims))),
            Victims::Entries(entries) => now.push(evict_all(entries)),
            Victims::EntriesOfValue(pattern, entries) => later.push((pattern, evict_all(entries))),
        }
    }
    let later = later.iter().map(|(pattern, evict)| {
        quote!(#planned.add_from_value(|#value, #guard| { let #pattern = #value; #evict });)
    });
    let now = match &plan.batch {
        _ if now.is_empty() => quote!(),
        Some(each) => {
            let (element, list) = (&each.element, &each.list.name);
            quote!(let #guard = &mut #planned.guard; for #element in #list.iter() { #(#now)* })
        }
        None => quote!(let #guard = &mut #planned.guard; #(#now)*),
    };
    let (cache, unless_err) = (
        cache_choice(&plan.common),
        error_rule(plan.unless_err.as_ref(), &quote!(), runtime),
    );
    quote!({
        let #planned = #evictions.of(#cache, #unless_err);
        #now
        #(#later)*
    })
}
