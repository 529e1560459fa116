//! From a body's encoded values to entries in Redis.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{
    keys::{CallKeys, Slot},
    lease_end::NewEntry,
    settle::{self, NewEntries},
};
use crate::{
    key::Key,
    observe::{Problem, UnstoredReason},
    protocol::{self, Action, BodyEnd, Event, FromBody, NewBody, Shape, Sources, Token},
    store::{
        commands::Lifetime,
        dependencies::{self, Basis, Collected, LoadedValue, Recorded, Unrecorded},
    },
};

/// A tag's age is known to two milliseconds. After this pause, a new tag is older than the next load.
const AFTER_A_NEW_TAG: Duration = Duration::from_millis(3);

/// An encoded value, and how long to keep it.
pub(crate) struct Storable {
    pub(crate) bytes: Vec<u8>,
    pub(crate) shape: Shape,
    pub(crate) fresh: Duration,
    pub(crate) stale: Duration,
    /// From `value_tags`.
    pub(crate) tags: Vec<Key>,
}

/// Ends the body of every key. `values` has one item for each, and only a key with a lease has a value.
///
/// The rarer steps are boxed, because the allocator is much slower with a future of over a kilobyte.
pub(super) fn store(
    mut keys: CallKeys,
    mut values: Vec<Option<Storable>>,
    (collected, began): (Collected, Instant),
) -> impl Future<Output = CallKeys> {
    let sources = sources(&keys, &collected);
    if !are_enough(&keys, sources, &collected) {
        for (slot, value) in keys.slots.iter_mut().zip(&mut values) {
            slot.unstored = value
                .take()
                .and(Some(UnstoredReason::Dependencies))
                .or(slot.unstored);
        }
    }
    let has_dependencies =
        !collected.is_empty() || values.iter().flatten().any(|v| !v.tags.is_empty());
    let collected = has_dependencies.then(|| Box::new(collected));
    async move {
        let recorded = match collected {
            Some(collected) => Box::pin(record(&keys, &values, *collected, began)).await,
            None => Ok(Recorded::default()),
        };
        let new = end_bodies(&mut keys, values, sources, recorded);
        if keys
            .slots
            .iter()
            .any(|slot| slot.unstored == Some(UnstoredReason::NewTag))
        {
            Box::pin(keys.store.connection.sleep(AFTER_A_NEW_TAG)).await;
        }
        settle::settle(&mut keys, new).await;
        for reason in keys.slots.iter().filter_map(|slot| slot.unstored) {
            keys.prefix.meter.count_unstored(reason);
        }
        keys
    }
}

/// Tells each key how its body has ended, and gives the entries to store.
fn end_bodies(
    keys: &mut CallKeys,
    values: Vec<Option<Storable>>,
    sources: Sources,
    recorded: Result<Recorded, Unrecorded>,
) -> NewEntries {
    let (mut each_basis, tags) = match recorded {
        Ok(Recorded { each, tags }) => (Ok(each.into_iter()), tags),
        Err(cause) => (Err(cause), Vec::new()),
    };
    let mut entries = Vec::with_capacity(values.len());
    for (place, value) in values.into_iter().enumerate() {
        let entry = value.map(|value| {
            let basis = match &mut each_basis {
                Ok(each) => each.next().unwrap_or(Ok(Basis::EMPTY)),
                Err(cause) => Err(cause.clone()),
            };
            let basis = basis.map_err(|cause| {
                keep_for_repeats(keys, &keys.slots[place], &value);
                refuse(keys, cause)
            })?;
            new_entry(keys, &keys.slots[place], &value, sources, basis)
                .ok_or(UnstoredReason::Unfaithful)
        });
        let slot = &mut keys.slots[place];
        let entry =
            entry.and_then(|entry| entry.map_err(|reason| slot.unstored = Some(reason)).ok());
        let end = match (&entry, slot.unstored) {
            (Some(_), _) => BodyEnd::Value,
            (None, Some(UnstoredReason::NewTag)) => BodyEnd::PerhapsEvicted,
            (None, _) => BodyEnd::Unstorable,
        };
        slot.progress.step(&keys.rules, Event::BodyEnded(end));
        entries.push(entry);
    }
    NewEntries { entries, tags }
}

/// As an entry for the callers who share a load that has no lease. That load began after their calls did, so it
/// is as good as their own, whatever it depends on.
pub(super) fn unleased(keys: &CallKeys, slot: &Slot, value: &Storable) -> Option<Bytes> {
    let sources = Sources {
        cascade: true,
        value_tags: true,
        body: FromBody::Nothing,
    };
    let entry = new_entry(keys, slot, value, sources, Basis::EMPTY)?;
    Some(protocol::unstored_entry(&entry.bytes).into())
}

