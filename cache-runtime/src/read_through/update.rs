//! Functions that change what is cached: they evict, or put the new value in place.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{Ended, Options, Shape, Site};
use crate::{
    Cache, EvictionGuard, TaggedKey,
    backend::Backend,
    context,
    entry::Load,
    key::{Location, Prefix},
    observe::{Meter, Problem},
};

/// What one function's stacked `#[redis_evict]`s remove: a guard for each cache.
#[doc(hidden)]
pub struct Evictions(Vec<EvictionGuard>);

#[doc(hidden)]
impl Evictions {
    pub const NONE: Self = Self(Vec::new());

    pub fn of(&mut self, cache: Option<&Cache>) -> &mut EvictionGuard {
        context::with_cache(cache, |cache| {
            match self.0.iter().position(|guard| guard.is_of(cache)) {
                Some(place) => &mut self.0[place],
                None => self.0.push_mut(cache.eviction_guard()),
            }
        })
    }

    /// The guards see to a panic or a cancellation.
    pub async fn after<R, V, F, B: Future<Output = R>>(
        self,
        shape: Shape<R, V, F>,
        body: impl FnOnce() -> B,
    ) -> R {
        let result = match (shape.split)(Box::pin(body()).await) {
            Ended::Value(value) => Ok(value),
            Ended::Failure(failure) => Err(failure),
            Ended::Unheld(output) => return output,
        };
        self.send(result.is_ok()).await;
        result.map_or_else(shape.failure, shape.value)
    }

    fn send(self, succeeded: bool) -> std::pin::Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            if succeeded {
                // An unusable key has been reported, and the function's signature has no room for it.
                join_all(self.0.into_iter().map(EvictionGuard::finish)).await;
            } else {
                join_all(self.0.into_iter().map(EvictionGuard::finish_failed)).await;
            }
        })
    }
}

/// A put that has borrowed all it needs of the arguments.
#[doc(hidden)]
pub struct Put<'a, V> {
    /// Evicts the entry, unless the new value is stored.
    guard: EvictionGuard,
    entry: Option<Box<Destination>>,
    options: Options<'a, V>,
}

struct Destination {
    backend: Arc<Backend>,
    meter: Arc<Meter>,
    location: Location,
}

#[doc(hidden)]
impl<'a, V> Put<'a, V> {
    pub fn begin(site: Site<'_>, options: Options<'a, V>, key: impl FnOnce() -> TaggedKey) -> Self {
        context::with_cache(site.cache, |cache| {
            let mut guard = cache.eviction_guard();
            let entry = cache.enabled().and_then(|backend| {
                let (key, meter) = (key(), backend.meter(site.prefix));
                // Evicted even if a tag is unusable, which only rules out storing.
                if let Ok(entry) = backend.keyspace.entry(site.prefix, key.key()) {
                    guard.evict_located(entry);
                }
                let location = backend.keyspace.locate(site.prefix, &key);
                let location = location
                    .inspect_err(|error| meter.report(Problem::Key, error))
                    .ok()?;
                let may_store = options.condition && !context::is_bypassed();
                may_store.then(|| {
                    Box::new(Destination {
                        backend: Arc::clone(backend),
                        meter,
                        location,
                    })
                })
            });
            Self {
                guard,
                entry,
                options,
            }
        })
    }

    pub async fn finish<R, F, B: Future<Output = R>>(
        self,
        shape: Shape<R, V, F>,
        body: impl FnOnce() -> B,
    ) -> R {
        let Self {
            guard,
            entry,
            options,
        } = self;
        let Some(entry) = entry else {
            return Evictions(vec![guard]).after(shape, body).await;
        };
        let Destination {
            backend,
            meter,
            location,
        } = *entry;
        let load = Box::pin(Load::overwriting(
            backend,
            meter,
            location,
            options.encoding(),
        ))
        .await;
        let result = match (shape.split)(load.update(Box::pin(body())).await) {
            Ended::Value(value) => Ok(value),
            Ended::Failure(failure) => Err(failure),
            Ended::Unheld(output) => return output,
        };
        let storing = match &result {
            Ok(value) => {
                Some(load.store(&mut |_, limit, meter| options.storable(value, limit, meter)))
            }
            Err(_) => None,
        };
        // Having lost the lease, this update can't tell whether it is the older or the newer of two.
        if let Some(storing) = storing
            && storing.await
        {
            guard.dismiss();
        } else {
            Evictions(vec![guard]).send(result.is_ok()).await;
        }
        result.map_or_else(shape.failure, shape.value)
    }
}

impl Cache {
    /// What [`#[redis_put]`](crate::redis_put) does, without the attribute: runs `update` and stores its `Ok`,
    /// or evicts the entry if it fails, is cancelled or races with another.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = cache_runtime::embedded::Server::start()?;
    /// # let cache = cache_runtime::Cache::new(server.url())?;
    /// # async fn save_rate(rate: f64) -> std::io::Result<f64> { Ok(rate) }
    /// use std::time::Duration;
    /// use cache_runtime::key;
    ///
    /// cache.put("rate", key!("EUR"), Duration::from_mins(1), || save_rate(1.09)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Only those of `update`.
    pub async fn put<'a, T, E, B: Future<Output = Result<T, E>>>(
        &self,
        prefix: &str,
        key: impl Into<TaggedKey>,
        options: impl Into<Options<'a, T>>,
        update: impl FnOnce() -> B,
    ) -> Result<T, E> {
        let site = Site {
            cache: Some(self),
            prefix: Prefix::Named(prefix),
        };
        let put = Put::begin(site, options.into(), || key.into());
        put.finish(Shape::FALLIBLE, update).await
    }
}
