//! Decoded copies in the process, each good for as long as its watches are.

use std::{
    hash::{BuildHasher, Hasher},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use foldhash::fast::RandomState;
use parking_lot::RwLock;
use quick_cache::{Weighter, unsync::Cache};

use super::{
    answers::Values,
    codec::Walker,
    copy::{CopyName, CopyTerms, Erased, LocalCopy},
    settings::Settings,
    value::Value,
};
use crate::{
    key::{Key, Origin, Prefix, TaggedKey},
    observe::{Problem, ReadOutcome},
    protocol::Encoding,
    store::{Call, Coverage, Horizon, Offer, SharedList, Store},
    transport::Watch,
};

/// By the hash of prefix and key. Names that share one take each other's place.
///
/// With a lock of our own, a hit can look at a copy where it is. `quick_cache`'s would hand out a clone.
/// The alignment keeps two shards' locks off one cache line.
#[repr(align(128))]
struct Shard(RwLock<Cache<u64, Box<LocalCopy>, ByBytes>>);

/// More would let more threads read at once, but a value has to fit in one shard.
const SHARDS: usize = 8;

pub(super) struct Copies {
    capacity: usize,
    hasher: RandomState,
    /// Made for the first copy.
    shards: OnceLock<Box<[Shard; SHARDS]>>,
}

impl Copies {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            hasher: RandomState::default(),
            shards: OnceLock::new(),
        }
    }

    /// About how many bytes the copies take.
    pub(super) fn size(&self) -> usize {
        let shards = self
            .shards
            .get()
            .into_iter()
            .flat_map(|shards| shards.iter());
        let size: u64 = shards.map(|shard| shard.0.read().weight()).sum();
        size.try_into().unwrap_or(usize::MAX)
    }

    #[inline]
    fn hash(&self, prefix: &[u8], key: &Key) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(prefix);
        hasher.write(key.bytes().unwrap_or_default());
        hasher.finish()
    }

    fn insert(&self, copy: Box<LocalCopy>) {
        let (name, limit) = (&copy.terms.name, (self.capacity / SHARDS / 10 * 9) as u64);
        let hash = self.hash(&name.prefix, &name.key);
        match ByBytes.weight(&hash, &copy) {
            weight if weight <= limit => shard_of(self.shards(), hash).write().insert(hash, copy),
            weight => {
                let cause = format_args!(
                    "it takes about {weight} bytes, and this `local_capacity` allows {limit} for one value"
                );
                copy.terms.meter.report(Problem::TooLargeToKeep, cause);
            }
        }
    }

    fn shards(&self) -> &[Shard; SHARDS] {
        let bytes = self.capacity / SHARDS;
        let shard = |()| Shard(RwLock::new(Cache::with_weighter(bytes as u64, ByBytes)));
        self.shards
            .get_or_init(|| Box::new([(); SHARDS].map(shard)))
    }
}

#[inline]
fn shard_of(shards: &[Shard; SHARDS], hash: u64) -> &RwLock<Cache<u64, Box<LocalCopy>, ByBytes>> {
    &shards[usize::from(hash.to_le_bytes()[0]) % SHARDS].0
}

/// Looks for the copies that answer one call.
pub(super) struct CopyFinder<'a> {
    copies: &'a Copies,
    store: &'a Store,
    prefix: &'a [u8],
    origin: Option<&'static Origin>,
    encoding: Encoding,
    /// The call's `local`, or zero.
    lifetime: Duration,
    /// The shared lists that hold. A batch's copies have the same few, so each is looked through once.
    checked: Vec<Arc<SharedList>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Search {
    Found,
    Nothing,
    /// There is a copy with row tags. It may do after a scan of the database.
    NeedsScan,
}

impl<'a> CopyFinder<'a> {
    #[inline]
    pub(super) fn new(
        copies: &'a Copies,
        store: &'a Store,
        prefix: Prefix<'a>,
        settings: &Settings,
    ) -> Self {
        Self {
            copies,
            store,
            prefix: prefix.text().as_bytes(),
            origin: prefix.origin(),
            encoding: settings.encoding(),
            lifetime: settings.local,
            checked: Vec::new(),
        }
    }

    /// It is found if there is a copy, and `accept` takes it.
    #[inline]
    pub(super) fn find(
        &mut self,
        (key, tags): (&Key, &[Key]),
        horizon: &mut Horizon,
        accept: impl FnOnce(&Erased) -> bool,
    ) -> Search {
        let (Some(shards), false) = (self.copies.shards.get(), self.lifetime.is_zero()) else {
            return Search::Nothing;
        };
        let hash = self.copies.hash(self.prefix, key);
        let (shard, now) = (shard_of(shards, hash), Instant::now());
        let copies = shard.read();
        let Some(LocalCopy { terms, value }) = copies.get(&hash).map(Box::as_ref) else {
            return Search::Nothing;
        };
        // These two come before the watches. A delivery breaks those, and only then leaves the queue or ends its scan.
        if !self.asks_for(&terms.name, key, tags)
            || self.store.evictions.coverage(&terms.keys) != Coverage::Clear
        {
            return Search::Nothing;
        }
        if terms.has_rows && !self.store.follower.is_caught_up(horizon, || now) {
            return Search::NeedsScan;
        }
        if !terms.hold_at(now) {
            drop(copies);
            let _outdated = shard.write().remove_if(&hash, |c| !c.terms.hold_at(now));
            return Search::Nothing;
        }
        // Another function may have kept it, with a longer `local`.
        let is_too_old = terms.lifetime > self.lifetime && now - terms.read_at >= self.lifetime;
        let list = terms.shared.as_ref();
        if is_too_old || list.is_some_and(|list| !self.holds(list, now)) || !accept(value) {
            return Search::Nothing;
        }
        terms.meter.count(ReadOutcome::LocalHit);
        Search::Found
    }