fn keep_for_repeats(keys: &CallKeys, slot: &Slot, value: &Storable) {
    if let Some(recursion) = &keys.recursion
        && let Some(entry) = unleased(keys, slot, value)
    {
        recursion
            .repeats
            .keep(&slot.location.key, keys.rules.encoding, entry);
    }
}

/// Where this body's values have their dependencies from.
fn sources(keys: &CallKeys, collected: &Collected) -> Sources {
    let body = if !keys.rules.purpose.loads() {
        FromBody::Unknown
    } else if keys.slots.is_empty() || collected.is_empty() {
        FromBody::Nothing
    } else {
        keys.store.note_dependent(&keys.prefix);
        FromBody::Something
    };
    Sources {
        body,
        ..keys.rules.sources
    }
}

/// False for a put or a fill whose values may lack dependencies that a load would give them.
fn are_enough(keys: &CallKeys, sources: Sources, collected: &Collected) -> bool {
    if sources.body != FromBody::Unknown {
        return true;
    }
    let are_loads_free = match keys.rules.sources.body {
        FromBody::Something => false,
        FromBody::Nothing => true,
        // No load has been seen. The value may be built from what the put's own body has read.
        FromBody::Unknown => !collected.has_bypassed_others,
    };
    are_loads_free && !keys.store.is_dependent(&keys.prefix)
}

async fn record(
    keys: &CallKeys,
    values: &[Option<Storable>],
    collected: Collected,
    began: Instant,
) -> Result<Recorded, Unrecorded> {
    let (mut loaded, mut life) = (Vec::new(), Duration::ZERO);
    for (Slot { location, .. }, value) in keys.slots.iter().zip(values) {
        if let Some(value) = value {
            let tags = &value.tags;
            loaded.push(LoadedValue { location, tags });
            life = life.max(value.fresh + value.stale);
        }
    }
    if loaded.is_empty() {
        return Ok(Recorded::default());
    }
    dependencies::record(&keys.store, collected, &loaded, began, life).await
}

/// Reports it.
fn refuse(keys: &CallKeys, cause: Unrecorded) -> UnstoredReason {
    match cause {
        Unrecorded::YoungTag => return UnstoredReason::NewTag,
        Unrecorded::UnstoredInput => {
            let message = "a value was built from a cached call whose own value isn't in Redis, so it is returned uncached";
            let cause = "that call failed, wasn't stored, was left out or used another cache; to store the value anyway, add `cascade = false`";
            keys.prefix
                .meter
                .report_as(Problem::Unstorable, message, &cause);
        }
        Unrecorded::OverLimit(limit) => {
            let message = "a value has too many dependencies, so it is returned uncached";
            keys.prefix.meter.report_as(
                Problem::Unstorable,
                message,
                &format_args!("{limit}; `cascade = false` leaves out the entries"),
            );
        }
        Unrecorded::UnusableTag(error) => keys.report(Problem::Key, error),
        Unrecorded::Failed(error) => keys.report(Problem::of(&error), error),
    }
    UnstoredReason::Dependencies
}

fn new_entry(
    keys: &CallKeys,
    slot: &Slot,
    value: &Storable,
    sources: Sources,
    basis: Basis,
) -> Option<NewEntry> {
    let values = &keys.store.settings.values;
    let Some(bytes) = values.for_redis(&value.bytes, &slot.location.key) else {
        keys.report(Problem::Unstorable, "the transform has failed");
        return None;
    };
    let (token, stamp, kept) = match slot.action() {
        Action::RunBody(Some(token)) => (token, slot.progress.stamp(), slot.kept()),
        _ => (Token::NONE, &*keys.rules.encoding.stamp(&[]), None),
    };
    let tag_names = protocol::tag_names(&slot.location.tags);
    let body = NewBody {
        sources,
        shape: value.shape,
        ttl: value.fresh,
        dependencies: &basis.stored(),
        value: &bytes,
        older: kept.map_or(&tag_names, |kept| kept.without_older()),
    };
    Some(NewEntry {
        bytes: protocol::value_entry(token, stamp, &body).into(),
        life: Lifetime {
            fresh: value.fresh,
            stale: value.stale,
            older_until: kept.map_or(0, |kept| kept.head.usable_until.0),
        },
        basis,
    })
}
