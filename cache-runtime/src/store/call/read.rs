//! Reading entries with their declared tags.

use std::time::Instant;

use smallvec::SmallVec;

use super::{
    keys::{CallKeys, Slot, TrackedRead},
    rows,
    tally::Tally,
};
use crate::{
    error::Error,
    observe::{MissReason, Problem, export::IS_EXPORTING},
    protocol::{
        Action, Content, Event, FromBody, KeyReading, Kind, Purpose, Rules, ServerTime, TagsRead,
    },
    store::{evict::Coverage, follow::Scanned, prefixes::PrefixInfo, shared::Store, tags},
    transport::{self, ReadMode, Reading, Readings, RedisKeys},
};

type KeyRead = Result<Reading, Error>;

pub(super) async fn read(keys: &mut CallKeys, mode: ReadMode, tally: &mut Tally) {
    let mut readings = match rows::prepare(keys, mode) {
        None => fetch(keys, mode).await,
        Some(Scanned::Already) => {
            rows::drop_untrusted(keys, &Ok(()), tally);
            fetch(keys, mode).await
        }
        // Boxed, so that other calls don't carry its state.
        Some(scanned) => Box::pin(fetch_with_scan(keys, mode, scanned, tally)).await,
    };
    let (store, rules, prefix) = (&*keys.store, &keys.rules, &*keys.prefix);
    let mut readings = &mut readings[..];
    for slot in keys.slots.iter_mut().filter(is_due) {
        let own = readings.split_off_mut(..=slot.location.tags.len());
        match entry_and_tags(own.unwrap_or_default()) {
            Ok((entry, tags)) => {
                let are_apart = !tags.is_empty() && store.connection.is_sharded();
                learn(slot, entry, (tags, are_apart), rules, (store, prefix));
            }
            Err(error) => {
                tally.note_failure(&prefix.meter, error);
                slot.set_back(rules, Event::Unreachable, MissReason::Outage);
            }
        }
    }
}

#[inline]
fn is_due(slot: &&mut Slot) -> bool {
    slot.action() == Action::Read
}

/// Each due entry, and then its declared tags.
#[inline]
async fn fetch(keys: &mut CallKeys, mode: ReadMode) -> Readings {
    let (store, rules) = (&*keys.store, &keys.rules);
    let count = keys.slots.iter().map(|slot| 1 + slot.location.tags.len());
    let mut names = RedisKeys::with_capacity(count.sum());
    for slot in keys.slots.iter_mut().filter(is_due) {
        if store.evictions.coverage(slot.location.keys()) == Coverage::Clear
            || Box::pin(outwait_evictions(store, slot, rules)).await
        {
            slot.location.keys().for_each(|key| names.push(key.clone()));
        }
    }
    let began = IS_EXPORTING.then(Instant::now);
    let readings = store.connection.read(names, mode).await;
    if let (Some(began), Some(Ok(_))) = (began, readings.first()) {
        keys.prefix.meter.note_redis_time(began.elapsed());
    }
    readings
}

async fn fetch_with_scan(
    keys: &mut CallKeys,
    mode: ReadMode,
    scanned: Scanned,
    tally: &mut Tally,
) -> Readings {
    if let Scanned::ProbablyQuiet(quiet) = scanned {
        let readings = fetch(keys, mode).await;
        if rows::confirm(keys, mode, quiet).await {
            return readings;
        }
    }
    let scan = rows::wait_for_scan(keys, mode).await;
    rows::drop_untrusted(keys, &scan, tally);
    fetch(keys, mode).await
}

