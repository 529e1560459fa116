//! The bytes of an entry. The scripts in `store/lua` write them too.
//!
//! | Offset | Field |
//! |---|---|
//! | 0 | format: 1 or 2. Values are written in 2, and bare leases in 1, so that release 1 waits for them |
//! | 1 | kind: `V` a value, `L` a lease, `R` a lease beside the old value |
//! | 2 | the [`Token`] of the latest lease |
//! | 18, 24, 30 | busy, fresh and usable until: Redis's clock in milliseconds, 6 bytes each |
//! | 36 | stamp: version (4 bytes), the codec's name and the tags' tokens, each after a count byte |
//! | … | in format 1 the encoded value, and in 2 an [`EntryBody`] |
//!
//! Numbers are big-endian.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    body::{EntryBody, NewBody},
    token::Token,
};

/// What comes before it is written by the script that stores a value.
pub(crate) const STAMP_AT: usize = 36;

/// Milliseconds on a Redis server's clock. Never compared with this machine's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ServerTime(pub(crate) u64);

impl ServerTime {
    pub(crate) fn until(self, later: Self) -> Duration {
        Duration::from_millis(later.0.saturating_sub(self.0))
    }
}

/// What an entry must have been stored with to serve a reader.
pub(super) type Stamp = SmallVec<[u8; 48]>;

/// The format, kind and token of what a key held, for replacing it only if it still does.
pub(super) type Identity = SmallVec<[u8; 18]>;

pub(super) fn identity(bytes: &[u8]) -> Identity {
    Identity::from_slice(&bytes[..bytes.len().min(18)])
}

/// A bare lease. It lapses with its key, so its writer needs no clock and says "busy for ever".
pub(crate) fn lease_entry(token: Token, stamp: &[u8]) -> SmallVec<[u8; 96]> {
    let mut entry = SmallVec::from_slice(&[1, b'L']);
    for field in [&token.0[..], &[0xff; 6], &[0; 12], stamp] {
        entry.extend_from_slice(field);
    }
    entry
}

/// A lease that keeps another version's value beside it. The key outlives it, so a script adds its end.
pub(crate) fn lease_with_older(token: Token, stamp: &[u8], older: &[u8]) -> Vec<u8> {
    let mut entry = value_entry(
        token,
        stamp,
        &NewBody {
            older,
            ..NewBody::default()
        },
    );
    entry[1] = b'R';
    entry
}

/// A value without its times.
pub(crate) fn value_entry(token: Token, stamp: &[u8], body: &NewBody<'_>) -> Vec<u8> {
    let mut entry = Vec::with_capacity(STAMP_AT + stamp.len() + body.size());
    for field in [&[2, b'V'], &token.0[..], &[0; 18], stamp] {
        entry.extend_from_slice(field);
    }
    body.write(&mut entry);
    entry
}

/// A value that Redis refused, for the callers that waited for it. Another value may be stored under the same token
/// after a takeover, so this one is marked as not [named by it](Header::is_named_by_its_token).
pub(crate) fn unstored_entry(entry: &[u8]) -> Vec<u8> {
    [b"\x02R", entry.get(2..).unwrap_or_default()].concat()
}

/// How a function's values are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Encoding {
    pub(crate) version: u32,
    pub(crate) codec: &'static str,
    /// It is stored after the codec's name and a `/`. An empty name in place of `None` would slow every local hit,
    /// because some processors take 100 ns to compare two empty strings.
    pub(crate) transform: Option<&'static str>,
}

impl Encoding {
    #[inline]
    pub(crate) const fn new(version: u32, codec: &'static str) -> Self {
        Self {
            version,
            codec,
            transform: None,
        }
    }

    #[inline]
    pub(crate) fn wrote(self, entry: &Header<'_>) -> bool {
        let after_codec = entry.codec.strip_prefix(self.codec.as_bytes());
        self.version == entry.version
            && match (after_codec, self.transform) {
                (Some([]), None) => true,
                (Some([b'/', name @ ..]), Some(transform)) => name == transform.as_bytes(),
                _ => false,
            }
    }

