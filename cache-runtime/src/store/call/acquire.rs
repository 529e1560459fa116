//! Asking for leases: the right to store one load's value. Deleting the key takes it away.

use smallvec::SmallVec;

use super::{
    keys::{CallKeys, Slot},
    read,
};
use crate::{
    error::Error,
    observe::Problem,
    protocol::{Action, Claim, Entry, Event, FromBody, Outcome, Progress, Purpose, Token},
    store::{commands, evict::Coverage, tags::TagTokens},
    transport::{Era, Frame, Interest, InterestHandle, Reading},
};

/// After this many misses in a row, a prefix's next key is probably absent too.
const LIKELY_MISS: u64 = 8;

#[inline]
pub(super) fn expects_a_miss(keys: &CallKeys) -> bool {
    keys.prefix.meter.misses_in_a_row() >= LIKELY_MISS && keys.rules.purpose == Purpose::Read
}

/// Makes a lone key ask for its lease without a read first, where that is safe and cheap. The call must need neither
/// the server's clock nor a permit.
pub(super) fn skip_read(keys: &mut CallKeys) {
    let (store, connection) = (&keys.store, &keys.store.connection);
    if let [slot] = &mut keys.slots[..]
        && let key = &slot.location.key
        && slot.progress == Progress::new(Purpose::Read)
        && slot.location.tags.is_empty()
        && store.evictions.coverage([key]) == Coverage::Clear
        && let Ok(era) = connection.known_era(key)
        && connection.is_trusted(key)
        && !connection.holds_large_value(key)
        && store.unread_claims.raise(key)
    {
        slot.progress = Progress::expecting_a_miss(keys.rules.encoding);
        slot.era = era.map(Era::marks);
    }
}

/// For the keys before `end`.
pub(super) async fn make_tags(keys: &mut CallKeys, end: usize) {
    let is_due = |slot: &&mut Slot| slot.action() == Action::MakeTags;
    let slots: Vec<_> = keys.slots[..end].iter_mut().filter(is_due).collect();
    let tags = slots.iter().flat_map(|slot| slot.location.tags.clone());
    let connection = &keys.store.connection;
    let interest = Interest::new(keys.prefix.meter.usual_value_size());
    let tokens = TagTokens::ensure(connection, tags.collect(), Some(&interest)).await;
    for slot in slots {
        // A put hasn't read its key.
        let mut tokens = tokens.of(&slot.location.tags);
        if keys.rules.purpose == Purpose::Put {
            match connection.era(&slot.location.key).await {
                Ok(era) => slot.era = era.map(Era::marks),
                Err(error) => tokens = Err(error),
            }
        }
        let tokens =
            tokens.inspect_err(|error| keys.prefix.meter.report(Problem::of(error), error));
        let event = tokens.as_deref().map_or(Event::Unreachable, Event::Tags);
        slot.progress.step(&keys.rules, event);
    }
}

/// For the keys before `end`.
pub(super) async fn acquire(mut keys: CallKeys, end: usize, interest: InterestHandle) -> CallKeys {
    let bid = |(place, slot): (usize, &Slot)| match slot.action() {
        Action::Acquire(claim) => {
            let token = claim.token(commands::new_token(slot.era), place);
            Some((place, claim, token))
        }
        _ => None,
    };
    let slots = keys.slots[..end].iter().enumerate();
    let bids: SmallVec<[_; 1]> = slots.filter_map(bid).collect();
    let leases = bids.iter();
    let leases = leases.map(|(place, _, token)| (*token, &keys.slots[*place].location.key));
    let term = keys.store.flights.hold(leases, &interest);
    let commands = bids.iter().map(|(place, claim, token)| {
        let slot = &keys.slots[*place];
        let kept = slot.kept().map(|kept| kept.without_older());
        let (seen, lease) = (
            (slot.progress.seen(), kept),
            (*token, slot.progress.stamp()),
        );
        commands::acquire(&slot.location.key, *claim, seen, lease, term).starting(interest.clone())
    });
    let commands = commands.collect();
    let replies = keys.store.connection.run(commands).await;
    for ((place, claim, token), reply) in bids.into_iter().zip(replies) {
        let problem = if interest.has_ended() {
            Problem::Overload
        } else {
            Problem::Redis
        };
        after_bid(
            &mut keys,
            place,
            (claim, token),
            reply.map_err(|error| (problem, error)),
        );
        if keys.slots[place].action() != Action::RunBody(Some(token)) {
            keys.store.flights.land(token, Outcome::Abandoned, || None);
        }
    }
    keys
}

fn after_bid(
    keys: &mut CallKeys,
    place: usize,
    (claim, token): (Claim, Token),
    reply: Result<Frame, (Problem, Error)>,
) {
    let (slot, rules, meter) = (&mut keys.slots[place], &mut keys.rules, &keys.prefix.meter);
    if claim == Claim::CreateOrRead {
        keys.store.unread_claims.lower(&slot.location.key);
    }
    let event = match (claim, reply) {
        (Claim::CreateOrRead, Ok(Frame::Text(entry))) => {
            // Asked after the answer: if the era has changed since, the entry counts as old.
            let Ok(era) = keys.store.connection.known_era(&slot.location.key) else {
                slot.progress.step(rules, Event::Unreachable);
                return;
            };
            let reading = &mut Reading {
                bytes: Some(entry),
                clock: None,
                watch: None,
                era,
                is_trusted: keys.store.connection.is_trusted(&slot.location.key),
            };
            return read::learn(
                slot,
                reading,
                (&[], false),
                rules,
                (&keys.store, &keys.prefix),
            );
        }
        (Claim::Swap, Ok(replaced)) => {
            slot.entry = replaced.into_text();
            match slot.entry.as_deref().and_then(Entry::parse) {
                Some(replaced) => {
                    // What the last load depended on tells the put whether its value will do.
                    match (replaced.body.sources.body, &mut rules.sources.body) {
                        (FromBody::Something, _) => keys.store.note_dependent(&keys.prefix),
                        (found, known @ FromBody::Unknown) => *known = found,
                        _ => {}
                    }
                    Event::Swapped(token, replaced.head.kind)
                }
                None => Event::Granted(token),
            }
        }
        (Claim::CreateOrRead, Ok(Frame::Nil)) | (_, Ok(Frame::Text(_) | Frame::Number(1))) => {
            Event::Granted(token)
        }
        (_, Ok(Frame::Number(2))) => {
            meter.report(Problem::Undecodable, "the key holds another Redis type");
            Event::Granted(token)
        }
        (_, Ok(_)) => Event::Refused,
        // The read that follows reports it, if it is more than a refusal to write.
        (Claim::CreateOrRead, Err((Problem::Redis, _))) => Event::Unreachable,
        (_, Err((problem, error))) => {
            meter.report(problem, error);
            Event::Unreachable
        }
    };
    slot.progress.step(rules, event);
}
