//! The steps that a single read and a batch share.

use std::{sync::Arc, time::Duration};

use super::{Options, Shape};
use crate::{
    Cache, TaggedKey, context,
    entry::{Load, Lookup, Payload, Rules, stack},
    key::Prefix,
    observe::{Event, Problem},
};

/// Where a call caches.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Site<'a> {
    /// `None` for the cache in force.
    pub cache: Option<&'a Cache>,
    pub prefix: Prefix<'a>,
}

/// What is known of a key before Redis is asked.
pub(super) enum Start<V> {
    Local(V),
    /// It has been added to the lookup.
    Remote,
    Uncached,
}

impl<V> Options<'_, V> {
    /// Answers a key from the process, or adds it to `lookup`, which is made when first needed.
    #[inline]
    pub(super) fn start(
        &self,
        (cache, prefix): (&Cache, Prefix<'_>),
        index: usize,
        key: impl FnOnce() -> TaggedKey,
        lookup: &mut Option<Box<Lookup>>,
    ) -> Start<V> {
        let Some(backend) = cache.enabled() else {
            return Start::Uncached;
        };
        if !self.condition || context::is_bypassed() {
            backend.meter(prefix).count(Event::Bypass);
            return Start::Uncached;
        }
        let location = match backend.keyspace.locate(prefix, &key()) {
            Ok(location) => location,
            Err(error) => {
                backend.meter(prefix).report(Problem::Key, error);
                return Start::Uncached;
            }
        };
        let rules = self.rules();
        #[cfg(feature = "local")]
        if rules.wants_watches
            && let Some(keeper) = &self.local
            && backend.evictions.coverage(&location) == crate::evict::Coverage::Clear
            && let Some(value) = backend.copies.get(keeper, &location, rules.encoding)
        {
            return Start::Local(value);
        }
        let lookup =
            lookup.get_or_insert_with(|| Lookup::new(backend, backend.meter(prefix), rules));
        lookup.add(index, location);
        Start::Remote
    }

    #[inline]
    fn rules(&self) -> Rules {
        // What a load reads gets stored for a whole new TTL, so it mustn't be a copy that lags or a stale value.
        let is_nested = stack::depth() > 0;
        let is_refresh = context::is_refreshed();
        #[cfg(feature = "local")]
        let wants_watches = self.local.is_some() && !is_nested && !is_refresh;
        #[cfg(not(feature = "local"))]
        let wants_watches = false;
        Rules {
            encoding: self.encoding(),
            stale: if is_nested {
                Duration::ZERO
            } else {
                self.stale
            },
            is_refresh,
            wants_watches,
        }
    }

    /// Gives `deliver` every value that can be had without the body, and returns the claims on the rest.
    pub(super) async fn gather(
        &self,
        mut lookup: Box<Lookup>,
        mut deliver: impl FnMut(usize, V),
    ) -> Option<Load> {
        while lookup.advance().await {
            lookup.offer(|offer| {
                let Some(value) = (self.coder.decode)(&offer.found.payload) else {
                    let cause = format_args!("the entry doesn't read as {}", self.coder.describe());
                    offer.meter.report(Problem::Undecodable, cause);
                    return false;
                };
                let index = offer.index;
                #[cfg(feature = "local")]
                if let Some(keeper) = &self.local {
                    offer
                        .backend
                        .copies
                        .keep(keeper, &value, self.encoding(), offer);
                }
                deliver(index, value);
                true
            });
        }
        (!lookup.is_done()).then(|| lookup.into_load())
    }

    /// Settles the claims of a body that failed, and gives it back with the stale values that cover it, if any do.
    pub(super) async fn recover<R, W, F>(
        &self,
        load: Load,
        shape: &Shape<R, W, F>,
        failure: F,
    ) -> (Vec<(usize, V)>, F) {
        let meter = Arc::clone(&load.meter);
        let decode = |(index, old): &(usize, Payload)| Some((*index, (self.coder.decode)(old)?));
        let standbys = load.fail().await;
        let Some(values) =
            standbys.and_then(|olds| olds.iter().map(decode).collect::<Option<Vec<_>>>())
        else {
            return (Vec::new(), failure);
        };
        let cause = (shape.describe)(&failure);
        meter.report(
            Problem::Reload,
            cause.as_deref().unwrap_or("the body returned an error"),
        );
        for _ in &values {
            meter.count(Event::StaleServe);
        }
        (values, failure)
    }
}
