//! The derived implementations of typed entries and tags.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use super::{
    key::{key, tagged_key},
    pieces::{defaults, options, prefix},
};
use crate::{
    parse::{Declared, OPTIONS_OF_EITHER},
    validate::{EntryDeclaration, TagDeclaration},
};

pub(crate) fn entry(declared: &Declared, plan: &EntryDeclaration) -> TokenStream {
    let (runtime, name, value) = (&plan.runtime, &declared.name, &plan.value);
    let (parameters, arguments, bounds) = declared.generics.split_for_impl();
    let (prefix, key) = (
        prefix(&plan.prefix, runtime),
        tagged_key(&plan.key, &plan.tags, runtime),
    );
    let defaults = quote::format_ident!("{}", defaults("options_of", &plan.settings));
    let defaults = quote!(#runtime::__private::#defaults::<#value>());
    let options = options(&plan.settings, defaults, runtime);
    // Types are left out, because `&str` and `String` give the same keys.
    let fields = declared.fields.iter().map(|(member, _)| member);
    let (fields, tags) = (
        quote!(#(#fields),*).to_string(),
        plan.tag_list.to_token_stream().to_string(),
    );
    let is_open =
        |(_, option): &(usize, &&str)| !plan.option_names.iter().any(|name| name == option);
    let open = OPTIONS_OF_EITHER.iter().enumerate().filter(is_open).map(|(number, _)| {
        quote!(#[diagnostic::do_not_recommend] impl #parameters #runtime::__private::LeavesOpen<#number> for #name #arguments #bounds {})
    });
    quote! {
        #[automatically_derived]
        impl #parameters #runtime::EntryKey for #name #arguments #bounds {
            const PREFIX: &'static str = #prefix;

            fn key(&self) -> #runtime::TaggedKey {
                #key
            }

            fn declaration() -> #runtime::__private::Declaration {
                #runtime::__private::declaration::<Self>(#fields, #tags)
            }
        }

        #[automatically_derived]
        impl #parameters #runtime::CacheEntry for #name #arguments #bounds {
            type Value = #value;

            fn options<'__options>() -> #runtime::Options<'__options, #value> {
                #options
            }
        }

        #(#open)*
    }
}

pub(crate) fn tag(declared: &Declared, plan: &TagDeclaration) -> TokenStream {
    let (runtime, name) = (&plan.runtime, &declared.name);
    let (parameters, arguments, bounds) = declared.generics.split_for_impl();
    let key = key(&plan.key, runtime);
    quote! {
        #[automatically_derived]
        impl #parameters #runtime::CacheTag for #name #arguments #bounds {
            fn key(&self) -> #runtime::Key {
                #key
            }
        }
    }
}
