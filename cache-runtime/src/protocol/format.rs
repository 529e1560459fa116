//! The bytes of an entry: a [`Head`], a stamp and, unless it is a bare lease, an [`EntryBody`].
//!
//! The stamp is the version in 4 big-endian bytes, and then the codec's name and the declared tags' tokens, each
//! after a count byte. The caller knows those tags' keys.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    body::{EntryBody, NewBody},
    dependency::{self, Dependency, Standing},
    head::{HEAD_SIZE, Head, Kind, ServerTime, value_head},
    token::{EraBits, Token},
};
use crate::key::RedisKey;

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
    let body = NewBody {
        older,
        ..NewBody::default()
    };
    let mut entry = value_entry(token, stamp, &body);
    entry[1] = b'R';
    entry
}

/// A value without its times.
pub(crate) fn value_entry(token: Token, stamp: &[u8], body: &NewBody<'_>) -> Vec<u8> {
    let mut entry = Vec::with_capacity(HEAD_SIZE + stamp.len() + body.size());
    entry.extend_from_slice(&value_head(token, [ServerTime(0); 2]));
    entry.extend_from_slice(stamp);
    body.write(&mut entry);
    entry
}

/// What stands in the place of an older value, if there is none: `N`, and the key of each declared tag after its length
/// in 2 bytes. Only operators' tools read it, to name a tag that is gone. It doesn't parse as an entry.
#[expect(clippy::cast_possible_truncation, reason = "long keys are shortened")]
pub(crate) fn tag_names(tags: &[RedisKey]) -> Vec<u8> {
    let mut names = Vec::from_iter(tags.first().map(|_| b'N'));
    for tag in tags {
        names.extend_from_slice(&(tag.len() as u16).to_be_bytes());
        names.extend_from_slice(tag);
    }
    names
}

/// A value that Redis refused, for the callers that waited for it. Another value may be stored under its token
/// after a takeover, so it loses that.
pub(crate) fn unstored_entry(entry: &[u8]) -> Vec<u8> {
    let rest = entry.get(18..).unwrap_or_default();
    [b"\x02V", &Token::NONE.0[..], rest].concat()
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
    pub(crate) fn wrote(self, entry: &Entry<'_>) -> bool {
        let after_codec = entry.codec.strip_prefix(self.codec.as_bytes());
        self.version == entry.version
            && match (after_codec, self.transform) {
                (Some([]), None) => true,
                (Some([b'/', name @ ..]), Some(transform)) => name == transform.as_bytes(),
                _ => false,
            }
    }

    /// Orders any two encodings in the same way in every process: by version first.
    pub(super) fn outranks(self, entry: &Entry<'_>) -> bool {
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Entry<'a> {
    /// All of it.
    pub(crate) bytes: &'a [u8],
    pub(crate) head: Head,
    pub(crate) stamp: &'a [u8],
    pub(crate) version: u32,
    pub(crate) codec: &'a [u8],
    pub(crate) tags: &'a [[u8; 16]],
    pub(crate) body: EntryBody<'a>,
}

impl<'a> Entry<'a> {
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (head, stamp) = (Head::parse(bytes)?, bytes.get(HEAD_SIZE..)?);
        let (&version, mut rest) = stamp.split_first_chunk()?;
        let codec = counted(&mut rest, 1)?;
        let (tags, _) = counted(&mut rest, size_of::<Token>())?.as_chunks();
        Some(Self {
            bytes,
            head,
            stamp: &stamp[..stamp.len() - rest.len()],
            version: u32::from_be_bytes(version),
            codec,
            tags,
            body: match head.kind {
                Kind::Lease => EntryBody::default(),
                Kind::Value | Kind::Reloading => EntryBody::parse(rest)?,
            },
        })
    }

    /// The value that another version of the program stored earlier.
    #[inline]
    pub(crate) fn older(&self) -> Option<Self> {
        Self::parse(self.body.older)
    }

    /// From [`tag_names`], if it has them.
    pub(crate) fn tag_keys(&self) -> Option<Vec<RedisKey>> {
        let mut rest = self.body.older.strip_prefix(b"N")?;
        let mut next = || {
            let length = u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?);
            Some(rest.split_off(..usize::from(length))?.into())
        };
        self.tags.iter().map(|_| next()).collect()
    }

    pub(crate) fn without_older(&self) -> &'a [u8] {
        &self.bytes[..self.bytes.len() - self.body.older.len()]
    }

    /// All that the value depends on, given the keys of its declared tags. `None` if the list is garbled.
    pub(crate) fn dependencies(&self, declared: &[RedisKey]) -> Option<Vec<Dependency>> {
        let mut all = self.declared_tags(declared);
        dependency::parse_into(&mut all, self.body.dependencies)?;
        Some(all)
    }

    /// Those of the dependencies whose tokens are in the stamp.
    pub(crate) fn declared_tags(&self, keys: &[RedisKey]) -> Vec<Dependency> {
        let on_tag = |(key, token): (&RedisKey, &_)| Dependency::on_tag(key.clone(), Token(*token));
        keys.iter().zip(self.tags).map(on_tag).collect()
    }

    /// Whether the value with this name is the older one here. See [`Standing::PerhapsOlder`].
    pub(crate) fn standing_of_older(&self, name: Token, now: ServerTime, era: EraBits) -> Standing {
        match self.older() {
            Some(older) if older.head.has_fresh_value(name, now, era) => {
                Standing::HoldsUntil(older.head.fresh_until)
            }
            _ => Standing::Changed,
        }
    }

    /// When a reload that is to start this long before the end of freshness is due. A value that isn't fresh
    /// for that long is reloaded halfway, or it would be on every hit.
    pub(crate) fn reload_at(&self, window: Duration) -> ServerTime {
        let ttl = self.body.ttl();
        let early = if window < ttl { window } else { ttl / 2 };
        self.head.fresh_until.minus(early)
    }

    /// A time that has passed on the server's clock.
    pub(super) fn stored_at(&self) -> ServerTime {
        self.head.fresh_until.minus(self.body.ttl())
    }

    /// When the key expires, unless a lease holds it longer.
    #[inline]
    pub(crate) fn expiry(&self) -> ServerTime {
        let own = self.head.usable_until;
        self.older()
            .map_or(own, |older| older.head.usable_until.max(own))
    }
}

