//! Reads that go out together, as one `MGET` that names each key once, or one `GETRANGE` for each head.
//!
//! None is added once it is sent, so each sees Redis as it was after its caller began.

use std::{iter, mem, time::Duration, vec};

use bytes::Bytes;
use foldhash::{HashMap, HashMapExt};

use super::request::{Extent, HEAD, ReadMode, ReadRequest, Reading, Readings};
use crate::{
    error::Error,
    transport::{
        failure,
        profile::{ClockSource, Grouping, Profile, SharedProfile},
        sizes::LargeValues,
        tracking::{Tracking, Watch},
        wire::{Frame, put_array, put_word},
    },
};

/// Sent in full each time, so that no read has to be repeated for a server that doesn't know it.
const CLOCK_SCRIPT: &str = concat!(include_str!("../clock.lua"), include_str!("read_clock.lua"));

pub(super) enum Delivered {
    Values {
        usual_size: usize,
    },
    /// They say nothing about the sizes of values.
    Heads,
    /// The server refused the commands in this form. The reads should go again, for this profile.
    Nothing(Vec<ReadRequest>, Profile),
}

pub(super) struct ReadBatch {
    requests: Vec<ReadRequest>,
    /// For each key of each request, its place among the distinct keys.
    places: Vec<usize>,
    distinct: usize,
    mode: ReadMode,
    extent: Extent,
    profile: Profile,
    /// One for each distinct key, if the read is tracked.
    watches: Vec<Watch>,
    replies: Vec<Frame>,
    replies_owed: usize,
}

impl ReadBatch {
    /// Writes the commands. With `tracking`, Redis is asked to push an invalidation when a key changes.
    pub fn write(
        requests: Vec<ReadRequest>,
        extent: Extent,
        profile: Profile,
        tracking: Option<&Tracking>,
        out: &mut Vec<u8>,
    ) -> Self {
        let (keys, places) = distinct_keys(&requests);
        let wanted = requests.iter().map(|request| request.mode).max();
        let mode = match (tracking, wanted) {
            (Some(_), _) => ReadMode::Tracked,
            (None, Some(ReadMode::Plain) | None) => ReadMode::Plain,
            (None, _) => ReadMode::Timed,
        };
        let mut replies_owed = 0;
        let mut command = |name: &str, words: &[&[u8]]| {
            put_array(out, 1 + words.len());
            put_word(out, name.as_bytes());
            for word in words {
                put_word(out, word);
            }
            replies_owed += 1;
        };
        let mut watches = Vec::new();
        if let Some(tracking) = tracking {
            watches = tracking.watches(&keys);
            // Repeating this is harmless, and saves remembering which socket has had it.
            command("CLIENT", &[b"TRACKING", b"ON", b"OPTIN"]);
        }
        for group in keys.chunks(keys_per_fetch(extent, profile, keys.len())) {
            if mode == ReadMode::Tracked {
                command("CLIENT", &[b"CACHING", b"YES"]);
            }
            match extent {
                Extent::Whole => command("MGET", group),
                Extent::Head => {
                    let mut last = itoa::Buffer::new();
                    let last = last.format(HEAD - 1).as_bytes();
                    command("GETRANGE", &[group[0], b"0", last]);
                }
            }
        }
        match profile.clock {
            _ if mode == ReadMode::Plain => {}
            ClockSource::TimeCommand => command("TIME", &[]),
            ClockSource::Script => {
                for group in keys.chunks(keys_per_command(profile, keys.len())) {
                    let count = group.len().to_string();
                    let script = [CLOCK_SCRIPT.as_bytes(), count.as_bytes()];
                    command("EVAL", &[&script, group].concat());
                }
            }
        }
        for key in keys.iter().take(watches.len()) {
            command("PTTL", &[key]);
        }
        Self {
            distinct: keys.len(),
            requests,
            places,
            mode,
            extent,
            profile,
            watches,
            replies: Vec::with_capacity(replies_owed),
            replies_owed,
        }
    }

