//! Loads in flight that this process runs or waits for.
//!
//! They are found by the token that a caller read from Redis, never by key: a caller that came after an
//! eviction would otherwise join a load that began before it.

use std::{collections::hash_map::Entry, sync::Arc, thread, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::format::{Header, Kind, Token};
use crate::{
    backend::Backend,
    connection::{ReadMode, Reading, RedisKey},
};

const FIRST_POLL: Duration = Duration::from_millis(1);
const SLOWEST_POLL: Duration = Duration::from_millis(8);

/// How a load ended, for those who waited.
#[derive(Clone)]
pub(super) enum Outcome {
    Value(Arc<Vec<u8>>),
    /// The body failed, or gave nothing storable. Waiting for another try would only form a queue.
    Failed,
    /// The caller that ran it went away.
    Abandoned,
    /// Another process's lease is gone, and we can't tell why.
    Vanished,
    /// Redis went away while we watched another process's lease.
    Unreachable,
}

impl Outcome {
    pub(super) fn of_dropped_load() -> Self {
        if thread::panicking() {
            Self::Failed
        } else {
            Self::Abandoned
        }
    }
}

pub(super) type Announcer = watch::Sender<Option<Outcome>>;

pub(super) struct Listener(watch::Receiver<Option<Outcome>>);

impl Listener {
    pub(super) fn to(announcer: &Announcer) -> Self {
        Self(announcer.subscribe())
    }

    pub(super) async fn outcome(mut self) -> Outcome {
        let announced = self.0.wait_for(Option::is_some).await;
        announced
            .ok()
            .and_then(|outcome| outcome.clone())
            .unwrap_or(Outcome::Abandoned)
    }
}

#[derive(Default)]
pub(crate) struct Flights(Mutex<HashMap<Token, Flight>>);

#[derive(Default)]
struct Flight {
    announcer: Announcer,
    /// The key, if this process holds the lease.
    held: Option<RedisKey>,
}

impl Flights {
    /// A caller here may have read the token, and joined, before its owner heard back.
    pub(super) fn hold(&self, token: Token, key: RedisKey) {
        self.0.lock().entry(token).or_default().held = Some(key);
    }

    pub(super) fn held(&self) -> Vec<(Token, RedisKey)> {
        let flights = self.0.lock();
        flights
            .iter()
            .filter_map(|(token, flight)| Some((*token, flight.held.clone()?)))
            .collect()
    }

    pub(super) fn land(&self, token: Token, outcome: Outcome) {
        let flight = self.0.lock().remove(&token);
        if let Some(flight) = flight {
            flight.announcer.send_replace(Some(outcome));
        }
    }

    /// Ends a flight that is being polled, given an outcome or no one left to tell. Returns whether
    /// polling is over.
    fn conclude_poll(&self, token: Token, outcome: Option<Outcome>) -> bool {
        match self.0.lock().entry(token) {
            Entry::Occupied(flight) if flight.get().held.is_none() => {
                let is_over = outcome.is_some() || flight.get().announcer.is_closed();
                if is_over {
                    flight.remove().announcer.send_replace(outcome);
                }
                is_over
            }
            _ => true,
        }
    }
}

/// Listens for the end of a load. One task polls for all of this process's waiters.
pub(super) fn join(backend: &Arc<Backend>, key: &RedisKey, token: Token) -> Listener {
    match backend.flights.0.lock().entry(token) {
        Entry::Occupied(flight) => Listener::to(&flight.get().announcer),
        Entry::Vacant(vacancy) => {
            backend
                .connection
                .spawn(poll(Arc::clone(backend), key.clone(), token));
            Listener::to(&vacancy.insert(Flight::default()).announcer)
        }
    }
}

async fn poll(backend: Arc<Backend>, key: RedisKey, token: Token) {
    let mut pause = FIRST_POLL;
    loop {
        backend.connection.sleep(pause).await;
        pause = SLOWEST_POLL.min(pause * 2);
        let outcome = match backend
            .connection
            .read([key.clone()].into(), ReadMode::Timed)
            .await
            .pop()
        {
            Some(Ok(reading)) => outcome_in(&reading, token),
            _ => Some(Outcome::Unreachable),
        };
        if backend.flights.conclude_poll(token, outcome) {
            return;
        }
    }
}

/// `None` while the lease is still held.
fn outcome_in(reading: &Reading, token: Token) -> Option<Outcome> {
    let entry = reading.bytes.as_deref().unwrap_or_default();
    match (
        Header::parse(entry).filter(|header| header.token == token),
        reading.now,
    ) {
        (Some(header), Some(now)) if header.kind != Kind::Value && now < header.busy_until => None,
        (Some(header), Some(now)) if header.kind == Kind::Value && now < header.fresh_until => {
            Some(Outcome::Value(Arc::new(entry[header.length..].to_vec())))
        }
        _ => Some(Outcome::Vanished),
    }
}
