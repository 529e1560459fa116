//! Reads, and how those that queue up become one `MGET`.

use std::{iter, time::Duration};

use redis::{Cmd, Pipeline, Value};
use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::{Watch, failure};
use crate::Error;

/// A key as Redis sees it. A usual one needs no allocation.
pub(crate) type RedisKey = SmallVec<[u8; 80]>;
pub(crate) type RedisKeys = SmallVec<[RedisKey; 1]>;
pub(crate) type Readings = SmallVec<[Result<Reading, Error>; 1]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadMode {
    Plain,
    /// Also gives the server's clock.
    Timed,
    /// Also gives the clock and, where the server allows, a watch on the key.
    Tracked,
}

pub(crate) struct Reading {
    pub(crate) bytes: Option<Vec<u8>>,
    pub(crate) now: Option<ServerTime>,
    pub(crate) watch: Option<Box<Watch>>,
}

/// Milliseconds on a Redis server's clock. Never compared with this machine's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ServerTime(pub(crate) u64);

impl ServerTime {
    /// From the reply to `TIME`.
    pub(super) fn from_reply(reply: Value) -> Result<Self, Error> {
        let (seconds, micros): (u64, u64) = failure::parse(failure::accepted(reply)?)?;
        Ok(Self(
            seconds.saturating_mul(1000).saturating_add(micros / 1000),
        ))
    }

    pub(crate) fn until(self, later: Self) -> Duration {
        Duration::from_millis(later.0.saturating_sub(self.0))
    }
}

/// How the keys of one round trip are put into `MGET`s.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grouping {
    Together,
    /// One each, for a cluster node. It refuses keys of different slots, and even keys of one slot
    /// while that is moving.
    Apart,
}

impl Grouping {
    /// How many `MGET`s so many keys take.
    pub(super) fn commands(self, keys: usize) -> usize {
        match self {
            Self::Together => 1,
            Self::Apart => keys,
        }
    }

    pub(super) fn mgets<'a>(
        self,
        mut keys: impl Iterator<Item = &'a RedisKey>,
        count: usize,
    ) -> impl Iterator<Item = Cmd> {
        let size = if self == Self::Apart { 1 } else { count };
        (0..self.commands(count)).map(move |_| {
            let mut mget = Cmd::with_capacity(size + 1, size * 32);
            mget.arg("MGET");
            for key in keys.by_ref().take(size) {
                mget.arg(key.as_slice());
            }
            mget
        })
    }

    /// Takes the replies to the `MGET`s, as if there had been one. A refused key's value is the error.
    pub(super) fn values(
        self,
        mut replies: impl Iterator<Item = Value>,
        keys: usize,
    ) -> Option<Value> {
        let only = |reply| match reply {
            Value::Array(mut values) => values.pop().unwrap_or(Value::Nil),
            refusal => refusal,
        };
        match self {
            Self::Together => replies.next(),
            Self::Apart => Some(Value::Array(replies.take(keys).map(only).collect())),
        }
    }
}

pub(super) struct Read {
    pub(super) keys: RedisKeys,
    pub(super) timed: bool,
    pub(super) reply: oneshot::Sender<Readings>,
}

impl Read {
    pub(super) fn fail(self, error: &Error) {
        _ = self.reply.send(failed(self.keys.len(), error));
    }
}

pub(super) fn failed(keys: usize, error: &Error) -> Readings {
    iter::repeat_with(|| Err(error.clone()))
        .take(keys)
        .collect()
}

/// Reads that go out together. None is added once the batch is sent, so each sees Redis as it was
/// after its caller began.
#[derive(Default)]
pub(super) struct ReadBatch {
    reads: Vec<Read>,
    keys: usize,
}

impl ReadBatch {
    pub(super) fn push(&mut self, read: Read) {
        self.keys += read.keys.len();
        self.reads.push(read);
    }

    pub(super) fn keys(&self) -> usize {
        self.keys
    }

    pub(super) fn pipeline(&self, grouping: Grouping) -> Pipeline {
        let mut pipeline = Pipeline::with_capacity(grouping.commands(self.keys) + 1);
        for mget in grouping.mgets(self.reads.iter().flat_map(|r| &r.keys), self.keys) {
            pipeline.add_command(mget);
        }
        if self.reads.iter().any(|read| read.timed) {
            pipeline.cmd("TIME");
        }
        pipeline
    }

    pub(super) fn answer(self, replies: Vec<Value>, grouping: Grouping) {
        let mut replies = replies.into_iter();
        let values = grouping.values(&mut replies, self.keys);
        match readings(self.keys, values, replies.next()) {
            Ok(mut readings) => {
                for read in self.reads {
                    let own = readings.by_ref().take(read.keys.len());
                    _ = read.reply.send(own.collect());
                }
            }
            Err(error) => self.fail(&error),
        }
    }

    pub(super) fn fail(self, error: &Error) {
        self.reads.into_iter().for_each(|read| read.fail(error));
    }
}

/// From the replies to `MGET` of so many keys and, if it was sent, to `TIME`.
pub(super) fn readings(
    keys: usize,
    values: Option<Value>,
    time: Option<Value>,
) -> Result<impl Iterator<Item = Result<Reading, Error>>, Error> {
    let values = match values.map(failure::accepted).transpose()? {
        Some(Value::Array(values)) if values.len() == keys => values,
        _ => return Err(failure::missing_reply()),
    };
    let now = time.map(ServerTime::from_reply).transpose()?;
    Ok(values.into_iter().map(move |value| {
        let bytes = match value {
            Value::BulkString(bytes) => Some(bytes),
            other => failure::accepted(other).map(|_| None)?,
        };
        Ok(Reading {
            bytes,
            now,
            watch: None,
        })
    }))
}
