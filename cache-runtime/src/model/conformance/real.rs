//! A real Redis, spoken to in the model's terms.

use std::time::Duration;

use crate::{
    embedded::Server,
    error::Error,
    model::{
        entry::{Age, Deploy, FOREIGN, Held, ModelBasis, ModelEntry, ModelValue, NOW},
        server::{Operation, Response},
    },
    protocol::{DependencyKind, Entry, Part, ServerTime, Term, Token},
    store::commands::{self, Lifetime},
    transport::{Access, Command, Connection, ConnectionSettings, Frame, FromFrame, Topology},
};

/// Time passes in whole ticks, and every deadline falls in the middle of one. So the time that the test
/// really takes decides nothing.
const TICK: Duration = Duration::from_secs(1000);

pub(super) const LEASE_TICKS: u32 = 2;
pub(super) const PAUSE_TICKS: u32 = 1;
pub(super) const FRESH_TICKS: u32 = 1;
pub(super) const STALE_TICKS: u32 = 3;

/// A time that is over after this many ticks.
fn lasting(ticks: u32) -> Duration {
    TICK / 2 * (2 * ticks - 1)
}

pub(super) struct RealServer {
    connection: Connection,
    _server: Server,
}

impl RealServer {
    pub(super) async fn start() -> Self {
        let server = Server::start().unwrap();
        let topology = Topology::new(server.url(), &Access::default()).unwrap();
        let settings = ConnectionSettings {
            timeout: Duration::from_secs(30),
            has_lanes: true,
            grace: Duration::ZERO,
            strictness: crate::transport::Strictness::Off,
        };
        let connection = Connection::open(topology, settings).unwrap();
        connection.ping().await.unwrap();
        Self {
            connection,
            _server: server,
        }
    }

    /// Sends them together, so that those with the same script share one call of it.
    pub(super) async fn run(&self, operations: &[(&[u8], Operation)]) -> Vec<Response> {
        let before = self.now().await;
        let commands = operations
            .iter()
            .map(|(key, operation)| command(key, *operation, before));
        let replies = self.connection.run(commands.collect()).await;
        let now = self.now().await;
        replies
            .into_iter()
            .map(|reply| response(reply, now))
            .collect()
    }

    pub(super) fn has_comparing_set(&self) -> bool {
        self.connection.clock_for_set().is_some()
    }

    /// Whether `SET … IFEQ` stored the value in place of this lease.
    pub(super) async fn store_by_set(
        &self,
        key: &[u8],
        lease: ModelEntry,
        (value, older): (ModelValue, Option<ModelValue>),
    ) -> bool {
        let lease = (lease.token, &lease.deploy.stamp(lease.tag)[..]);
        let (bytes, now) = (value.entry(older).bytes(), ServerTime(self.now().await));
        let set = commands::store_by_set(key, lease, life_of(value.age), &bytes, now);
        let replies = self.connection.run(vec![set]).await;
        matches!(replies[..], [Ok(Frame::Text(_))])
    }

    pub(super) async fn held(&self, key: &[u8]) -> Held {
        let reply = self
            .connection
            .run([Command::new("GET").key(key)].into())
            .await
            .remove(0);
        match response(reply, self.now().await) {
            Response::Nil => Held::Nothing,
            Response::Found(held) => held,
            Response::Error => Held::OtherType,
            other => panic!("GET gave {other:?}"),
        }
    }

    /// Does what another program might.
    pub(super) async fn overwrite(&self, key: &[u8], held: Held) {
        self.send(Command::new("DEL").key(key)).await;
        match held {
            Held::Foreign => self.send(Command::new("SET").key(key).arg(FOREIGN)).await,
            Held::OtherType => self.send(Command::new("RPUSH").key(key).arg(1)).await,
            Held::Nothing => {}
            Held::Entry(_) => unreachable!("only the real commands write entries"),
        }
    }

    /// Brings an entry's deadlines and its key's expiry one tick nearer. Redis decides whether it stays.
    pub(super) async fn tick(&self, key: &[u8]) {
        let bytes: Vec<u8> = self.ask(Command::new("GET").key(key)).await;
        let parsed = Entry::parse(&bytes).unwrap();
        let earlier = |time: u64| time.saturating_sub(TICK.as_secs() * 1000);
        let times = [
            parsed.head.busy_until,
            parsed.head.fresh_until,
            parsed.head.usable_until,
        ];
        let times = times
            .map(|time| earlier(time.0).to_be_bytes()[2..].to_vec())
            .concat();
        self.send(Command::new("SETRANGE").key(key).arg((18, &times[..])))
            .await;
        let expiry: i64 = self.ask(Command::new("PEXPIRETIME").key(key)).await;
        let expiry = earlier(expiry.try_into().expect("an entry expires"));
        self.send(Command::new("PEXPIREAT").key(key).arg(expiry))
            .await;
    }

