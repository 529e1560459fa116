//! Loads in flight that this process runs or waits for, and the renewal of its leases.
//!
//! They are found by the token that a caller read from Redis, never by key: a caller that came after an
//! eviction would otherwise join a load that began before it.

use std::{
    collections::hash_map::Entry,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::commands;
use crate::{
    error::Error,
    key::RedisKey,
    protocol::{Content, Outcome, RENEWAL_ROUND, ServerTime, Term, Token},
    transport::{CHUNK, Connection, Frame, InterestHandle, ReadMode, Reading},
};

const FIRST_POLL: Duration = Duration::from_millis(1);
const SLOWEST_POLL: Duration = Duration::from_millis(8);

/// How a load ended, with its whole entry if it gave a value.
pub(super) type Landing = (Outcome, Option<Bytes>);

pub(super) type Announcer = watch::Sender<Option<Landing>>;

pub(super) struct Listener(watch::Receiver<Option<Landing>>);

impl Listener {
    pub(super) fn to(announcer: &Announcer) -> Self {
        Self(announcer.subscribe())
    }

    pub(super) async fn landing(mut self) -> Landing {
        let announced = self.0.wait_for(Option::is_some).await;
        let landing = announced.ok().and_then(|landing| landing.clone());
        landing.unwrap_or((Outcome::Abandoned, None))
    }
}

pub(super) struct Flights {
    connection: Connection,
    by_token: Mutex<HashMap<Token, Flight>>,
    /// How long large rounds of renewals have lately taken, in milliseconds. It fades with each round.
    delay: AtomicU64,
}

struct Flight {
    /// Made for the first waiter.
    announcer: Option<Announcer>,
    /// `None` for another process's lease, which is being polled.
    renewal: Option<Renewal>,
}

impl Flight {
    fn has_waiters(&self) -> bool {
        self.announcer.as_ref().is_some_and(|a| !a.is_closed())
    }
}

struct Renewal {
    key: RedisKey,
    /// The request for the lease. While that is queued there is nothing to renew, and trying would slow a full link.
    request: InterestHandle,
    rounds_left: u32,
    /// Its next renewal waits for the answer to this one.
    is_under_way: bool,
    /// The lease lasts at least until then.
    good_until: Instant,
}

impl Flights {
    pub(super) fn start(connection: Connection) -> Arc<Self> {
        let flights = Arc::new(Self {
            connection,
            by_token: Mutex::default(),
            delay: AtomicU64::new(0),
        });
        let renewals = renew_leases(Arc::downgrade(&flights));
        flights.connection.spawn(renewals);
        flights
    }

    /// Notes leases that are about to be asked for, and gives their term. That can't wait for the answer:
    /// another caller here may read a token first, and join.
    pub(super) fn hold<'a>(
        &self,
        leases: impl ExactSizeIterator<Item = (Token, &'a RedisKey)>,
        request: &InterestHandle,
    ) -> Term {
        let mut flights = self.by_token.lock();
        let term = self.term_among(flights.len() + leases.len());
        let good_until = Instant::now() + term.length();
        for (token, key) in leases {
            let renewal = Some(Renewal {
                key: key.clone(),
                request: request.clone(),
                rounds_left: term.rounds(),
                is_under_way: false,
                good_until,
            });
            let announcer = None;
            flights.insert(token, Flight { announcer, renewal });
        }
        term
    }

    fn term_among(&self, loads: usize) -> Term {
        Term::among(loads).allowing_for(Duration::from_millis(self.delay.load(Relaxed)))
    }

    /// Ends a flight that this process holds, and says until when its lease was sure to last. The value is asked for only
    /// if someone waits for it.
    pub(super) fn land(
        &self,
        token: Token,
        outcome: Outcome,
        value: impl FnOnce() -> Option<Bytes>,
    ) -> Option<Instant> {
        let flight = self.by_token.lock().remove(&token)?;
        if let Some(announcer) = flight.announcer {
            announcer.send_replace(Some((outcome, value())));
        }
        Some(flight.renewal?.good_until)
    }

    /// Listens for the end of a load. One task polls another process's lease for all the waiters here.
    pub(super) fn join(self: &Arc<Self>, key: &RedisKey, token: Token) -> Listener {
        let mut flights = self.by_token.lock();
        let flight = flights.entry(token).or_insert_with(|| {
            let polling = Arc::clone(self).poll(key.clone(), token);
            self.connection.spawn(polling);
            Flight {
                announcer: None,
                renewal: None,
            }
        });
        Listener::to(flight.announcer.get_or_insert_default())
    }

    async fn poll(self: Arc<Self>, key: RedisKey, token: Token) {
        let mut pause = FIRST_POLL;
        loop {
            tokio::time::sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 2);
            let readings = self.connection.read([key.clone()].into(), ReadMode::Timed);
            let landing = match readings.await.pop() {
                Some(Ok(reading)) => landing_in(&reading, token),
                _ => Some((Outcome::Unreachable, None)),
            };
            let mut flights = self.by_token.lock();
            let Entry::Occupied(flight) = flights.entry(token) else {
                return;
            };
            if landing.is_some() || !flight.get().has_waiters() {
                flight.remove().announcer.map(|a| a.send_replace(landing));
                return;
            }
        }
    }

    async fn renew(self: Arc<Self>, leases: Vec<(Token, RedisKey)>) {
        let began = Instant::now();
        for chunk in leases.chunks(CHUNK) {
            let (term, sent) = (self.term_among(self.by_token.lock().len()), Instant::now());
            let renewal = |(token, key): &(Token, RedisKey)| commands::renew(key, *token, term);
            let replies = self
                .connection
                .run(chunk.iter().map(renewal).collect())
                .await;
            // An outage says nothing about the link's speed. And if a few renewals are slow, something else fills the
            // link: longer terms wouldn't free it, and a lease whose holder is gone would keep others waiting.
            if leases.len() > CHUNK && replies.iter().all(Result::is_ok) {
                self.delay.fetch_max(
                    began.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
                    Relaxed,
                );
            }
            let mut flights = self.by_token.lock();
            for ((token, key), reply) in chunk.iter().zip(replies) {
                let Some(flight) = flights.get_mut(token) else {
                    continue;
                };
                if matches!(reply, Ok(Frame::Number(0))) && flight.has_waiters() {
                    tokio::spawn(Arc::clone(&self).share_value_after_takeover(key.clone(), *token));
                }
                if let Some(renewal) = &mut flight.renewal {
                    renewal.note_answer(&reply, sent, term);
                }
            }
        }
    }

    /// After a takeover two loads run, and the first to end stores its value. Those who wait here for the
    /// other one get that value, or they would wait for a slow or hung body while the key hits.
    async fn share_value_after_takeover(self: Arc<Self>, key: RedisKey, lost: Token) -> Option<()> {
        let readings = self.connection.read([key].into(), ReadMode::Timed);
        let reading = readings.await.pop()?.ok()?;
        let holder = match Content::of(reading.bytes.as_deref()) {
            Content::Entry(entry) if entry.head.token.has_origin_of(lost) => entry.head.token,
            _ => return None,
        };
        let landing = landing_in(&reading, holder);
        let landing = landing.filter(|(outcome, _)| *outcome == Outcome::Value)?;
        let announcer = self.by_token.lock().get_mut(&lost)?.announcer.take()?;
        announcer.send_replace(Some(landing));
        Some(())
    }

    /// Counts a round of renewals, and gives the leases that are due. Those that would lapse first come first, and a
    /// batch got its leases in the order of its keys.
    fn next_round(flights: &mut HashMap<Token, Flight>) -> Vec<(Token, RedisKey)> {
        let due = flights.iter_mut().filter_map(|(token, flight)| {
            let renewal = flight.renewal.as_mut()?;
            renewal.rounds_left = renewal.rounds_left.saturating_sub(1);
            let is_due = renewal.rounds_left == 0 && !renewal.is_under_way;
            (is_due && !renewal.request.is_queued()).then(|| {
                renewal.is_under_way = true;
                ((renewal.good_until, renewal.key.clone()), *token)
            })
        });
        let mut due: Vec<_> = due.collect();
        due.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        flights.shrink_to(2 * flights.len() + 1024);
        let lease = |((_, key), token)| (token, key);
        due.into_iter().map(lease).collect()
    }
}