/// Takes in a reading of an entry and its declared tags.
#[inline]
pub(super) fn learn(
    slot: &mut Slot,
    entry: &mut Reading,
    (tags, are_apart): (&[KeyRead], bool),
    rules: &Rules,
    (store, prefix): (&Store, &PrefixInfo),
) {
    let (mut tokens, mut is_trusted) = (SmallVec::<[_; 4]>::new(), entry.is_trusted);
    for tag in tags.iter().flatten() {
        is_trusted &= tag.is_trusted;
        if let Some(token) = tags::token_of(tag) {
            tokens.push(token);
        }
    }
    let reading = KeyReading {
        content: Content::of(entry.bytes.as_deref()),
        tags: match &tokens[..] {
            tokens if tokens.len() < tags.len() => TagsRead::Incomplete,
            tokens if are_apart => TagsRead::Apart(tokens),
            tokens => TagsRead::WithEntry(tokens),
        },
        now: entry.clock.map(ServerTime),
        era: entry.era_bits(),
        is_trusted,
    };
    if !matches!(
        slot.progress.step(rules, Event::Read(&reading)),
        Action::Serve(_) | Action::Check(_)
    ) {
        slot.miss = miss_reason(&reading, rules).unwrap_or(slot.miss);
    }
    match &reading.content {
        Content::Entry(entry) if entry.body.sources.body == FromBody::Something => {
            store.note_dependent(prefix);
        }
        Content::Foreign(_) => {
            let cause = "the key holds a string that is not a cache entry of this release";
            prefix.meter.report(Problem::Undecodable, cause);
        }
        _ => {}
    }
    slot.tracked = entry.watch.take().zip(reading.now).and_then(|(own, now)| {
        let of_tags = tags
            .iter()
            .flatten()
            .map(|tag| tag.watch.as_deref().cloned());
        let watches = [Some(*own)].into_iter().chain(of_tags);
        let watches = watches.collect::<Option<_>>()?;
        Some(Box::new(TrackedRead { now, watches }))
    });
    (slot.era, slot.checked) = (reading.era, None);
    slot.entry = entry.bytes.take();
}

/// For a reading that gives no value. `None` for an absent key, which says less than an earlier reading did.
fn miss_reason(reading: &KeyReading<'_>, rules: &Rules) -> Option<MissReason> {
    let entry = match &reading.content {
        _ if rules.purpose == Purpose::Refresh => return Some(MissReason::Refresh),
        _ if !reading.is_trusted => return Some(MissReason::Outage),
        Content::Absent => return None,
        Content::Foreign(_) => return Some(MissReason::OtherShape),
        Content::Entry(entry) => entry,
    };
    let has_same_tags = match reading.tags {
        TagsRead::WithEntry(tokens) | TagsRead::Apart(tokens) => {
            tokens.iter().map(|token| &token.0).eq(entry.tags)
        }
        TagsRead::Incomplete => false,
    };
    Some(match reading.now {
        _ if !entry.head.token.is_of(reading.era) => MissReason::Restart,
        _ if !rules.encoding.wrote(entry) => MissReason::OtherShape,
        _ if !has_same_tags => MissReason::TagChanged,
        _ if entry.head.kind == Kind::Lease => MissReason::OtherLoad,
        Some(now) if now >= entry.head.fresh_until => MissReason::Expired,
        _ => MissReason::OtherShape,
    })
}

/// Whether no eviction of the entry is queued any more. If one still is, the key goes on without Redis.
pub(super) async fn outwait_evictions(store: &Store, slot: &mut Slot, rules: &Rules) -> bool {
    let names: RedisKeys = slot.location.keys().cloned().collect();
    let is_clear = store.evictions.let_leave(&names).await == Coverage::Clear;
    if !is_clear {
        slot.set_back(rules, Event::Unreachable, MissReason::Outage);
    }
    is_clear
}

/// An error if any of the readings failed.
#[inline]
fn entry_and_tags(readings: &mut [KeyRead]) -> Result<(&mut Reading, &[KeyRead]), Error> {
    if let Some(error) = readings.iter().find_map(|reading| reading.as_ref().err()) {
        return Err(error.clone());
    }
    match readings {
        [Ok(entry), tags @ ..] => Ok((entry, tags)),
        _ => Err(transport::missing_reply()),
    }
}