fn counted<'a>(rest: &mut &'a [u8], item_size: usize) -> Option<&'a [u8]> {
    let count = rest.split_off_first()?;
    rest.split_off(..usize::from(*count) * item_size)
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
            let parsed = Entry::parse(&entry).unwrap();
            for reader in encodings {
                assert_eq!(reader.wrote(&parsed), reader == writer, "{reader:?}");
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
        fn an_entry_reads_back_and_no_part_of_one_does(
            version: u32,
            tags in vec(any::<[u8; 16]>(), 0..5),
            value in vec(any::<u8>(), 0..20),
        ) {
            let tokens: Vec<_> = tags.iter().copied().map(Token).collect();
            let stamp = Encoding::new(version, "json").stamp(&tokens);
            let bytes = value_entry(Token([1; 16]), &stamp, &NewBody { value: &value, ..NewBody::default() });
            let entry = Entry::parse(&bytes).unwrap();
            prop_assert_eq!((entry.version, entry.codec, entry.tags), (version, &b"json"[..], &tags[..]));
            prop_assert_eq!((entry.stamp, entry.body.value), (&stamp[..], &value[..]));
            prop_assert!((0..bytes.len()).all(|cut| Entry::parse(&bytes[..cut]).is_none()));
        }

        #[test]
        fn any_bytes_parse_within_their_bounds(tail in vec(prop_oneof![0..3_u8, any::<u8>()], 0..120)) {
            for start in [b"\x01L", b"\x02V"] {
                let bytes = [start, &tail[..]].concat();
                if let Some(entry) = Entry::parse(&bytes) {
                    prop_assert!(HEAD_SIZE + entry.body.value.len() <= entry.without_older().len());
                    prop_assert!(entry.dependencies(&[]).is_none_or(|all| all.len() <= 5));
                }
            }
        }
    }
}
