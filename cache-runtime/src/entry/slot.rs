//! One key's progress through a lookup, and what a reading means for it.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::{
    fallback::Lead,
    format::{self, Encoding, Header, Identity, Kind, Payload, Stamp, Token},
    lease::Lease,
    tags,
};
use crate::{
    connection::{Reading, Watch},
    key::Location,
    observe::{Event, Meter, Problem},
};

/// How many others' leases a call waits out. After that they are probably failing, and waiting on would
/// run the bodies one after another.
const WAITS: u8 = 2;

/// How often a call may lose the race for a lease, or see a load abandoned, before it loads without one.
const SETBACKS: u8 = 16;

/// How one call reads.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) encoding: Encoding,
    /// How far past its freshness a value may be served to this call.
    pub(crate) stale: Duration,
    /// Load, whatever is stored.
    pub(crate) is_refresh: bool,
    /// A value may be kept in the process.
    pub(crate) wants_watches: bool,
}

pub(super) struct Slot {
    /// The key's place in the caller's list.
    pub(super) index: usize,
    pub(super) location: Location,
    pub(super) state: State,
    /// What the key held at the last read.
    pub(super) seen: Identity,
    /// From the tags' tokens at the last read. `None` if one had no token.
    pub(super) stamp: Option<Stamp>,
    /// The entry's own stamp, if a tag had no token to check it against.
    pub(super) unchecked_stamp: Option<Stamp>,
    /// The value seen, if it is past its freshness or being refreshed, and may stay beside a lease.
    pub(super) old: Option<Payload>,
    /// The latest load by another that this call met, and when it first did.
    met: Option<(Token, Instant)>,
    pub(super) waits_left: u8,
    pub(super) setbacks_left: u8,
    /// The time spent on tentative leases that vanished.
    pub(super) time_lost: Duration,
    pub(super) has_seen_failure: bool,
}

pub(super) enum State {
    Unread,
    /// Waits to be decoded.
    Found(Found),
    /// To be loaded, and nobody is loading it.
    Vacant,
    Busy(Token),
    /// To be loaded without a lease, with other callers here if possible.
    Unleased,
    Claimed(Claim),
    Done,
}

/// The ground on which a call runs the body for a key.
pub(super) enum Claim {
    Lease(Lease),
    Lead(Lead),
    Alone,
}

pub(crate) struct Found {
    pub(crate) payload: Payload,
    pub(super) event: Event,
    /// The load that is replacing this old value.
    pub(super) reload: Option<Token>,
    /// On the entry and each tag, if the read was tracked. The first one's lifetime ends with the freshness.
    pub(crate) watches: Option<Vec<Watch>>,
}

impl Found {
    pub(super) fn new(payload: Payload, event: Event) -> Self {
        Self {
            payload,
            event,
            reload: None,
            watches: None,
        }
    }
}

impl Slot {
    pub(super) fn new(index: usize, location: Location) -> Self {
        Self {
            index,
            location,
            state: State::Unread,
            seen: Identity::new(),
            stamp: None,
            unchecked_stamp: None,
            old: None,
            met: None,
            waits_left: WAITS,
            setbacks_left: SETBACKS,
            time_lost: Duration::ZERO,
            has_seen_failure: false,
        }
    }

    /// Reads again after a setback, unless there have been too many.
    pub(super) fn retry(&mut self) {
        self.setbacks_left = self.setbacks_left.saturating_sub(1);
        self.state = if self.setbacks_left == 0 {
            State::Unleased
        } else {
            State::Unread
        };
    }

    /// Since when this call has known of the load that holds the key, if one does.
    pub(super) fn busy_since(&mut self) -> Option<Instant> {
        let State::Busy(token) = self.state else {
            return None;
        };
        self.met.take_if(|(met, _)| *met != token);
        Some(self.met.get_or_insert_with(|| (token, Instant::now())).1)
    }

    /// Moves on from a reading of the entry and its tags. Stays unread if that needs the server's clock.
    pub(super) fn judge(
        &mut self,
        entry: Reading,
        tags: SmallVec<[Reading; 2]>,
        rules: &Rules,
        meter: &Meter,
    ) {
        let tokens: Option<SmallVec<[Token; 2]>> = tags.iter().map(tags::token_in).collect();
        self.stamp = tokens.map(|tokens| rules.encoding.stamp(&tokens));
        self.seen = format::identity(entry.bytes.as_deref().unwrap_or_default());
        (self.unchecked_stamp, self.old) = (None, None);
        self.state = State::Vacant;

        let Some(bytes) = entry.bytes else { return };
        let Some(header) = Header::parse(&bytes) else {
            return meter.report(
                Problem::Undecodable,
                "the key holds a string that is no entry",
            );
        };
        if self.stamp.as_deref() != Some(header.stamp) {
            self.unchecked_stamp = self.stamp.is_none().then(|| header.stamp.into());
            return;
        }
        let Header {
            kind,
            token,
            busy_until,
            fresh_until,
            usable_until,
            length: start,
            ..
        } = header;
        if kind == Kind::Lease {
            if !rules.is_refresh {
                self.state = State::Busy(token);
            }
            return;
        }
        let payload = Payload::Own {
            entry: bytes,
            start,
        };
        if rules.is_refresh {
            self.old = Some(payload);
            return;
        }

        let hit = if self.waits_left < WAITS {
            Event::Wait
        } else {
            Event::Hit
        };
        self.state = match entry.now {
            // Such an entry expires with its freshness, so the usual hit needs no clock.
            None if kind == Kind::Value && fresh_until == usable_until => {
                State::Found(Found::new(payload, hit))
            }
            None => State::Unread,
            Some(now) if now < fresh_until => {
                let watches = entry.watch.and_then(|mut watch| {
                    watch.lifetime = watch.lifetime.min(now.until(fresh_until));
                    let on_tags = tags.into_iter().map(|tag| tag.watch);
                    [Some(watch)]
                        .into_iter()
                        .chain(on_tags)
                        .map(|watch| Some(*watch?))
                        .collect()
                });
                State::Found(Found {
                    payload,
                    event: hit,
                    reload: None,
                    watches,
                })
            }
            Some(now) => {
                let may_serve = now < usable_until && fresh_until.until(now) < rules.stale;
                match (now < busy_until, kind) {
                    (true, _) if may_serve => State::Found(Found {
                        reload: (kind == Kind::Reloading).then_some(token),
                        ..Found::new(payload, Event::StaleServe)
                    }),
                    (true, Kind::Reloading) => State::Busy(token),
                    _ => {
                        self.old = (now < usable_until).then_some(payload);
                        State::Vacant
                    }
                }
            }
        };
    }
}
