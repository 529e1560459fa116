//! Loads in flight that this process runs or waits for.
//!
//! They are found by the token that a caller read from Redis, never by key: a caller that came after an
//! eviction would otherwise join a load that began before it.

use std::{collections::hash_map::Entry, sync::Arc, thread, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    format::{Header, Kind, Token},
    term::Term,
};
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
    /// The lease, if this process holds it.
    held: Option<Renewal>,
}

struct Renewal {
    key: RedisKey,
    rounds_left: u32,
}

impl Flights {
    /// The term for leases that are about to be taken.
    pub(super) fn term_with(&self, new_leases: usize) -> Term {
        Term::among(self.0.lock().len() + new_leases)
    }

    /// A caller here may have read the token, and joined, before its owner heard back.
    pub(super) fn hold(&self, token: Token, key: RedisKey, term: Term) {
        let rounds_left = term.rounds();
        self.0.lock().entry(token).or_default().held = Some(Renewal { key, rounds_left });
    }

    /// Counts a round of renewals, and gives the leases that are due, with their next term.
    pub(super) fn next_round(&self) -> (Vec<(Token, RedisKey)>, Term) {
        let mut flights = self.0.lock();
        let term = Term::among(flights.len());
        let due = flights.iter_mut().filter_map(|(token, flight)| {
            let held = flight.held.as_mut()?;
            held.rounds_left -= 1;
            (held.rounds_left == 0).then(|| {
                held.rounds_left = term.rounds();
                (*token, held.key.clone())
            })
        });
        (due.collect(), term)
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of renewals in each of six rounds, and the term that they ask for.
    fn renewals_of(leases: usize) -> ([usize; 6], Duration) {
        let flights = Flights::default();
        let term = flights.term_with(leases);
        for token in (0_u128..).take(leases) {
            flights.hold(token.to_be_bytes(), b"key"[..].into(), term);
        }
        let counts = [(); 6].map(|()| flights.next_round().0.len());
        (counts, flights.next_round().1.length())
    }

    #[test]
    fn many_leases_are_renewed_less_often_and_for_longer() {
        assert_eq!(renewals_of(1), ([1; 6], Duration::from_secs(2)));
        assert_eq!(renewals_of(10_000), ([10_000; 6], Duration::from_secs(2)));
        assert_eq!(
            renewals_of(25_000),
            ([0, 0, 25_000, 0, 0, 25_000], Duration::from_secs(6))
        );
    }
}
