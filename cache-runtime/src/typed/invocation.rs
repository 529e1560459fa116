//! The start of a call: whether it uses the cache, and which of its keys Redis has to be asked for.

use std::time::Duration;

use super::{
    answers::TakesCopies,
    driver::{Start, Work},
    modes,
    settings::Settings,
    tiers::Tiers,
};
#[cfg(feature = "local")]
use super::{
    driver::SecondLook,
    local::{CopyFinder, Search},
};
use crate::{
    key::{Declaration, EntryKey, Prefix, TaggedKey},
    observe::{Problem, ReadOutcome, Trace, Traces},
    protocol::{Purpose, Rules},
    store::{Call, EvictionGuard, Horizon, stack},
};

/// A batch of more distinct ids runs uncached. Each id costs memory and a lease that has to be renewed.
const MAX_IDS: usize = 100_000;

/// Where a call caches.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Site<'a> {
    prefix: Prefix<'a>,
    /// Of the typed entry, if the call has one.
    declaration: Option<fn() -> Declaration>,
}

impl<'a> Site<'a> {
    #[inline]
    #[must_use]
    pub const fn new(prefix: Prefix<'a>) -> Self {
        Self {
            prefix,
            declaration: None,
        }
    }

    pub(super) fn prefix(self) -> Prefix<'a> {
        self.prefix
    }

    #[inline]
    pub(crate) const fn of<E: EntryKey>() -> Self {
        Self {
            prefix: Prefix::Named(E::PREFIX),
            declaration: Some(E::declaration),
        }
    }
}

pub(crate) struct Invocation<'a> {
    pub(crate) site: Site<'a>,
    pub(crate) settings: &'a mut Settings,
    pub(crate) purpose: Purpose,
    /// The number of keys, unless the function has just one.
    pub(crate) batch: Option<usize>,
    /// Called once for each index, and only if the call uses the cache.
    pub(crate) key: &'a mut dyn FnMut(usize) -> TaggedKey,
    pub(crate) values: &'a mut dyn TakesCopies,
}

