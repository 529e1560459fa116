//! The steps that a single read and a batch share.

use std::{sync::Arc, time::Duration};

use super::{Options, Shape};
use crate::{
    Cache, Error, TaggedKey,
    backend::Backend,
    context,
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
    /// It has been added to the pending keys.
    Remote,
    Uncached,
}

/// The keys of a call that Redis has to be asked for.
pub(super) struct Pending {
    lookup: Lookup,
    /// By index, for the keys whose values may be kept in the process.
    #[cfg(feature = "local")]
    names: Vec<(usize, super::local::Name)>,
}

impl Pending {
    fn add(
        pending: &mut Option<Self>,
        backend: &Arc<Backend>,
        rules: Rules,
        index: usize,
        (prefix, key): (Prefix<'_>, &TaggedKey),
    ) -> Result<(), Error> {
        let location = backend.keyspace.locate(prefix, key)?;
        let pending = pending.get_or_insert_with(|| Self {
            lookup: Lookup::new(backend, backend.meter(prefix), rules),
            #[cfg(feature = "local")]
            names: Vec::new(),
        });
        pending.lookup.add(index, location);
        #[cfg(feature = "local")]
        if rules.wants_watches {
            let encoding = rules.encoding;
            let call = super::local::Call {
                prefix,
                key,
                encoding,
            };
            pending.names.push((index, call.name()));
        }
        Ok(())
    }
}

impl<V> Options<'_, V> {
    /// Answers a key from the process, or adds it to `pending`, which is made when first needed.
    #[inline]
    pub(super) fn start(
        &self,
        (cache, prefix): (&Cache, Prefix<'_>),
        index: usize,
        key: impl FnOnce() -> TaggedKey,
        pending: &mut Option<Pending>,
    ) -> Start<V> {
        let Some(backend) = cache.enabled() else {
            return Start::Uncached;
        };
        if !self.condition || context::is_bypassed() {
            backend.meter(prefix).count(Event::Bypass);
            return Start::Uncached;
        }
        let (key, rules) = (&key(), self.rules());
        #[cfg(feature = "local")]
        if rules.wants_watches
            && let Some(keeper) = &self.local
            && let call = (super::local::Call {
                prefix,
                key,
                encoding: rules.encoding,
            })
            && let Some(value) = backend.copies.get(keeper, call, &backend.evictions)
        {
            return Start::Local(value);
        }
        match Pending::add(pending, backend, rules, index, (prefix, key)) {
            Ok(()) => Start::Remote,
            Err(error) => {
                backend.meter(prefix).report(Problem::Key, error);
                Start::Uncached
            }
        }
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
        pending: &mut Pending,
        mut deliver: impl FnMut(usize, V),
    ) -> Option<Load> {
        while pending.lookup.advance().await {
            pending.lookup.offer(|offer| {
                let Some(value) = (self.coder.decode)(&offer.found.payload) else {
                    let cause = format_args!("the entry doesn't read as {}", self.coder.describe());
                    offer.meter.report(Problem::Undecodable, cause);
                    return false;
                };
                let index = offer.index;
                #[cfg(feature = "local")]
                if let Some(keeper) = &self.local
                    && let Ok(place) = pending
                        .names
                        .binary_search_by_key(&index, |(index, _)| *index)
                {
                    let name = &pending.names[place].1;
                    offer.backend.copies.keep(keeper, name, &value, offer);
                }
                deliver(index, value);
                true
            });
        }
        (!pending.lookup.is_done()).then(|| Load::after(&mut pending.lookup))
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