    #[inline]
    fn asks_for(&self, name: &CopyName, key: &Key, tags: &[Key]) -> bool {
        name.key == *key
            && *name.tags == *tags
            && *name.prefix == *self.prefix
            && name.origin == self.origin
            && name.encoding == self.encoding
    }

    fn holds(&mut self, list: &Arc<SharedList>, now: Instant) -> bool {
        if self
            .checked
            .iter()
            .rev()
            .any(|checked| Arc::ptr_eq(checked, list))
        {
            return true;
        }
        let keys = list.members.iter().map(|member| &member.key);
        let is_good = |watch: &Watch| watch.is_intact(now) && now - watch.since < watch.lifetime;
        let holds = self.store.evictions.coverage(keys) == Coverage::Clear
            && list
                .watches
                .as_ref()
                .is_some_and(|all| all.iter().all(is_good));
        self.checked.extend(holds.then(|| Arc::clone(list)));
        holds
    }
}

/// The copies that a call's reads may leave.
pub(super) struct Keeping {
    copies: Arc<Copies>,
    encoding: Encoding,
    lifetime: Duration,
    /// By the index of each key.
    names: Vec<(usize, CopyName)>,
}

impl Keeping {
    #[inline]
    pub(super) fn new(copies: &Arc<Copies>, settings: &Settings) -> Option<Self> {
        (!settings.local.is_zero()).then(|| Self {
            copies: Arc::clone(copies),
            encoding: settings.encoding(),
            lifetime: settings.local,
            names: Vec::new(),
        })
    }

    /// In rising order of `index`.
    pub(super) fn expect(&mut self, index: usize, prefix: Prefix<'_>, key: &TaggedKey) {
        let name = CopyName {
            prefix: prefix.text().as_bytes().into(),
            origin: prefix.origin(),
            key: key.key().clone(),
            tags: key.tags().into(),
            encoding: self.encoding,
        };
        self.names.push((index, name));
    }

    /// Answers the call's keys from the copies that are good now, after its scan.
    pub(super) fn find_again(&self, call: &mut Call, values: &mut dyn Values) {
        let Some((_, first)) = self.names.first() else {
            return;
        };
        let store = Arc::clone(call.store());
        let mut finder = CopyFinder {
            copies: &self.copies,
            store: &store,
            prefix: &first.prefix,
            origin: first.origin,
            encoding: self.encoding,
            lifetime: self.lifetime,
            checked: Vec::new(),
        };
        call.drop_answered(&mut |index, horizon| {
            self.name(index).is_some_and(|name| {
                let accept = |copy: &Erased| values.accept_copy(index, copy);
                finder.find((&name.key, &name.tags), horizon, accept) == Search::Found
            })
        });
    }

    fn name(&self, index: usize) -> Option<&CopyName> {
        let place = self.names.binary_search_by_key(&index, |(index, _)| *index);
        Some(&self.names[place.ok()?].1)
    }

    /// Keeps a copy of what was found, if Redis will say when it changes.
    pub(super) fn keep(&self, value: &dyn Value, offer: &Offer<'_>) -> Option<()> {
        let (basis, name) = (offer.basis?, self.name(offer.index)?);
        let watches = basis.watches.as_ref()?;
        let read_at = watches.iter().map(|watch| watch.since).min()?;
        let lifetimes = watches.iter().map(|watch| watch.lifetime);
        let lifetime = lifetimes.min()?.min(self.lifetime);
        let mut walker = Walker::new();
        value.walk(&mut walker);
        let terms = CopyTerms {
            name: name.clone(),
            keys: basis.own.iter().map(|own| own.key.clone()).collect(),
            watches: watches.iter().cloned().collect(),
            shared: basis.shared.clone(),
            has_rows: offer.has_rows,
            read_at,
            lifetime,
            expiry: read_at.checked_add(lifetime)?,
            // The encoded size covers what serde shows in another form than it is held in.
            footprint: walker
                .totals()
                .ok()?
                .footprint
                .bytes()
                .max(offer.value.bytes.len()),
            meter: Arc::clone(offer.meter),
        };
        self.copies.insert(value.copy(terms)?);
        Some(())
    }
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<u64, Box<LocalCopy>> for ByBytes {
    fn weight(&self, _: &u64, copy: &Box<LocalCopy>) -> u64 {
        let terms = &copy.terms;
        // What long keys and many tags may add: they are in the name too.
        let names = 2 * terms.keys.iter().map(|key| key.len()).sum::<usize>();
        let shared = terms
            .shared
            .as_ref()
            .map_or(0, |list| list.size_for_each_value());
        let bookkeeping =
            size_of_val(&**copy) + size_of_val(&*terms.keys) + size_of_val(&*terms.watches);
        (bookkeeping + names + shared + terms.footprint) as u64
    }
}
