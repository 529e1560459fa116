//! Sixteen cached functions that call each other compile at the default `recursion_limit`, and each one caches.
//!
//! rustc remembers the types that it has proved `Send`, so every test has functions of its own, and none calls
//! into the middle of a chain. For the same reason this is a program of its own.

use std::{collections::HashMap, fmt::Display, io, rc::Rc};

use async_trait::async_trait;
use axum::{
    extract::{Request, State},
    handler::Handler,
};
use cache_runtime::{redis_cache, redis_evict, redis_put};
use tests::{Redis, Runs};
use tokio::task::{LocalSet, spawn_local};
use tracing::instrument;

const DEPTH: usize = 16;

/// Calls the macro `$define` for each of sixteen functions, with its name and the name of the one that it calls.
/// The chain starts at `first`, and the sixteenth function calls `query`.
macro_rules! chain {
    ($define:ident $arguments:tt) => {
        chain!(@ $define $arguments first f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12 f13 f14 f15 f16 query);
    };
    (@ $define:ident $arguments:tt $name:ident $next:ident $($rest:ident)*) => {
        $define!($name $next $arguments);
        chain!(@ $define $arguments $next $($rest)*);
    };
    (@ $define:ident $arguments:tt $last:ident) => {};
}

macro_rules! read {
    ($name:ident $next:ident [$(#[$above:meta])? _ $(#[$below:meta])?]) => {
        $(#[$above])?
        #[redis_cache(key = item)]
        $(#[$below])?
        async fn $name(runs: &Runs, item: &str) -> io::Result<usize> {
            runs.record();
            $next(runs, item).await
        }
    };
}

macro_rules! put {
    ($name:ident $next:ident [$(#[$above:meta])? _ $(#[$below:meta])?]) => {
        $(#[$above])?
        #[redis_put(prefix = stringify!($name), key = item)]
        $(#[$below])?
        async fn $name(runs: &Runs, item: &str) -> io::Result<usize> {
            runs.record();
            $next(runs, item).await
        }
    };
}

macro_rules! evict {
    ($name:ident $next:ident [$(#[$above:meta])? _ $(#[$below:meta])?]) => {
        $(#[$above])?
        #[redis_evict(prefix = stringify!($name), key = item)]
        $(#[$below])?
        async fn $name(runs: &Runs, item: &str) -> io::Result<usize> {
            runs.record();
            $next(runs, item).await
        }
    };
}

macro_rules! batch {
    ($name:ident $next:ident [$(#[$above:meta])? _ $(#[$below:meta])?]) => {
        $(#[$above])?
        #[redis_cache(batch = id in ids, key = id)]
        $(#[$below])?
        async fn $name(runs: &Runs, ids: &[u8]) -> io::Result<HashMap<u8, u8>> {
            runs.record();
            $next(runs, ids).await
        }
    };
}

macro_rules! generic_method {
    ($name:ident $next:ident [$(#[$above:meta])? _ $(#[$below:meta])?]) => {
        $(#[$above])?
        #[redis_cache(key = item.to_string())]
        $(#[$below])?
        async fn $name<I: Display>(&self, runs: &Runs, item: &I) -> io::Result<usize> {
            runs.record();
            self.$next(runs, item).await
        }
    };
}

async fn query(_: &Runs, item: &str) -> io::Result<usize> {
    tokio::task::yield_now().await;
    Ok(item.len())
}

/// Makes the call twice, each time in a new task, and gives the number of bodies that each call ran.
async fn runs_in_tasks<F>(redis: &Redis, call: impl Fn(Runs) -> F) -> [usize; 2]
where
    F: Future<Output: Send> + Send + 'static,
{
    let (cache, runs) = (redis.cache(), [Runs::default(), Runs::default()]);
    for runs in &runs {
        tokio::spawn(cache.scope(call(runs.clone()))).await.unwrap();
    }
    runs.map(|runs| runs.count())
}

/// As [`runs_in_tasks`], for two requests to an axum handler.
async fn runs_in_requests<T>(redis: &Redis, handler: impl Handler<T, Runs>) -> [usize; 2] {
    runs_in_tasks(redis, |runs| handler.clone().call(Request::default(), runs)).await
}

/// The tests for one placement of `#[instrument]`. The `_` stands for our attribute.
macro_rules! nesting_tests {
    ($module:ident $attributes:tt) => {
        mod $module {
            use super::*;

            #[tokio::test]
            async fn reads_in_a_task() {
                chain!(read $attributes);
                let redis = Redis::start();
                let call = |runs| async move { assert_eq!(first(&runs, "tea").await.unwrap(), 3) };
                assert_eq!(runs_in_tasks(&redis, call).await, [DEPTH, 0]);
                assert_eq!(redis.keys().len(), DEPTH);
            }

            #[tokio::test]
            async fn batches_under_a_handler() {
                chain!(batch $attributes);
                async fn query(_: &Runs, ids: &[u8]) -> io::Result<HashMap<u8, u8>> {
                    tokio::task::yield_now().await;
                    Ok(ids.iter().map(|&id| (id, id)).collect())
                }
                #[instrument(skip_all)]
                async fn handler(State(runs): State<Runs>) {
                    assert_eq!(first(&runs, &[1, 2]).await.unwrap().len(), 2);
                }
                let redis = Redis::start();
                assert_eq!(runs_in_requests(&redis, handler).await, [DEPTH, 0]);
                // A batch may also have a key that lists its dependencies.
                let entries = redis.keys().into_iter().filter(|key| !key.contains('^'));
                assert_eq!(entries.count(), 2 * DEPTH);
            }

            #[tokio::test]
            async fn puts_under_a_handler() {
                chain!(put $attributes);
                #[instrument(skip_all)]
                async fn handler(State(runs): State<Runs>) {
                    assert_eq!(first(&runs, "tea").await.unwrap(), 3);
                }
                let redis = Redis::start();
                assert_eq!(runs_in_requests(&redis, handler).await, [DEPTH, DEPTH]);
                assert_eq!(redis.keys().len(), DEPTH);
            }

            #[tokio::test]
            async fn evictions_under_a_handler() {
                chain!(evict $attributes);
                #[instrument(skip_all)]
                async fn handler(State(runs): State<Runs>) {
                    assert_eq!(first(&runs, "tea").await.unwrap(), 3);
                }
                let redis = Redis::start();
                redis.run(&["MSET", "cache:first:tea", "old", "cache:f16:tea", "old"]);
                assert_eq!(runs_in_requests(&redis, handler).await, [DEPTH, DEPTH]);
                assert!(redis.keys().is_empty());
            }

            #[tokio::test]
            async fn generic_methods_with_borrows_under_a_handler() {
                struct Shop<'a, T>(&'a T);
                impl<T: Display> Shop<'_, T> {
                    chain!(generic_method $attributes);

                    async fn query(&self, runs: &Runs, item: &impl Display) -> io::Result<usize> {
                        query(runs, &format!("{}{item}", self.0)).await
                    }
                }
                #[instrument(skip_all)]
                async fn handler(State(runs): State<Runs>) {
                    let (number, item) = (7, String::from("tea"));
                    assert_eq!(Shop(&number).first(&runs, &item).await.unwrap(), 4);
                }
                let redis = Redis::start();
                assert_eq!(runs_in_requests(&redis, handler).await, [DEPTH, 0]);
                assert_eq!(redis.keys().len(), DEPTH);
            }
        }
    };
}

nesting_tests! { plain [_] }
nesting_tests! { instrument_above [#[instrument(skip_all)] _] }
nesting_tests! { instrument_below [_ #[instrument(skip_all)]] }

/// With `err` and `ret`, `#[instrument]` wraps the body in a second future.
#[tokio::test]
async fn instrument_that_logs_the_result_above() {
    chain! { read [#[instrument(skip_all, err, ret)] _] }
    let call = |runs| async move { first(&runs, "tea").await.unwrap() };
    assert_eq!(runs_in_tasks(&Redis::start(), call).await, [DEPTH, 0]);
}

#[tokio::test]
async fn instrument_that_logs_the_result_below() {
    chain! { read [_ #[instrument(skip_all, err, ret)]] }
    let call = |runs| async move { first(&runs, "tea").await.unwrap() };
    assert_eq!(runs_in_tasks(&Redis::start(), call).await, [DEPTH, 0]);
}

#[tokio::test]
async fn a_put_stacked_on_an_eviction() {
    chain! { put [_ #[redis_evict(prefix = "list", all)]] }
    let redis = Redis::start();
    redis.run(&["SET", "cache:list:1", "old"]);
    let call = |runs| async move { first(&runs, "tea").await.unwrap() };
    assert_eq!(runs_in_tasks(&redis, call).await, [DEPTH, DEPTH]);
    assert_eq!(redis.keys().len(), DEPTH);
}

#[tokio::test]
async fn an_async_trait_method_above_the_chain() {
    chain! { read [_ #[instrument(skip_all)]] }
    #[async_trait]
    trait Catalogue: Sync {
        #[redis_cache(key = item)]
        #[instrument(skip_all)]
        async fn find(&self, runs: &Runs, item: &str) -> io::Result<usize> {
            runs.record();
            first(runs, item).await
        }
    }
    impl Catalogue for () {}
    let call = |runs| async move { (&() as &dyn Catalogue).find(&runs, "tea").await.unwrap() };
    assert_eq!(runs_in_tasks(&Redis::start(), call).await, [DEPTH + 1, 0]);
}

#[tokio::test]
async fn async_trait_methods_that_call_each_other() {
    // `#[async_trait]` has to see the methods, so one macro call writes them all.
    macro_rules! catalogue {
        ($($name:ident > $next:ident)*) => {
            #[async_trait]
            trait Catalogue: Sync {
                $(
                    #[instrument(skip_all)]
                    #[redis_cache(key = item)]
                    async fn $name(&self, runs: &Runs, item: &str) -> io::Result<usize> {
                        runs.record();
                        self.$next(runs, item).await
                    }
                )*

                async fn query(&self, runs: &Runs, item: &str) -> io::Result<usize> {
                    query(runs, item).await
                }
            }
        };
    }
    catalogue! {
        first > f2  f2 > f3  f3 > f4  f4 > f5  f5 > f6  f6 > f7  f7 > f8  f8 > f9
        f9 > f10  f10 > f11  f11 > f12  f12 > f13  f13 > f14  f14 > f15  f15 > f16  f16 > query
    }
    impl Catalogue for () {}
    let call = |runs| async move { (&() as &dyn Catalogue).first(&runs, "tea").await.unwrap() };
    assert_eq!(runs_in_tasks(&Redis::start(), call).await, [DEPTH, 0]);
}

#[tokio::test]
async fn a_block_that_is_not_send_may_go_to_another_task() {
    #[instrument(skip_all)]
    #[redis_cache(key = item)]
    async fn length(runs: &Runs, item: &str) -> usize {
        runs.record();
        let task = {
            let length = Rc::new(item.len());
            let block = async move { *length };
            spawn_local(block)
        };
        task.await.unwrap()
    }
    fn require_send<F: Send>(future: F) -> F {
        future
    }
    let (redis, runs) = (Redis::start(), Runs::default());
    let (cache, tasks) = (redis.cache(), LocalSet::new());
    for _ in 0..2 {
        let call = cache.scope(require_send(length(&runs, "tea")));
        assert_eq!(tasks.run_until(call).await, 3);
    }
    assert_eq!(runs.count(), 1);
}

/// In each function, the innermost future borrows the list of missing ids from the future around it.
#[tokio::test]
async fn a_body_may_borrow_from_another_attribute() {
    #[instrument(skip_all, ret)]
    #[redis_cache(batch = item in items, key = item)]
    async fn traced(runs: &Runs, items: &[&str]) -> HashMap<String, usize> {
        runs.record();
        stacked(runs, items).await
    }
    #[redis_evict(prefix = "list", all)]
    #[redis_cache(batch = item in items, key = item)]
    async fn stacked(runs: &Runs, items: &[&str]) -> HashMap<String, usize> {
        runs.record();
        items
            .iter()
            .map(|&item| (item.into(), item.len()))
            .collect()
    }
    let call = |runs| async move {
        let item = String::from("tea");
        assert_eq!(traced(&runs, &[&item]).await["tea"], 3);
    };
    assert_eq!(runs_in_tasks(&Redis::start(), call).await, [2, 0]);
}

/// Fails if a compiler keeps the match arm that never runs, and so gives its variables space.
#[test]
fn a_future_has_no_space_for_its_body() {
    #[redis_cache]
    async fn large() -> u8 {
        let buffer = [0; 8192];
        tokio::task::yield_now().await;
        std::hint::black_box(&buffer)[0]
    }
    #[redis_cache]
    async fn small() -> u8 {
        0
    }
    assert_eq!(size_of_val(&large()), size_of_val(&small()));
}