    /// Orders any two encodings in the same way in every process: by version first.
    pub(super) fn outranks(self, entry: &Header<'_>) -> bool {
        *self.stamp(&[]) > *entry.stamp
    }

    #[expect(
        clippy::cast_possible_truncation,
        reason = "names and tags are limited to 32"
    )]
    pub(crate) fn stamp(self, tags: &[Token]) -> Stamp {
        let mut stamp = Stamp::from_slice(&self.version.to_be_bytes());
        let after_codec = self.transform.map_or(0, |name| 1 + name.len());
        stamp.push((self.codec.len() + after_codec) as u8);
        stamp.extend_from_slice(self.codec.as_bytes());
        if let Some(transform) = self.transform {
            stamp.push(b'/');
            stamp.extend_from_slice(transform.as_bytes());
        }
        stamp.push(tags.len() as u8);
        for tag in tags {
            stamp.extend_from_slice(&tag.0);
        }
        stamp
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Value,
    Lease,
    Reloading,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Header<'a> {
    /// All that was read: the header, and the value after it.
    pub(crate) entry: &'a [u8],
    pub(crate) kind: Kind,
    pub(crate) token: Token,
    /// When the lease lapses or, on a value, when the pause after a failed reload ends.
    pub(crate) busy_until: ServerTime,
    pub(crate) fresh_until: ServerTime,
    pub(crate) usable_until: ServerTime,
    pub(crate) stamp: &'a [u8],
    pub(crate) version: u32,
    pub(crate) codec: &'a [u8],
    pub(crate) tags: &'a [[u8; 16]],
    /// Where the header ends, and where the value does.
    length: usize,
    value_end: usize,
}

impl<'a> Header<'a> {
    #[inline]
    pub(crate) fn parse(entry: &'a [u8]) -> Option<Self> {
        let mut rest = entry;
        let kind = match take(&mut rest)? {
            [1 | 2, b'V'] => Kind::Value,
            [1, b'L'] => Kind::Lease,
            [1 | 2, b'R'] => Kind::Reloading,
            _ => return None,
        };
        let token = Token(take(&mut rest)?);
        let (busy_until, fresh_until, usable_until) =
            (time(&mut rest)?, time(&mut rest)?, time(&mut rest)?);
        let stamp = rest;
        let version = u32::from_be_bytes(take(&mut rest)?);
        let codec = counted(&mut rest, 1)?;
        let (tags, _) = counted(&mut rest, size_of::<Token>())?.as_chunks();
        let older = match entry[0] {
            1 => &[][..],
            _ => EntryBody::parse(rest)?.older,
        };
        Some(Self {
            entry,
            kind,
            token,
            busy_until,
            fresh_until,
            usable_until,
            stamp: &stamp[..stamp.len() - rest.len()],
            version,
            codec,
            tags,
            length: entry.len() - rest.len(),
            value_end: entry.len() - older.len(),
        })
    }