impl Invocation<'_> {
    /// `tiers` is `None` for a disabled cache.
    #[inline]
    pub(crate) fn begin(&mut self, tiers: Option<&Tiers>) -> Start {
        let (nesting, count) = (stack::nesting(), self.batch.unwrap_or(1));
        if nesting.depth > 0 && self.purpose == Purpose::Read {
            stack::expect_values(count);
        }
        let Some(tiers) = tiers else {
            return Start::WithoutRedis;
        };
        let audit_rate = tiers.adapt(self.site.prefix, self.settings);
        if self.is_bypassed() || count > MAX_IDS {
            return self.leave_out(tiers, nesting);
        }
        if self.purpose == Purpose::Read {
            if modes::is_refreshed(nesting.depth) {
                self.purpose = Purpose::Refresh;
            } else if audit_rate > 0.0 && self.is_picked_for_audit(tiers, audit_rate) {
                self.purpose = Purpose::Audit;
            }
        }
        // What a load reads gets stored for a whole new TTL, so it mustn't lag behind Redis or the database.
        if self.purpose != Purpose::Read || nesting.depth > 0 {
            self.settings.local = Duration::ZERO;
        }
        if nesting.depth > 0 {
            self.settings.max_lag = Some(Duration::ZERO);
        }
        let (mut trace, mut work) = (self.trace(tiers), None);
        #[cfg(feature = "local")]
        let (mut copies, mut horizon) = (
            CopyFinder::new(&tiers.copies, &tiers.store, self.site.prefix, self.settings),
            Horizon::new(self.settings.max_lag),
        );
        for index in 0..count {
            let key = (self.key)(index);
            if let (Some(trace), None) = (&trace, self.batch) {
                trace.note_key(key.key());
            }
            #[cfg(feature = "local")]
            match copies.find((key.key(), key.tags()), &mut horizon, |copy| {
                self.values.accept_copy(index, copy)
            }) {
                Search::Found => continue,
                Search::Nothing => {}
                Search::NeedsScan => {
                    let work = work.get_or_insert_with(|| self.new_work(tiers, nesting));
                    work.second_look = SecondLook::AfterScan;
                }
            }
            self.add(tiers, nesting, &mut work, index, &key);
        }
        match (&mut work, &mut trace) {
            (Some(work), _) => work.call.set_trace(trace),
            (None, Some(trace)) if count > 0 => trace.note(ReadOutcome::LocalHit),
            (None, _) => {}
        }
        work.map_or(Start::WithoutRedis, Start::WithRedis)
    }

    /// For a process that has no cache yet. A put still has to evict, once there is one.
    #[cold]
    pub(crate) fn begin_before_install(&mut self) -> Start {
        if self.purpose != Purpose::Put {
            return self.begin(None);
        }
        let mut guard = EvictionGuard::early();
        guard.evict(self.site.prefix.text(), (self.key)(0).into_key());
        Start::BeforeInstall(Box::new(guard))
    }

    /// For a call that neither reads nor stores. A put still evicts.
    #[cold]
    fn leave_out(&mut self, tiers: &Tiers, nesting: stack::Nesting) -> Start {
        let (prefix, count) = (
            tiers.store.prefix(self.site.prefix),
            self.batch.unwrap_or(1),
        );
        let meter = &prefix.meter;
        if self.purpose == Purpose::Put {
            let (mut work, key) = (self.new_work(tiers, nesting), (self.key)(0));
            work.guard = self.guard(tiers, &key);
            return Start::WithRedis(work);
        }
        if !self.is_bypassed() {
            let cause = format_args!("a batch has {count} ids; the limit is {MAX_IDS}");
            meter.report(Problem::Key, cause);
        } else if self.purpose == Purpose::Read {
            (0..count).for_each(|_| meter.count(ReadOutcome::Bypass));
            if let (1.., Ok(stem)) = (nesting.depth, &prefix.stem) {
                stack::note_bypassed(stem);
            }
        }
        Start::WithoutRedis
    }

    #[inline]
    fn is_bypassed(&self) -> bool {
        !self.settings.condition
            || self.settings.is_in_transaction
            || modes::is_bypassed(self.purpose)
    }

    fn is_picked_for_audit(&self, tiers: &Tiers, rate: f64) -> bool {
        self.settings.is_audited
            && rand::random_bool(rate)
            && matches!(&tiers.store.prefix(self.site.prefix).stem, Ok(stem) if !stack::is_auditing(stem))
    }

    #[inline]
    fn trace(&self, tiers: &Tiers) -> Option<Box<Trace>> {
        let traces = tiers.store.settings.traces;
        let operation = match self.purpose {
            _ if traces == Traces::Off => return None,
            Purpose::Peek => return None,
            Purpose::Put => "put",
            Purpose::Fill => "fill",
            _ => "get",
        };
        let prefix = tiers.store.prefix(self.site.prefix);
        let trace = Trace::start(traces, operation, prefix.meter.prefix())?;
        self.batch.inspect(|count| trace.note_batch(*count));
        Some(trace)
    }

    /// An unusable key is reported, and left to the body. Apart, so that a local hit's code stays small.
    #[inline(never)]
    fn add(
        &self,
        tiers: &Tiers,
        nesting: stack::Nesting,
        work: &mut Option<Box<Work>>,
        index: usize,
        key: &TaggedKey,
    ) {
        let work = work.get_or_insert_with(|| self.new_work(tiers, nesting));
        if self.purpose == Purpose::Put {
            work.guard = self.guard(tiers, key);
        }
        work.call.add(key, index, self.batch.unwrap_or(1));
        #[cfg(feature = "local")]
        if let Some(keeping) = &mut work.keeping {
            keeping.expect(index, self.site.prefix, key);
        }
    }

    /// Evicts a put's entry unless the new value is stored. An unusable tag only rules out the storing.
    fn guard(&self, tiers: &Tiers, key: &TaggedKey) -> Option<Box<EvictionGuard>> {
        let entry = tiers
            .store
            .keyspace
            .entry(self.site.prefix, key.key())
            .ok()?;
        let mut guard = EvictionGuard::new(Some(&tiers.store));
        guard.evict_located(entry);
        Some(Box::new(guard))
    }

    #[inline]
    fn new_work(&self, tiers: &Tiers, nesting: stack::Nesting) -> Box<Work> {
        let (store, settings, purpose) = (&tiers.store, &*self.settings, self.purpose);
        let mut rules = Rules {
            purpose,
            encoding: settings.encoding(),
            sources: settings.sources,
            stale: Duration::ZERO,
            reload_window: settings.reload_window,
            timeout: store.connection.timeout(),
        };
        // A load mustn't build on a stale value either.
        if purpose.is_read() && nesting.depth == 0 {
            rules.stale = settings.stale;
        }
        // A put's body doesn't read what the value is built from.
        rules.sources.cascade &= !matches!(purpose, Purpose::Put | Purpose::Fill);
        let prefix = store.prefix(self.site.prefix);
        if let Some(declaration) = self.site.declaration {
            prefix.meter.note_declaration(declaration);
        }
        let horizon = Horizon::new(settings.max_lag);
        let call = Call::new(store, prefix, (rules, horizon), !settings.local.is_zero());
        Box::new(Work::new(call, tiers, *settings))
    }
}
