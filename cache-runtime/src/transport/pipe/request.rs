//! What callers ask of a pipe, and what they get back.

use std::{iter, time::Instant};

use bytes::Bytes;
use smallvec::SmallVec;
use tokio::sync::oneshot;

use crate::{
    error::Error,
    key::RedisKey,
    transport::{
        era::Era,
        failure,
        tracking::Watch,
        wire::{Command, Frame, InterestHandle},
    },
};

pub(crate) type RedisKeys = SmallVec<[RedisKey; 1]>;
pub(crate) type Readings = SmallVec<[Result<Reading, Error>; 1]>;
pub(crate) type Commands = Vec<Command>;
pub(crate) type Replies = SmallVec<[Result<Frame, Error>; 1]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ReadMode {
    Plain,
    /// Also gives the server's clock.
    Timed,
    /// Also gives the clock and, where the server allows, a watch on the key.
    Tracked,
}

/// How many bytes of a string make up its head.
pub(crate) const HEAD: usize = 36;

/// How much of each string a read fetches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::transport) enum Extent {
    Whole,
    /// The first [`HEAD`] bytes.
    Head,
}

impl Extent {
    /// The bytes in Redis's answer for one key.
    ///
    /// `MGET` gives nil for an absent key and for another type. `GETRANGE` gives an empty string and an error.
    #[inline]
    pub fn bytes_in(self, answer: Frame) -> Result<Option<Bytes>, Error> {
        match self {
            Self::Whole => Ok(failure::accepted(answer)?.into_text()),
            Self::Head if matches!(answer.refusal(), Some(("WRONGTYPE", _))) => Ok(None),
            Self::Head => {
                let head = failure::accepted(answer)?.into_text();
                Ok(head.filter(|head| !head.is_empty()))
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Reading {
    pub(crate) bytes: Option<Bytes>,
    /// The server's clock, in Unix milliseconds.
    pub(crate) clock: Option<u64>,
    pub(crate) watch: Option<Box<Watch>>,
    /// The server's era, if the cache is strict.
    pub(crate) era: Option<Era>,
    /// False if evictions that were queued in an outage may not have reached the server yet.
    pub(crate) is_trusted: bool,
}

impl Reading {
    #[inline]
    pub(crate) fn era_bits(&self) -> Option<[u32; 2]> {
        self.era.map(Era::marks)
    }
}

pub(in crate::transport) enum Request {
    Read(ReadRequest),
    Run(RunRequest),
}

pub(in crate::transport) struct ReadRequest {
    pub keys: RedisKeys,
    pub mode: ReadMode,
    pub extent: Extent,
    pub queued: Instant,
    /// How many connections have closed while it was in flight.
    pub closes_met: u8,
    pub caller: oneshot::Sender<Readings>,
}

pub(in crate::transport) struct RunRequest {
    pub commands: Commands,
    pub queued: Instant,
    /// Gets the commands back, in case a cluster redirects them.
    pub caller: oneshot::Sender<(Commands, Replies)>,
}

impl Request {
    pub fn fail(self, error: &Error) {
        match self {
            Self::Read(read) => read.fail(error),
            Self::Run(run) => run.fail(error),
        }
    }
}

/// What a queue needs of a request.
pub(in crate::transport) trait Queued {
    fn queued(&self) -> Instant;

    /// The bytes of its commands.
    fn size(&self) -> usize;

    fn is_given_up(&self) -> bool;

    fn fail(self, error: &Error);
}

impl Queued for ReadRequest {
    #[inline]
    fn queued(&self) -> Instant {
        self.queued
    }

    #[inline]
    fn size(&self) -> usize {
        0
    }

    #[inline]
    fn is_given_up(&self) -> bool {
        self.caller.is_closed()
    }

    fn fail(self, error: &Error) {
        _ = self.caller.send(all_failed(self.keys.len(), error));
    }
}

impl Queued for RunRequest {
    fn queued(&self) -> Instant {
        self.queued
    }

    fn size(&self) -> usize {
        self.commands.iter().map(Command::size).sum()
    }

    fn is_given_up(&self) -> bool {
        self.caller.is_closed() || self.interest().is_some_and(InterestHandle::has_ended)
    }

    fn fail(self, error: &Error) {
        let replies = all_failed(self.commands.len(), error);
        _ = self.caller.send((self.commands, replies));
    }
}

impl RunRequest {
    pub fn starts_work(&self) -> bool {
        self.interest().is_some()
    }

    /// About how many bytes the work that it starts will send.
    pub fn later_bytes(&self) -> usize {
        self.interest().map_or(0, InterestHandle::later_bytes) * self.commands.len()
    }

    pub fn interest(&self) -> Option<&InterestHandle> {
        self.commands.first()?.interest()
    }
}

pub(in crate::transport) fn all_failed<T, C: FromIterator<Result<T, Error>>>(
    count: usize,
    error: &Error,
) -> C {
    let failures = iter::repeat_with(|| Err(error.clone()));
    failures.take(count).collect()
}