    /// How many bytes the values will probably take.
    pub fn expected_size(&self, usual: usize, large: &LargeValues) -> usize {
        if self.extent == Extent::Head {
            return self.distinct * HEAD;
        }
        let keys = self.requests.iter().flat_map(|request| &request.keys);
        let mut counted = 0;
        let firsts = keys.zip(&self.places).filter(|(_, place)| {
            let is_first = **place == counted;
            counted += usize::from(is_first);
            is_first
        });
        firsts
            .map(|(key, _)| large.size_of(key).unwrap_or(usual))
            .sum()
    }

    pub fn callers(&self) -> usize {
        self.requests.len()
    }

    /// Whether this was the last reply.
    pub fn accept(&mut self, reply: Frame) -> bool {
        self.replies.push(reply);
        self.replies.len() == self.replies_owed
    }

    /// Answers the callers, unless the commands have to go again.
    pub fn deliver(
        mut self,
        is_trusted: bool,
        shared: &SharedProfile,
        tracking: Option<&Tracking>,
        large: &LargeValues,
    ) -> Delivered {
        let mut replies = mem::take(&mut self.replies).into_iter();
        let mut plainer = self.profile;
        let mut values = self.values(&mut replies, &mut plainer, tracking);
        let clocks = self.clocks(&mut replies, &mut plainer, shared);
        if plainer != self.profile {
            return Delivered::Nothing(self.requests, plainer);
        }
        for (watch, ttl) in self.watches.iter_mut().zip(replies) {
            watch.lifetime = lifetime(&ttl);
        }
        let size = |value: &Result<Option<Bytes>, Error>| match value {
            Ok(Some(bytes)) => bytes.len(),
            _ => 0,
        };
        let usual_size = values.iter().map(size).sum::<usize>() / self.distinct.max(1);
        let (has_repeats, era) = (
            self.places.len() > self.distinct,
            self.profile.history.era(),
        );
        let mut reading = |key: &[u8], place: usize| {
            let value = values.get_mut(place).ok_or_else(failure::missing_reply)?;
            if self.extent == Extent::Whole {
                large.note(key, size(value));
            }
            let bytes = value.as_mut().map_err(|error| error.clone())?;
            Ok(Reading {
                clock: clocks.get(place).or(clocks.first()).cloned().transpose()?,
                era: era.clone()?,
                watch: self.watches.get(place).cloned().map(Box::new),
                bytes: if has_repeats {
                    bytes.clone()
                } else {
                    bytes.take()
                },
                is_trusted,
            })
        };
        let mut places = self.places.into_iter();
        for request in self.requests {
            let mut own = Readings::with_capacity(request.keys.len());
            for (key, place) in request.keys.iter().zip(&mut places) {
                own.push(reading(key, place));
            }
            _ = request.caller.send(own);
        }
        match self.extent {
            Extent::Whole => Delivered::Values { usual_size },
            Extent::Head => Delivered::Heads,
        }
    }

    /// One for each distinct key.
    fn values(
        &mut self,
        replies: &mut vec::IntoIter<Frame>,
        plainer: &mut Profile,
        tracking: Option<&Tracking>,
    ) -> Vec<Result<Option<Bytes>, Error>> {
        let mut skip_tracking_reply = |replies: &mut vec::IntoIter<Frame>| {
            if self.mode == ReadMode::Tracked
                && let (Some(refusal @ Frame::Refusal(_)), Some(tracking)) =
                    (replies.next(), tracking)
            {
                tracking.note_refusal(&refusal);
                self.watches.clear();
            }
        };
        skip_tracking_reply(replies);
        let per_command = keys_per_fetch(self.extent, self.profile, self.distinct);
        let mut values = Vec::with_capacity(self.distinct);
        while values.len() < self.distinct {
            skip_tracking_reply(replies);
            match replies.next() {
                Some(head) if self.extent == Extent::Head => {
                    values.push(self.extent.bytes_in(head));
                }
                Some(Frame::List(items)) if items.len() == per_command => {
                    // A proxy may give an error for one key.
                    values.extend(items.into_iter().map(|item| self.extent.bytes_in(item)));
                }
                reply => {
                    // One key may be to blame, as when the ACL denies it.
                    if per_command > 1 && reply.as_ref().is_some_and(is_refused_form) {
                        *plainer = plainer.with_keys_apart();
                    }
                    let error = reply.and_then(|reply| failure::accepted(reply).err());
                    let error = error.unwrap_or_else(failure::missing_reply);
                    values.extend(iter::repeat_with(|| Err(error.clone())).take(per_command));
                }
            }
        }
        values
    }

