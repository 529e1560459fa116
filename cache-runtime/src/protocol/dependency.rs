//! What a value depends on: other keys, each with the token that it must still hold.
//!
//! A dependency is stored as its kind's letter, the key's length in 2 bytes, the key, and the token.

use super::{
    head::{HEAD_SIZE, Head, Kind, ServerTime},
    token::{EraBits, Token},
};
use crate::key::RedisKey;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Dependency {
    pub(crate) kind: DependencyKind,
    pub(crate) key: RedisKey,
    pub(crate) token: Token,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum DependencyKind {
    Tag = b'T',
    Entry = b'E',
    /// A key that lists further tags and entries, so that the ids of a batch needn't each repeat them.
    /// A value has one at most, at the end of its list.
    List = b'L',
}

/// What a reading of a dependency's key shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    HoldsUntil(ServerTime),
    Changed,
    /// The entry's newer value is another one. Only the whole entry shows whether ours is its older value.
    PerhapsOlder,
}

impl Dependency {
    pub(crate) fn on_tag(key: RedisKey, token: Token) -> Self {
        let kind = DependencyKind::Tag;
        Self { kind, key, token }
    }

    /// Whether the two can hold together, given that they have the same key. A value has a shorter name while it
    /// is being reloaded.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        match self.kind {
            DependencyKind::Entry => self.token.short_name() == other.token.short_name(),
            DependencyKind::Tag | DependencyKind::List => self.token == other.token,
        }
    }

    /// `bytes` are what the key holds. For an entry, its head is enough as a rule.
    pub(crate) fn standing(&self, bytes: &[u8], now: ServerTime, era: EraBits) -> Standing {
        let holds = match self.kind {
            DependencyKind::Tag => Token::of_tag(bytes, era) == Some(self.token),
            // It stands for its members, which have to be checked in its place.
            DependencyKind::List => false,
            DependencyKind::Entry => match Head::parse(bytes) {
                Some(head) if head.has_fresh_value(self.token, now, era) => {
                    return Standing::HoldsUntil(head.fresh_until);
                }
                Some(head) if head.kind != Kind::Lease && bytes.len() == HEAD_SIZE => {
                    return Standing::PerhapsOlder;
                }
                _ => false,
            },
        };
        if holds {
            Standing::HoldsUntil(ServerTime::NEVER)
        } else {
            Standing::Changed
        }
    }
}

/// What the key of a [`DependencyKind::List`] holds: its token, and then its members. It never changes.
pub(crate) fn list_value(token: Token, members: &[Dependency]) -> Vec<u8> {
    let mut value = token.0.to_vec();
    write_all(members, &mut value);
    value
}

/// `None` if the key holds anything else.
pub(crate) fn list_members(token: Token, value: &[u8]) -> Option<Vec<Dependency>> {
    let mut members = Vec::new();
    parse_into(&mut members, value.strip_prefix(&token.0)?)?;
    Some(members)
}

pub(super) fn size_of_all(dependencies: &[Dependency]) -> usize {
    dependencies.iter().map(|d| 19 + d.key.len()).sum()
}

#[expect(clippy::cast_possible_truncation, reason = "long keys are shortened")]
pub(super) fn write_all(dependencies: &[Dependency], out: &mut Vec<u8>) {
    for Dependency { kind, key, token } in dependencies {
        out.push(*kind as u8);
        out.extend_from_slice(&(key.len() as u16).to_be_bytes());
        out.extend_from_slice(key);
        out.extend_from_slice(&token.0);
    }
}

/// `None` if they are garbled.
pub(super) fn parse_into(all: &mut Vec<Dependency>, mut rest: &[u8]) -> Option<()> {
    while !rest.is_empty() {
        all.push(take_one(&mut rest)?);
    }
    Some(())
}

fn take_one(rest: &mut &[u8]) -> Option<Dependency> {
    use DependencyKind::{Entry, List, Tag};
    let (&[letter, high, low], after) = rest.split_first_chunk()?;
    let (key, after) = after.split_at_checked(u16::from_be_bytes([high, low]).into())?;
    let (&token, after) = after.split_first_chunk()?;
    *rest = after;
    Some(Dependency {
        kind: [Tag, Entry, List]
            .into_iter()
            .find(|kind| *kind as u8 == letter)?,
        key: key.into(),
        token: Token(token),
    })
}
