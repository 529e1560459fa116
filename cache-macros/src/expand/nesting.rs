//! The statements that let cached functions call each other many levels deep. The runtime's `nesting.rs` says
//! how they work.
//!
//! They must start the outermost future and be linked to the innermost, and an attribute below ours may wrap the
//! function in a further future. So a hidden attribute adds them, after all the others have expanded.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{
    Attribute, Block, Expr, ExprAsync, ImplItemFn, Item, Path, Stmt, parse_quote,
    visit_mut::{self, VisitMut},
};

use super::{names::local, pieces::fake_return};
use crate::tokens::mentions;

/// The hidden attribute, which expands to [`allow_nesting`].
pub(super) fn attribute(runtime: &Path) -> Attribute {
    parse_quote!(#[#runtime::__private::allow_nesting(#runtime)])
}

/// ```text
/// async fn user(id: u64) -> R { … async move { body } … }
/// async fn user(id: u64) -> R { let link = …; match () { … } … { let b = async move { body }; BodyLink { b's type, ..link }; b } … }
/// ```
///
/// If another attribute has moved the body out of the function, nothing is added. The function still works, but
/// can't be nested as deeply.
pub(crate) fn allow_nesting(runtime: &TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut function) = syn::parse2::<ImplItemFn>(item.clone()) else {
        return item;
    };
    let mut outermost = Outermost { runtime };
    if function.sig.asyncness.is_some() {
        outermost.add_statements(&mut function.block);
    } else {
        // Under `#[async_trait]`, the outermost future is the block in `Box::pin(async move { … })`.
        outermost.visit_block_mut(&mut function.block);
    }
    function.into_token_stream()
}

/// Adds the statements to the outermost future.
struct Outermost<'a> {
    runtime: &'a TokenStream,
}

impl Outermost<'_> {
    fn add_statements(&self, block: &mut Block) {
        let mut innermost = Innermost {
            runtime: self.runtime,
            is_linked: false,
        };
        innermost.visit_block_mut(block);
        if !innermost.is_linked {
            return;
        }
        let runtime = self.runtime;
        let (link, state, body) = (local("link"), local("runtime"), local("body"));
        let statements: Vec<Stmt> = parse_quote! {
            let #link = #runtime::__private::BodyLink::NEW;
            match () {
                () => {}
                _ => {
                    let #state = #runtime::__private::runtime_state();
                    let #body = #link.body();
                    ::core::future::pending::<()>().await;
                }
            }
        };
        block.stmts.splice(..0, statements);
    }
}

impl VisitMut for Outermost<'_> {
    fn visit_expr_async_mut(&mut self, future: &mut ExprAsync) {
        self.add_statements(&mut future.block);
    }
}

/// Links the innermost generated future, which is the one that holds the user's statements.
struct Innermost<'a> {
    runtime: &'a TokenStream,
    is_linked: bool,
}

impl VisitMut for Innermost<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if !self.is_linked
            && let Expr::Async(future) = expr
            && is_generated(future)
        {
            let (runtime, link, body) = (self.runtime, local("link"), local("body"));
            *expr = parse_quote!({
                let #body = #future;
                let _ = #runtime::__private::BodyLink {
                    future: #runtime::__private::BodyLink::type_of(&#body),
                    ..#link
                };
                #body
            });
            self.is_linked = true;
        }
    }

    /// A nested item can't use the function's variables.
    fn visit_item_mut(&mut self, _: &mut Item) {}
}

/// Our attributes and `#[instrument]` each put a never-taken `return` before the user's statements, and the name
/// of its variable shows which futures are theirs.
///
/// A block that the user wrote must not be linked. If it holds an `Rc` and goes to `spawn_local`, the function's
/// future is `Send`, and would no longer be with a variable of the block's type.
fn is_generated(future: &ExprAsync) -> bool {
    mentions(future, &fake_return()) || mentions(future, &parse_quote!(__tracing_attr_fake_return))
}
