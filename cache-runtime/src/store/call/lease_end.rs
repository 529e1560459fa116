//! The commands that end a call's leases.
//!
//! A script can store a value on any server. But it costs Redis twice what a `SET` does, so the usual value goes by
//! `SET … IFEQ` where the server has that. If that doesn't store it, the script decides.

use std::time::{Duration, Instant};

use bytes::Bytes;
use smallvec::SmallVec;

use super::keys::Slot;
use crate::{
    error::ErrorKind,
    key::RedisKey,
    protocol::{Action, Entry, Part, ServerTime, Settlement, Token},
    store::{
        commands::{self, Lifetime},
        dependencies::Basis,
    },
    transport::{Command, Commands, Connection, Frame, Replies},
};

/// How long after a failed reload the stale value is served without another try.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);

/// A `SET` counts the TTL from a clock that may be some milliseconds behind, which would show in a shorter one.
const SHORTEST_TTL_FOR_SET: Duration = Duration::from_secs(10);

/// How long the script stores alone after a `SET` was refused. The refusal may be for good, or for now, as when Redis is full.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_mins(1);

pub(super) struct NewEntry {
    pub bytes: Bytes,
    pub life: Lifetime,
    pub basis: Basis,
}

/// A lease that is to end.
pub(super) struct LeaseEnd<'a> {
    slot: &'a Slot,
    token: Token,
    settlement: Settlement,
    new: Option<&'a NewEntry>,
    is_sent_as_set: bool,
}

pub(super) type LeaseEnds<'a> = SmallVec<[LeaseEnd<'a>; 1]>;

impl<'a> LeaseEnd<'a> {
    pub fn of((slot, new): (&'a Slot, &'a Option<NewEntry>)) -> Option<Self> {
        let Action::Settle(token, settlement) = slot.action() else {
            return None;
        };
        Some(Self {
            slot,
            token,
            settlement,
            new: new.as_ref().filter(|_| settlement == Settlement::Store),
            is_sent_as_set: false,
        })
    }

    fn key(&self) -> &'a RedisKey {
        &self.slot.location.key
    }

    /// `now` is the server's time, if it can store by `SET`.
    fn first_command(&mut self, now: Option<ServerTime>) -> Command {
        let progress = &self.slot.progress;
        if let (Some(new), Some(now)) = (self.new, now)
            && new.life.fresh >= SHORTEST_TTL_FOR_SET
            && progress.expects_a_bare_lease()
        {
            self.is_sent_as_set = true;
            let lease = (self.token, progress.stamp());
            return commands::store_by_set(self.key(), lease, new.life, &new.bytes, now);
        }
        self.script()
    }

    fn script(&self) -> Command {
        let (slot, key, token, new) = (self.slot, self.key(), self.token, self.new);
        let restore = |entry: Option<Entry<'_>>| Some(commands::restore(key, token, &entry?));
        let command = match self.settlement {
            Settlement::Store => new.map(|new| commands::store(key, token, new.life, &new.bytes)),
            Settlement::Discard => None,
            Settlement::Release => Some(commands::release(key, token, Duration::ZERO)),
            Settlement::ReleaseAndPause => Some(commands::release(key, token, RELOAD_PAUSE)),
            Settlement::RestoreKept(part) => {
                let alone = slot.part(part).map(|kept| kept.without_older());
                restore(alone.and_then(Entry::parse))
            }
            Settlement::RestoreReplaced => restore(slot.part(Part::Newer)),
        };
        command.unwrap_or_else(|| commands::discard(key, token))
    }
}

/// Gives a reply for each lease, in order. `others` go with them.
pub(super) async fn send(
    connection: &Connection,
    ends: &mut [LeaseEnd<'_>],
    others: Commands,
) -> Replies {
    let (clock, sent) = (connection.clock_for_set(), Instant::now());
    let now = clock.and_then(|clock| clock.at(sent)).map(ServerTime);
    let firsts = ends.iter_mut().map(|end| end.first_command(now));
    let commands: Commands = firsts.chain(others).collect();
    let mut replies = connection.run(commands).await;
    let Some(clock) = clock else {
        return replies;
    };
    let mut again = Vec::new();
    for (end, reply) in ends.iter().zip(&mut replies) {
        match &*reply {
            Ok(Frame::Number(time @ 1..)) if end.new.is_some() => {
                clock.note(time.unsigned_abs(), sent, Instant::now());
            }
            Ok(Frame::Nil) if end.is_sent_as_set => again.push((end, reply)),
            Err(error) if end.is_sent_as_set && error.kind() == ErrorKind::Refused => {
                clock.ignore_until(sent + PAUSE_AFTER_REFUSAL);
                again.push((end, reply));
            }
            _ => {}
        }
    }
    if !again.is_empty() {
        let scripts = again.iter().map(|(end, _)| end.script()).collect();
        let second_replies = Box::pin(connection.run(scripts)).await;
        for ((_, reply), second) in again.into_iter().zip(second_replies) {
            *reply = second;
        }
    }
    replies
}
