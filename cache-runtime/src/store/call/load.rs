//! Running a body, and settling its keys with what it gave.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tracing::{Instrument, Span};

use super::{Lookup, Slot, storing::Storable};
use crate::{
    key::RedisKey,
    observe::{Meter, ReadOutcome},
    protocol::{Action, BodyEnd, Event, Outcome, Purpose},
    store::{
        evict::Coverage,
        inputs::Inputs,
        stack::{self, Nesting},
        tags::TagTokens,
        transform::StoredValue,
    },
};

/// Each with its index.
type OldValues = Vec<(usize, StoredValue<'static>)>;

/// The keys of a call whose body has to run. Dropping it releases their leases.
pub(crate) struct Load {
    /// Boxed, because a hit would otherwise copy the room for it.
    call: Box<Lookup>,
    began: Instant,
    /// With `cascade`.
    inputs: Option<Arc<Inputs>>,
}

/// Counts a body for as long as it runs.
struct RunningBody<'a>(&'a AtomicUsize);

impl<'a> RunningBody<'a> {
    fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for RunningBody<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Load {
    pub(super) fn new(mut call: Lookup) -> Self {
        call.slots.retain(|slot| slot.action() != Action::Done);
        if matches!(call.rules.purpose, Purpose::Read | Purpose::Refresh) {
            for _ in &call.slots {
                Lookup::count(&call.meter, &mut call.trace, ReadOutcome::Miss);
            }
        }
        let inputs = || Arc::new(Inputs::new(call.store.connection.id()));
        Self {
            inputs: call.sources.cascade.then(inputs),
            began: Instant::now(),
            call: Box::new(call),
        }
    }

    pub(crate) fn meter(&self) -> &Arc<Meter> {
        &self.call.meter
    }

    /// Runs the body, so that the cached calls inside it know of the keys that it holds.
    pub(crate) async fn run<F: Future + Unpin>(&self, body: F) -> F::Output {
        let (call, outer) = (&self.call, stack::nesting());
        let is_put = call.rules.purpose == Purpose::Put;
        let nesting = Nesting {
            depth: outer.depth + 1,
            is_in_put: outer.is_in_put || is_put,
            has_permit: outer.has_permit || call.permit.is_some(),
        };
        let keys = call.slots.iter();
        let keys = keys.map(|slot| RedisKey::from_slice(&slot.location.key));
        let span = call
            .trace
            .as_ref()
            .map_or_else(Span::none, |trace| trace.span_of_body());
        let _running = RunningBody::new(&call.store.running_bodies);
        let audited = call.slots.is_empty().then(|| Arc::clone(&call.meter));
        let body = stack::enter(keys.collect(), nesting, self.inputs.clone(), audited, body);
        let output = body.instrument(span).await;
        if !is_put && !call.slots.is_empty() {
            call.meter.count_load(self.began.elapsed());
        }
        output
    }

    /// Stores what `encode` gives for each index and size limit. The future says whether the entries
    /// can stay as they are: a put's can't, unless its value is in Redis. Dropping it stops nothing.
    pub(crate) fn store(
        self,
        encode: &mut dyn FnMut(usize, usize, &Meter) -> Option<Storable>,
    ) -> impl Future<Output = bool> + use<> {
        let Self {
            mut call,
            began,
            inputs,
        } = self;
        call.permit = None;
        let lead = call.lead.take().filter(|lead| lead.close());
        let size_limit = call.store.settings.values.max_size;
        let storable = |slot: &Slot| {
            let is_wanted = lead.is_some() || slot.action() != Action::RunBody(None);
            is_wanted.then(|| encode(slot.index, size_limit, &call.meter))?
        };
        // If an `encode` panics, the leases are still held, and so get released.
        let values: Vec<_> = call.slots.iter().map(storable).collect();
        if let Some(lead) = lead {
            let shared = values
                .first()
                .and_then(|value| Some(value.as_ref()?.unleased(&call)));
            lead.finish((
                shared.as_ref().map_or(Outcome::Failed, |_| Outcome::Value),
                shared,
            ));
        }
        let read = inputs.map_or(Some(Vec::new()), |inputs| inputs.dependencies());
        let connection = call.store.connection.clone();
        connection.finish_anyway(async move {
            call.end_body_with(values, read, began).await;
            let call = call.settle().await;
            call.slots.iter().all(|slot| slot.action() != Action::Evict)
        })
    }

    /// Gives up the keys of a body that failed. The future gives the old value of every index, if they
    /// may all still be served. Dropping it stops nothing.
    pub(crate) fn fail(self) -> impl Future<Output = Option<OldValues>> + use<> {
        let mut call = self.call;
        call.permit = None;
        if let Some(lead) = call.lead.take() {
            lead.finish((Outcome::Failed, None));
        }
        call.step_all(Event::BodyEnded(BodyEnd::Error));
        let connection = call.store.connection.clone();
        connection.finish_anyway(async move { call.settle().await.old_values().await })
    }

    /// For an error that no stale value may cover.
    pub(crate) fn forbid_stale(&mut self) {
        self.call.rules.stale = Duration::ZERO;
    }

    /// For a put whose update changed nothing: the entry that its lease replaced comes back.
    /// Dropping the future stops nothing.
    pub(crate) fn restore(self) -> impl Future<Output = ()> + use<> {
        let mut call = self.call;
        for slot in &mut call.slots {
            slot.restores_entry = true;
        }
        call.step_all(Event::BodyEnded(BodyEnd::Cancelled));
        let connection = call.store.connection.clone();
        connection.finish_anyway(async move { drop(call.settle().await) })
    }
}

impl Lookup {
    async fn old_values(mut self) -> Option<OldValues> {
        let mut tags = Vec::new();
        for slot in &self.slots {
            (slot.action() == Action::RecheckTags).then_some(())?;
            tags.extend_from_slice(&slot.location.tags);
        }
        let tokens = TagTokens::read(&self.store.connection, tags).await;
        for slot in &mut self.slots {
            let tokens = tokens.of(&slot.location.tags).ok().flatten();
            let is_clear = self.store.evictions.coverage(&slot.location) == Coverage::Clear;
            let tokens = tokens.as_deref().filter(|_| is_clear);
            let event = tokens.map_or(Event::Unreachable, Event::Tags);
            slot.progress.step(&self.rules, event);
        }
        self.check_dependencies().await;
        let old_value = |slot: &Slot| {
            let entry = slot.offered().filter(|_| slot.is_checked)?;
            let value = self
                .store
                .settings
                .values
                .value_of(&entry, &slot.location.key)?;
            Some((slot.index, value.into_owned()))
        };
        let values: OldValues = self.slots.iter().map(old_value).collect::<Option<_>>()?;
        if let Some(trace) = self.trace.as_mut().filter(|_| !values.is_empty()) {
            trace.note(ReadOutcome::StaleServe);
        }
        Some(values)
    }
}
