//! What the attributes expand to. After a deliberate change, run the tests with `INSTA_UPDATE=always`.

use proc_macro2::TokenStream;
use quote::quote;

use crate::{attribute, parse::Attribute};

fn pretty(expansion: TokenStream) -> String {
    prettyplease::unparse(&syn::parse2(expansion).unwrap())
}

#[test]
fn cached_function() {
    let options = quote!(prefix = "user", key = "{id}", ttl = "5m");
    let item = quote!(
        async fn user(db: &Pool, id: u64) -> Result<Option<User>, DbError> {
            db.user(id).await
        }
    );
    insta::assert_snapshot!(pretty(attribute(Attribute::Cache, options, item)));
}

#[test]
fn batch_method() {
    let options = quote!(batch = id in ids, key = "{self.shop}:{id}", tags = ["all"], stale = 60, cache = self.cache);
    let item = quote!(
        async fn users(&self, ids: &[u64]) -> Result<HashMap<u64, User>, DbError> {
            self.load(ids).await
        }
    );
    insta::assert_snapshot!(pretty(attribute(Attribute::Cache, options, item)));
}

#[test]
fn stacked_evictions() {
    let item = quote! {
        #[redis_evict(prefix = "search", all)]
        async fn save(db: &Pool, user: User) -> Result<(), DbError> { db.save(user).await }
    };
    insta::assert_snapshot!(pretty(attribute(
        Attribute::Evict,
        quote!(prefix = "user", key = "{user.id}"),
        item
    )));
}