    /// None, or one for all the keys, or one for each.
    fn clocks(
        &self,
        replies: &mut vec::IntoIter<Frame>,
        plainer: &mut Profile,
        shared: &SharedProfile,
    ) -> Vec<Result<u64, Error>> {
        let per_command = keys_per_command(self.profile, self.distinct);
        let count = match self.profile.clock {
            _ if self.mode == ReadMode::Plain => 0,
            ClockSource::TimeCommand => 1,
            ClockSource::Script => self.distinct / per_command,
        };
        let clock = |reply: Frame| {
            match self.profile.clock {
                _ if !is_refused_form(&reply) => {}
                ClockSource::TimeCommand => {
                    shared.change(Profile::without_time);
                    *plainer = plainer.without_time();
                }
                ClockSource::Script if per_command > 1 => *plainer = plainer.with_keys_apart(),
                ClockSource::Script => {}
            }
            clock_in(reply)
        };
        replies.take(count).map(clock).collect()
    }

    pub fn into_requests(self) -> Vec<ReadRequest> {
        self.requests
    }
}

/// From the reply to `PTTL`.
fn lifetime(ttl: &Frame) -> Duration {
    match *ttl {
        Frame::Number(-1) => Duration::MAX,
        Frame::Number(millis) => Duration::from_millis(millis.try_into().unwrap_or(0)),
        _ => Duration::ZERO,
    }
}

fn keys_per_command(profile: Profile, keys: usize) -> usize {
    match profile.grouping {
        Grouping::Any => keys.max(1),
        Grouping::BySlot | Grouping::ByKey => 1,
    }
}

/// `GETRANGE` takes only one key.
fn keys_per_fetch(extent: Extent, profile: Profile, keys: usize) -> usize {
    match extent {
        Extent::Whole => keys_per_command(profile, keys),
        Extent::Head => 1,
    }
}

/// Whether the server objects to the command itself, and isn't just away or redirecting.
fn is_refused_form(reply: &Frame) -> bool {
    matches!(reply.refusal(), Some(("CROSSSLOT" | "ERR" | "NOPERM", _)))
}

/// The distinct keys, and for each key of each request its place among them.
fn distinct_keys(requests: &[ReadRequest]) -> (Vec<&[u8]>, Vec<usize>) {
    let all = requests.iter().flat_map(|request| &request.keys);
    let count = requests.iter().map(|request| request.keys.len()).sum();
    if count == 1 {
        return (all.map(|key| &key[..]).collect(), vec![0]);
    }
    let (mut keys, mut places) = (Vec::with_capacity(count), Vec::with_capacity(count));
    let mut known = HashMap::with_capacity(count);
    for key in all {
        places.push(*known.entry(&key[..]).or_insert_with(|| {
            keys.push(&key[..]);
            keys.len() - 1
        }));
    }
    (keys, places)
}

/// Unix milliseconds, from the reply to `TIME` or to a script that reads the clock.
///
/// A script has no clock for a key without an expiry. Such a key is gone or was tampered with, so the
/// time is then the latest there is, at which every value has expired.
pub(in crate::transport) fn clock_in(reply: Frame) -> Result<u64, Error> {
    match failure::accepted(reply)? {
        Frame::Nil => Ok(u64::MAX),
        millis @ Frame::Number(_) => failure::parse(millis),
        time => {
            let (seconds, micros): (u64, u64) = failure::parse(time)?;
            Ok(seconds.saturating_mul(1000).saturating_add(micros / 1000))
        }
    }
}
