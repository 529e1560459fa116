//! Reading one value through the cache.

use super::{
    Ended, Options, Shape, Site,
    reader::{Pending, Start},
};
use crate::{Cache, TaggedKey, context, entry::Load, key::Prefix};

/// A read that has borrowed all it needs of the arguments, which can now move into the body.
#[doc(hidden)]
pub struct Read<'a, V>(Stage<'a, V>);

enum Stage<'a, V> {
    Local(V),
    Remote(Box<Remote<'a, V>>),
    Uncached,
}

struct Remote<'a, V> {
    pending: Pending,
    options: Options<'a, V>,
}

#[doc(hidden)]
impl<'a, V> Read<'a, V> {
    #[inline]
    pub fn begin(site: Site<'_>, options: Options<'a, V>, key: impl FnOnce() -> TaggedKey) -> Self {
        let mut pending = None;
        let start = context::with_cache(site.cache, |cache| {
            options.start((cache, site.prefix), 0, key, &mut pending)
        });
        Self(match (start, pending) {
            (Start::Local(value), _) => Stage::Local(value),
            (Start::Remote, Some(pending)) => Stage::Remote(Box::new(Remote { pending, options })),
            _ => Stage::Uncached,
        })
    }

    /// Only this is compiled for each function. Each stage is boxed, so that a hit doesn't carry the state
    /// of later ones, and nested cached calls don't add up.
    pub async fn finish<R, F, B: Future<Output = R>>(
        self,
        shape: Shape<R, V, F>,
        body: impl FnOnce() -> B,
    ) -> R {
        let mut remote = match self.0 {
            Stage::Local(value) => return (shape.value)(value),
            Stage::Uncached => return Box::pin(body()).await,
            Stage::Remote(remote) => remote,
        };
        let load = match Box::pin(remote.resolve()).await {
            (Some(value), _) => return (shape.value)(value),
            (None, None) => return Box::pin(body()).await,
            (None, Some(load)) => load,
        };
        let result = match (shape.split)(load.run(Box::pin(body())).await) {
            Ended::Value(value) => Ok(value),
            Ended::Failure(failure) => Err(failure),
            Ended::Unheld(output) => {
                drop(load.fail());
                return output;
            }
        };
        Box::pin(conclude(load, &remote.options, shape, result)).await
    }
}

impl<V> Remote<'_, V> {
    /// The value, or else the claim on loading it.
    async fn resolve(&mut self) -> (Option<V>, Option<Load>) {
        let mut found = None;
        let load = self
            .options
            .gather(&mut self.pending, |_, value| found = Some(value))
            .await;
        (found, load)
    }
}

async fn conclude<R, V, F>(
    load: Load,
    options: &Options<'_, V>,
    shape: Shape<R, V, F>,
    result: Result<V, F>,
) -> R {
    match result {
        Ok(value) => {
            let stored = load.store(&mut |_, limit, meter| options.storable(&value, limit, meter));
            stored.await;
            (shape.value)(value)
        }
        Err(failure) => {
            let (mut stale, failure) = options.recover(load, &shape, failure).await;
            stale.pop().map_or_else(
                || (shape.failure)(failure),
                |(_, value)| (shape.value)(value),
            )
        }
    }
}

impl Cache {
    /// What [`#[redis_cache]`](crate::redis_cache) does, without the attribute: gives the cached value, or
    /// runs `load` and stores its `Ok`.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = cache_runtime::embedded::Server::start()?;
    /// # let cache = cache_runtime::Cache::new(server.url())?;
    /// # async fn fetch_rate(currency: &str) -> std::io::Result<f64> { Ok(1.08) }
    /// use std::time::Duration;
    /// use cache_runtime::key;
    ///
    /// let currency = "EUR";
    /// let ttl = Duration::from_mins(1);
    /// let rate = cache.get_or_load("rate", key!("{currency}"), ttl, || fetch_rate(currency)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Only those of `load`.
    pub async fn get_or_load<'a, T, E, B: Future<Output = Result<T, E>>>(
        &self,
        prefix: &str,
        key: impl Into<TaggedKey>,
        options: impl Into<Options<'a, T>>,
        load: impl FnOnce() -> B,
    ) -> Result<T, E> {
        let site = Site {
            cache: Some(self),
            prefix: Prefix::Named(prefix),
        };
        let read = Read::begin(site, options.into(), || key.into());
        read.finish(Shape::FALLIBLE, load).await
    }
}
