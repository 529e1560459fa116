//! Decoded copies in the process, each good for as long as its watches are.

use std::{
    any::Any,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use quick_cache::{Weighter, sync::Cache};

use crate::{
    connection::{RedisKey, Watch},
    entry::{Encoding, Offer},
    key::Location,
    observe::{Event, Meter},
};

type Erased = dyn Any + Send + Sync;

/// A function's `local` option. It carries the bounds that only this tier needs.
pub(super) struct Keeper<T> {
    lifetime: Duration,
    erase: fn(&T) -> Box<Erased>,
    restore: fn(&Erased) -> Option<T>,
}

impl<T: Clone + Send + Sync + 'static> Keeper<T> {
    pub(super) fn new(lifetime: Duration) -> Self {
        Self {
            lifetime,
            erase: |value| Box::new(value.clone()),
            restore: |value| value.downcast_ref().cloned(),
        }
    }
}

pub(crate) struct Copies {
    capacity: usize,
    map: OnceLock<Cache<RedisKey, Arc<LocalCopy>, ByBytes, foldhash::fast::RandomState>>,
}

struct LocalCopy {
    value: Box<Erased>,
    encoding: Encoding,
    tags: Box<[RedisKey]>,
    watches: Box<[Watch]>,
    read_at: Instant,
    lifetime: Duration,
    encoded_size: usize,
    meter: Arc<Meter>,
}

impl Copies {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            map: OnceLock::new(),
        }
    }

    #[inline]
    pub(super) fn get<T>(
        &self,
        keeper: &Keeper<T>,
        location: &Location,
        encoding: Encoding,
    ) -> Option<T> {
        let copy = self.current(location, encoding, keeper.lifetime)?;
        let value = (keeper.restore)(&*copy.value)?;
        copy.meter.count(Event::LocalHit);
        Some(value)
    }

    fn current(
        &self,
        location: &Location,
        encoding: Encoding,
        lifetime: Duration,
    ) -> Option<Arc<LocalCopy>> {
        let map = self.map.get()?;
        let copy = map.get(location.key.as_slice())?;
        let now = Instant::now();
        let age = now.duration_since(copy.read_at);
        if age >= copy.lifetime || !copy.watches.iter().all(|watch| watch.is_intact(now)) {
            map.remove_if(location.key.as_slice(), |kept| Arc::ptr_eq(kept, &copy));
            return None;
        }
        (age < lifetime && copy.encoding == encoding && *copy.tags == *location.tags)
            .then_some(copy)
    }

    /// Keeps a copy of what was found, if Redis will say when it changes.
    pub(super) fn keep<T>(
        &self,
        keeper: &Keeper<T>,
        value: &T,
        encoding: Encoding,
        offer: Offer<'_>,
    ) -> Option<()> {
        let Offer {
            found,
            location,
            meter,
            ..
        } = offer;
        let watches = found.watches?;
        let copy = LocalCopy {
            value: (keeper.erase)(value),
            encoding,
            tags: location.tags.as_slice().into(),
            read_at: watches.iter().map(|watch| watch.since).min()?,
            lifetime: watches.iter().map(|watch| watch.lifetime).min()?,
            watches: watches.into(),
            encoded_size: found.payload.len(),
            meter: Arc::clone(meter),
        };
        let map = self.map.get_or_init(|| {
            let (bytes, hasher) = (self.capacity as u64, foldhash::fast::RandomState::default());
            Cache::with(
                self.capacity / 2048,
                bytes,
                ByBytes,
                hasher,
                quick_cache::sync::DefaultLifecycle::default(),
            )
        });
        map.insert(location.key.clone(), Arc::new(copy));
        Some(())
    }
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<RedisKey, Arc<LocalCopy>> for ByBytes {
    fn weight(&self, key: &RedisKey, copy: &Arc<LocalCopy>) -> u64 {
        let bookkeeping = size_of::<(RedisKey, LocalCopy)>()
            + size_of_val(&*copy.watches)
            + size_of_val(&*copy.tags);
        (bookkeeping + key.len() + size_of_val(&*copy.value) + copy.encoded_size) as u64
    }
}
