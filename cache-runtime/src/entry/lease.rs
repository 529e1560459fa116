//! Leases: the right to store one load's value. Deleting the key takes it away.
//!
//! They are taken and settled by tasks on the connection's thread, so that a caller's cancellation can't
//! leave either half done.

use std::{
    mem,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use redis::Value;

use super::{
    flights::Outcome,
    format::{self, Identity, Stamp, Token},
    tags,
    term::{self, Term},
};
use crate::{
    Error,
    backend::Backend,
    connection::{self, Command, Script},
    key::Location,
    observe::{Meter, Problem},
};

macro_rules! script {
    ($file:literal) => {
        Script::new(concat!(
            include_str!("lua/header.lua"),
            include_str!(concat!("lua/", $file))
        ))
    };
}
pub(super) use script;

static ACQUIRE: Script = script!("acquire.lua");
static RENEW: Script = script!("renew.lua");
static STORE: Script = script!("store.lua");
static RELEASE: Script = script!("release.lua");

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub(super) fn nonce() -> [u8; 8] {
    rand::random()
}

pub(super) enum Mode {
    /// Replace what was seen.
    Replace(Identity),
    /// Keep the value that was seen, for others to use meanwhile.
    Beside(Identity),
    /// Replace anything, as an update does.
    Force,
}

pub(super) struct Bid {
    pub(super) location: Location,
    pub(super) stamp: Stamp,
    pub(super) mode: Mode,
    pub(super) is_tentative: bool,
}

/// An encoded value, and how long to keep it.
pub(crate) struct Storable {
    pub(crate) bytes: Vec<u8>,
    pub(crate) fresh: Duration,
    pub(crate) stale: Duration,
}

pub(super) enum Verdict {
    Store(Storable),
    /// The body gave a value that isn't to be stored, so an old one is outdated too.
    Discard,
    /// The body failed. An old value stays, and isn't reloaded during the pause.
    Restore {
        pause: Duration,
    },
}

/// Dropping it releases the lease.
pub(super) struct Lease {
    returns: Arc<Returns>,
    held: Option<Box<Held>>,
}

struct Held {
    bid: Bid,
    token: Token,
}

/// For each bid the lease, or `None` if another caller came first.
pub(super) async fn acquire(
    backend: &Arc<Backend>,
    meter: &Arc<Meter>,
    bids: Vec<Bid>,
) -> Vec<Result<Option<Lease>, Error>> {
    let task = bid_for(Arc::clone(backend), Arc::clone(meter), bids);
    backend.connection.spawn(task).await.unwrap_or_default()
}

async fn bid_for(
    backend: Arc<Backend>,
    meter: Arc<Meter>,
    bids: Vec<Bid>,
) -> Vec<Result<Option<Lease>, Error>> {
    let returns = Arc::new(Returns {
        backend: Arc::clone(&backend),
        waiting: Mutex::default(),
    });
    let grant = |bid: Bid, reply: Result<Value, Error>, term| {
        let (token, replaced_foreign_type): (Vec<u8>, bool) = connection::parse(reply?)?;
        if replaced_foreign_type {
            meter.report(Problem::Undecodable, "the key holds another Redis type");
        }
        Ok(Token::try_from(token).ok().map(|token| {
            backend.flights.hold(token, bid.location.key.clone(), term);
            Lease {
                returns: Arc::clone(&returns),
                held: Some(Box::new(Held { bid, token })),
            }
        }))
    };
    let mut leases = Vec::with_capacity(bids.len());
    let mut bids = bids.into_iter();
    // A round trip at a time, so that the first leases are renewed while the rest are being taken.
    while bids.len() > 0 {
        let term = backend.flights.term_with(bids.len());
        let next = bids.as_slice().iter().take(connection::CHUNK);
        let commands = next.map(|bid| bid.command(term)).collect();
        let replies = backend.connection.run(commands).await;
        let answered = replies.into_iter().zip(&mut bids);
        leases.extend(answered.map(|(reply, bid)| grant(bid, reply, term)));
    }
    leases
}

/// Starts settling the leases. The future says for each whether Redis now holds what the verdict meant
/// it to: the new value, or the old one. Dropping it stops nothing.
pub(super) fn settle(
    backend: &Arc<Backend>,
    meter: &Arc<Meter>,
    verdicts: Vec<(Lease, Verdict)>,
) -> impl Future<Output = Vec<bool>> + use<> {
    let held = verdicts
        .into_iter()
        .filter_map(|(mut lease, verdict)| Some((lease.held.take()?, verdict)));
    let task = backend.connection.spawn(carry_out(
        Arc::clone(backend),
        Arc::clone(meter),
        held.collect(),
    ));
    async { task.await.unwrap_or_default() }
}

async fn carry_out(
    backend: Arc<Backend>,
    meter: Arc<Meter>,
    verdicts: Vec<(Box<Held>, Verdict)>,
) -> Vec<bool> {
    let mut commands: Vec<_> = verdicts
        .iter()
        .map(|(held, verdict)| held.command(verdict))
        .collect();
    let stored = verdicts.iter().filter_map(|(held, verdict)| match verdict {
        Verdict::Store(value) => Some((&held.bid.location.tags, value.fresh + value.stale)),
        _ => None,
    });
    commands.extend(tags::extensions(
        stored.flat_map(|(tags, life)| tags.iter().map(move |tag| (tag, life))),
    ));
    let replies = backend.connection.run(commands).await;

    let mut results = Vec::with_capacity(verdicts.len());
    let mut refused = Vec::new();
    for ((held, verdict), reply) in verdicts.into_iter().zip(replies) {
        let took_effect = reply.and_then(connection::parse).unwrap_or_else(|error| {
            meter.report(Problem::Redis, error);
            // A full server refuses the value, but lets the lease go.
            refused.push(held.command(&Verdict::Discard));
            false
        });
        backend.connection.invalidate(&held.bid.location.key);
        backend
            .flights
            .land(held.token, held.outcome(verdict, took_effect));
        results.push(took_effect);
    }
    if !refused.is_empty() {
        let connection = backend.connection.clone();
        backend
            .connection
            .spawn(async move { connection.run(refused).await });
    }
    results
}

/// Keeps this process's leases alive, for as long as the cache is.
pub(crate) async fn renew_leases(backend: Weak<Backend>) -> Option<()> {
    loop {
        tokio::time::sleep(term::ROUND).await;
        let backend = backend.upgrade()?;
        let (due, term) = backend.flights.next_round();
        let renewal =
            |(token, key): (Token, _)| RENEW.on(&[key]).arg(&token).arg(millis(term.length()));
        let renewals = due.into_iter().map(renewal);
        let (connection, renewals) = (backend.connection.clone(), renewals.collect());
        // Not awaited, or one silent cluster node would let the leases on the others lapse.
        tokio::spawn(async move { connection.run(renewals).await });
    }
}

impl Bid {
    fn command(&self, term: Term) -> Command {
        let (mode, seen) = match &self.mode {
            Mode::Replace(seen) => ("replace", seen.as_slice()),
            Mode::Beside(seen) => ("beside", seen.as_slice()),
            Mode::Force => ("force", &[][..]),
        };
        let script = ACQUIRE.on(&[&self.location.key]).arg(mode).arg(seen);
        script
            .arg(&format::marked(nonce(), self.is_tentative))
            .arg(millis(term.length()))
            .arg(self.stamp.as_slice())
    }
}

impl Held {
    fn command(&self, verdict: &Verdict) -> Command {
        let on = |script: &'static Script| script.on(&[&self.bid.location.key]).arg(&self.token);
        match verdict {
            Verdict::Store(value) => {
                let timed = on(&STORE).arg(millis(value.fresh)).arg(millis(value.stale));
                timed.arg(self.bid.stamp.as_slice()).arg(&value.bytes)
            }
            Verdict::Discard => on(&RELEASE),
            Verdict::Restore { pause } => on(&RELEASE).arg(millis(*pause)),
        }
    }

    fn outcome(&self, verdict: Verdict, took_effect: bool) -> Outcome {
        let is_update = matches!(self.bid.mode, Mode::Force);
        match verdict {
            // Those who joined a load did so before any eviction of it, so they may have its value anyway.
            // An update that lost its lease may be the older of two.
            Verdict::Store(value) if took_effect || !is_update => {
                Outcome::Value(Arc::new(value.bytes))
            }
            _ if is_update => Outcome::Abandoned,
            _ => Outcome::Failed,
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(held) = self.held.take() else { return };
        let mut waiting = self.returns.waiting.lock();
        let is_first = waiting.is_none();
        let dropped = (held, Outcome::of_dropped_load());
        waiting.get_or_insert_default().push(dropped);
        drop(waiting);
        if is_first {
            let returns = Arc::clone(&self.returns);
            self.returns.backend.connection.spawn(returns.release());
        }
    }
}

/// Releases the dropped leases of one call together. A request for each could overflow the connection's queue.
struct Returns {
    backend: Arc<Backend>,
    /// `Some` while a task is releasing them.
    waiting: Mutex<Option<Vec<Dropped>>>,
}

type Dropped = (Box<Held>, Outcome);

impl Returns {
    async fn release(self: Arc<Self>) {
        let verdict = Verdict::Restore {
            pause: Duration::ZERO,
        };
        while let Some(dropped) = self.take_waiting() {
            let commands = dropped.iter().map(|(held, _)| held.command(&verdict));
            self.backend.connection.run(commands.collect()).await;
            for (held, outcome) in dropped {
                self.backend.flights.land(held.token, outcome);
            }
        }
    }

    fn take_waiting(&self) -> Option<Vec<Dropped>> {
        let mut waiting = self.waiting.lock();
        waiting.take_if(|dropped| dropped.is_empty());
        waiting.as_mut().map(mem::take)
    }
}