    pub(super) async fn ensure_tag(&self, tag: &[u8]) -> Token {
        let token: Vec<u8> = self.ask(commands::ensure_tag(tag, None)).await;
        Token(token[..16].try_into().unwrap())
    }

    pub(super) async fn extend_tag(&self, tag: &[u8]) {
        self.send(commands::extend_tag(tag, Duration::from_hours(24)))
            .await;
    }

    async fn now(&self) -> u64 {
        let (seconds, micros): (u64, u64) = self.ask(Command::new("TIME")).await;
        seconds * 1000 + micros / 1000
    }

    async fn send(&self, command: Command) {
        self.ask::<()>(command).await;
    }

    async fn ask<T: FromFrame>(&self, command: Command) -> T {
        self.connection.call(command).await.unwrap()
    }
}

fn command(key: &[u8], operation: Operation, now: u64) -> Command {
    let term = Term::among(7_500_000);
    assert_eq!(term.length(), lasting(LEASE_TICKS));
    match operation {
        Operation::Acquire { claim, seen, lease } => {
            let seen = seen.as_ref().map_or(&[][..], |seen| seen);
            let kept = lease.older.map(|kept| kept.entry(None).bytes());
            let lease = (lease.token, &lease.deploy.stamp(lease.tag)[..]);
            commands::acquire(key, claim, (seen, kept.as_deref()), lease, term)
        }
        Operation::Renew(token) => commands::renew(key, token, term),
        Operation::Store { value, older } => {
            let life = life_of(value.age);

            commands::store(key, value.token, life, &value.entry(older).bytes())
        }
        Operation::Release { token, pauses } => {
            commands::release(key, token, lasting(PAUSE_TICKS) * pauses.into())
        }
        Operation::Discard(token) => commands::discard(key, token),
        Operation::Restore(token, value) => {
            let (life, mut bytes) = (life_of(value.age), value.entry(None).bytes());
            for (place, left) in [(24, life.fresh), (30, life.fresh + life.stale)] {
                let time = now + left.as_secs() * 1000;
                bytes[place..place + 6].copy_from_slice(&time.to_be_bytes()[2..]);
            }
            commands::restore(key, token, &Entry::parse(&bytes).unwrap())
        }
    }
}

fn life_of(age: Age) -> Lifetime {
    Lifetime {
        fresh: lasting(FRESH_TICKS),
        stale: TICK * if age == Age::Fresh { STALE_TICKS } else { 0 },
        older_until: 0,
    }
}

fn response(reply: Result<Frame, Error>, now: u64) -> Response {
    match reply {
        Ok(Frame::Nil) => Response::Nil,
        // A store answers with the time, which the model lacks.
        Ok(Frame::Number(time)) if now.abs_diff(time.unsigned_abs()) < TICK.as_secs() * 100 => {
            Response::Number(1)
        }
        Ok(Frame::Number(number)) => Response::Number(number),
        Ok(Frame::Text(text)) if text == "OK" => Response::Ok,
        Ok(Frame::Text(text)) => Response::Found(held(&text, now)),
        Err(error) if error.to_string().contains("WRONGTYPE") => Response::Error,
        other => panic!("Redis gave {other:?}"),
    }
}

fn held(bytes: &[u8], now: u64) -> Held {
    let Some(parsed) = Entry::parse(bytes) else {
        assert_eq!(bytes, FOREIGN);
        return Held::Foreign;
    };
    Held::Entry(entry(&parsed, now))
}

fn entry(parsed: &Entry<'_>, now: u64) -> ModelEntry {
    let (tag, body) = (parsed.tags.first().map(|token| token[0]), parsed.body);
    let deploy = Deploy {
        version: parsed.version.try_into().unwrap(),
        shape: body.shape.0.try_into().unwrap(),
    };
    assert_eq!(parsed.stamp, deploy.stamp(tag));
    let dependency = |kind| {
        let mut all = parsed.dependencies(&[]).unwrap().into_iter();
        all.find(|found| found.kind == kind)
            .map(|found| found.token)
    };
    let age = match (
        now < parsed.head.fresh_until.0,
        now < parsed.head.usable_until.0,
    ) {
        (true, _) if parsed.head.fresh_until == parsed.head.usable_until => Age::FreshOnly,
        (true, _) => Age::Fresh,
        (false, true) => Age::Stale,
        (false, false) => Age::Unusable,
    };
    let value = match *body.value {
        [] => None,
        [version] => Some((version, age)),
        _ => panic!("a value that nobody stored: {:?}", parsed.bytes),
    };
    ModelEntry {
        kind: parsed.head.kind,
        token: parsed.head.token,
        is_busy: now < parsed.head.busy_until.0,
        tag,
        deploy,
        basis: ModelBasis {
            part: dependency(DependencyKind::Entry),
            tag: dependency(DependencyKind::Tag).map(|token| token.0[0]),
        },
        value,
        older: parsed
            .older()
            .and_then(|older| entry(&older, NOW.0).part(Part::Newer)),
    }
}