impl Renewal {
    fn note_answer(&mut self, reply: &Result<Frame, Error>, sent: Instant, term: Term) {
        self.is_under_way = false;
        match reply {
            Ok(Frame::Number(1)) => {
                (self.good_until, self.rounds_left) = (sent + term.length(), term.rounds());
            }
            // It may still be on its way to Redis. After that it is lost, and only its waiters need the news.
            Ok(_) if sent > self.good_until => self.rounds_left = term.rounds(),
            _ => {}
        }
    }
}

/// `None` while the lease is still held.
fn landing_in(reading: &Reading, token: Token) -> Option<Landing> {
    let Reading { bytes, clock, .. } = reading;
    let content = Content::of(bytes.as_deref());
    let outcome = content.outcome_of(token, ServerTime(clock.unwrap_or(u64::MAX)))?;
    Some((outcome, bytes.clone()))
}

/// Keeps this process's leases alive, for as long as the cache is.
async fn renew_leases(flights: Weak<Flights>) -> Option<()> {
    loop {
        tokio::time::sleep(RENEWAL_ROUND).await;
        let flights = flights.upgrade()?;
        let due = Flights::next_round(&mut flights.by_token.lock());
        flights
            .delay
            .update(Relaxed, Relaxed, |delay| delay / 8 * 7);
        // Not awaited, or one silent cluster node would let the leases on the others lapse.
        tokio::spawn(flights.renew(due));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of renewals in each of six rounds.
    fn renewals_of(leases: usize, are_answered: bool) -> [usize; 6] {
        let (term, now) = (Term::among(leases), Instant::now());
        let flight = || Flight {
            announcer: None,
            renewal: Some(Renewal {
                key: b"key"[..].into(),
                request: InterestHandle::default(),
                rounds_left: term.rounds(),
                is_under_way: false,
                good_until: now,
            }),
        };
        let tokens = (0..).map(|random| Token::new(random, 0)).take(leases);
        let mut flights: HashMap<_, _> = tokens.map(|token| (token, flight())).collect();
        [(); 6].map(|()| {
            let due = Flights::next_round(&mut flights);
            for (token, _) in due.iter().filter(|_| are_answered) {
                let renewal = flights.get_mut(token).unwrap().renewal.as_mut().unwrap();
                renewal.note_answer(&Ok(Frame::Number(1)), now, term);
            }
            due.len()
        })
    }

    #[test]
    fn many_leases_are_renewed_less_often_and_for_longer() {
        assert_eq!(renewals_of(1, true), [1; 6]);
        assert_eq!(renewals_of(10_000, true), [10_000; 6]);
        assert_eq!(renewals_of(25_000, true), [0, 0, 25_000, 0, 0, 25_000]);
        let seconds = [1, 10_000, 25_000].map(|leases| Term::among(leases).length().as_secs());
        assert_eq!(seconds, [2, 2, 6]);
    }

    #[test]
    fn a_lease_has_one_renewal_under_way_at_most() {
        assert_eq!(renewals_of(5, false), [5, 0, 0, 0, 0, 0]);
    }
}