    #[inline]
    pub(crate) fn body(&self) -> EntryBody<'a> {
        let rest = &self.entry[self.length..];
        match self.entry[0] {
            1 => EntryBody {
                value: rest,
                ..EntryBody::default()
            },
            _ => EntryBody::parse(rest).unwrap_or_default(),
        }
    }

    /// The value that another version of the program stored earlier. Its kind means nothing any more.
    #[inline]
    pub(crate) fn older(&self) -> Option<Self> {
        let older = Some(&self.entry[self.value_end..]).filter(|older| !older.is_empty());
        Self::parse(older?).filter(|older| older.token != Token::NONE)
    }

    /// The value that the load with this token stored, if it is still here and fresh. A takeover changes
    /// half of the token, and either load's value may be the stored one.
    pub(crate) fn fresh_value_of(&self, load: Token, now: ServerTime) -> Option<Self> {
        let mut parts = [Some(*self), self.older()].into_iter().flatten();
        parts.find(|part| part.token.has_origin_of(load) && now < part.fresh_until)
    }

    /// When a reload that is to start this long before the end of freshness is due. A value that isn't fresh
    /// for that long is reloaded halfway, or it would be on every hit.
    #[inline]
    pub(crate) fn reload_at(&self, window: Duration) -> ServerTime {
        if window.is_zero() {
            return self.fresh_until;
        }
        let too_short = self.body().ttl.filter(|ttl| *ttl <= window);
        let millis = too_short.map_or(window, |ttl| ttl / 2).as_millis();
        ServerTime(
            self.fresh_until
                .0
                .saturating_sub(millis.try_into().unwrap_or(u64::MAX)),
        )
    }

    /// A time that has passed on the server's clock. `None` if the entry doesn't tell.
    pub(super) fn stored_at(&self) -> Option<ServerTime> {
        let ttl = self.body().ttl.filter(|ttl| !ttl.is_zero())?;
        let stored_at = self
            .fresh_until
            .0
            .checked_sub(ttl.as_millis().try_into().ok()?);
        stored_at.map(ServerTime)
    }

    /// Whether the token stands for this value. Beside a lease, it stands for the value that is to come.
    pub(crate) fn is_named_by_its_token(&self) -> bool {
        self.kind == Kind::Value && self.token != Token::NONE
    }

    pub(crate) fn without_older(&self) -> &'a [u8] {
        &self.entry[..self.value_end]
    }

    /// When the key expires, unless a lease holds it longer.
    #[inline]
    pub(crate) fn expiry(&self) -> ServerTime {
        let older = self.older().map(|older| older.usable_until);
        older.map_or(self.usable_until, |older| older.max(self.usable_until))
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn time(rest: &mut &[u8]) -> Option<ServerTime> {
    let mut bytes = [0; 8];
    bytes[2..].copy_from_slice(rest.split_off(..6)?);
    Some(ServerTime(u64::from_be_bytes(bytes)))
}

fn counted<'a>(rest: &mut &'a [u8], item_size: usize) -> Option<&'a [u8]> {
    let [count] = take(rest)?;
    rest.split_off(..usize::from(count) * item_size)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_encoding_knows_its_own_entries_only() {
        let encodings = [
            (0, "json", None),
            (1, "json", None),
            (0, "json5", None),
            (0, "json", Some("key")),
            (0, "json", Some("key2")),
            (0, "postcard", Some("key")),
        ]
        .map(|(version, codec, transform)| Encoding {
            version,
            codec,
            transform,
        });
        for writer in encodings {
            let entry = lease_entry(Token::NONE, &writer.stamp(&[]));
            let header = Header::parse(&entry).unwrap();
            for reader in encodings {
                assert_eq!(reader.wrote(&header), reader == writer, "{reader:?}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(6379),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_header_reads_back_and_no_part_of_one_does(
            fixed in vec(any::<u8>(), 34),
            version: u32,
            tags in vec(any::<[u8; 16]>(), 0..5),
            value in vec(any::<u8>(), 0..20),
        ) {
            let tokens: Vec<_> = tags.iter().copied().map(Token).collect();
            let stamp = Encoding::new(version, "json").stamp(&tokens);
            let entry = [b"\x01V", &fixed[..], &stamp, &value].concat();
            let header = Header::parse(&entry).unwrap();
            prop_assert_eq!((header.version, header.codec, header.tags), (version, &b"json"[..], &tags[..]));
            prop_assert_eq!((header.stamp, &entry[header.length..]), (&stamp[..], &value[..]));
            prop_assert!((0..header.length).all(|cut| Header::parse(&entry[..cut]).is_none()));
        }

        #[test]
        fn any_bytes_parse_within_their_bounds(tail in vec(prop_oneof![0..3_u8, any::<u8>()], 0..120)) {
            for start in [b"\x01R", b"\x02V"] {
                let entry = [start, &tail[..]].concat();
                if let Some(header) = Header::parse(&entry) {
                    prop_assert!(header.length + header.body().value.len() <= header.without_older().len());
                    prop_assert!(header.body().dependencies().is_none_or(|all| all.len() <= 5));
                }
            }
        }
    }
}
