//! What a key of the model's server holds, and the same as bytes.

use std::time::Duration;

use crate::protocol::{
    self, Dependency, DependencyKind, Encoding, HEAD_SIZE, Kind, NewBody, Part, ServerTime, Shape,
    Token,
};

/// The model's clock stands still. Time passes by moving an entry's deadlines behind it.
pub(super) const NOW: ServerTime = ServerTime(1000);

/// A fresh value is always close to its end, so any `refresh_ahead` is due.
const TTL: Duration = Duration::from_millis(10);

pub(super) const FOREIGN: &[u8] = b"a string that another program has written here";

/// The database's count of updates when a body read it. It stands for the body's value.
pub(super) type Version = u8;

/// Which of its lives the tag is in.
pub(super) type TagLife = u8;

pub(super) fn tag_token(life: TagLife) -> Token {
    Token([life; 16])
}

/// A version of the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Deploy {
    pub(super) version: u8,
    pub(super) shape: u8,
}

impl Deploy {
    pub(super) fn encoding(self) -> Encoding {
        Encoding::new(self.version.into(), "json")
    }

    pub(super) fn stamp(self, tag: Option<TagLife>) -> Vec<u8> {
        let tokens = tag.map(tag_token);
        self.encoding().stamp(tokens.as_slice()).to_vec()
    }
}

/// A value's dependencies: the token of the entry that it was built from, and the life of the tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct ModelBasis {
    pub(super) part: Option<Token>,
    pub(super) tag: Option<TagLife>,
}

/// One of an entry's two values, with what it was stored under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ModelValue {
    pub(super) token: Token,
    pub(super) tag: Option<TagLife>,
    pub(super) deploy: Deploy,
    pub(super) basis: ModelBasis,
    pub(super) version: Version,
    pub(super) age: Age,
}

impl ModelValue {
    /// As a value that was loaded without a lease.
    pub(super) fn of(version: Version) -> Self {
        Self {
            token: Token::NONE,
            tag: None,
            deploy: Deploy::default(),
            basis: ModelBasis::default(),
            version,
            age: Age::FreshOnly,
        }
    }

    pub(super) fn entry(self, older: Option<Self>) -> ModelEntry {
        ModelEntry {
            kind: Kind::Value,
            token: self.token,
            is_busy: false,
            tag: self.tag,
            deploy: self.deploy,
            basis: self.basis,
            value: Some((self.version, self.age)),
            older,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Held {
    Nothing,
    Foreign,
    OtherType,
    Entry(ModelEntry),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ModelEntry {
    pub(super) kind: Kind,
    pub(super) token: Token,
    /// The lease hasn't lapsed or, on a value, the pause after a failed reload isn't over.
    pub(super) is_busy: bool,
    pub(super) tag: Option<TagLife>,
    pub(super) deploy: Deploy,
    pub(super) basis: ModelBasis,
    pub(super) value: Option<(Version, Age)>,
    pub(super) older: Option<ModelValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Age {
    /// Fresh, with no `stale` window to follow.
    FreshOnly,
    Fresh,
    Stale,
    /// Past its `stale` window, and there only because of the lease beside it.
    Unusable,
}

/// One of an entry's deadlines.
#[derive(Clone, Copy, Debug)]
pub(super) enum Timer {
    Busy,
    Fresh,
    Usable,
    /// The end of the older value.
    Older,
}

impl Held {
    pub(super) fn entry(self) -> Option<ModelEntry> {
        match self {
            Self::Entry(entry) => Some(entry),
            _ => None,
        }
    }

    pub(super) fn lease(self) -> Option<ModelEntry> {
        self.entry().filter(|entry| entry.kind != Kind::Value)
    }

    pub(super) fn version(self) -> Option<Version> {
        Some(self.entry()?.value?.0)
    }

    /// What a read gives.
    pub(super) fn bytes(self) -> Option<Vec<u8>> {
        match self {
            Self::Nothing | Self::OtherType => None,
            Self::Foreign => Some(FOREIGN.into()),
            Self::Entry(entry) => Some(entry.bytes()),
        }
    }

    /// What a claim compares: the format, kind and token.
    pub(super) fn start(self) -> Option<[u8; 18]> {
        match self {
            Self::Nothing | Self::OtherType => None,
            Self::Foreign => FOREIGN.first_chunk().copied(),
            Self::Entry(entry) => Some(entry.start()),
        }
    }

    /// What the key holds once this deadline has passed, if it can be the next to pass.
    pub(super) fn after(self, timer: Timer) -> Option<Self> {
        let mut entry = self.entry()?;
        let has_usable_older = entry.has_usable_older();
        match (timer, &mut entry.value) {
            (Timer::Busy, _) if entry.is_busy => entry.is_busy = false,
            (Timer::Fresh, Some((_, age @ Age::Fresh))) => *age = Age::Stale,
            (Timer::Usable, Some((_, age))) if *age != Age::Unusable => *age = Age::Unusable,
            (Timer::Older, _) if has_usable_older => {
                entry.older.as_mut()?.age = Age::Unusable;
            }
            _ => return None,
        }
        let is_leased = entry.is_busy && entry.kind != Kind::Value;
        let is_kept = is_leased || entry.is_usable() || entry.has_usable_older();
        Some(if is_kept {
            Self::Entry(entry)
        } else {
            Self::Nothing
        })
    }
}

impl ModelEntry {
    /// A lease has a stamp, and no shape.
    pub(super) fn lease(
        token: Token,
        tag: Option<TagLife>,
        deploy: Deploy,
        older: Option<ModelValue>,
    ) -> Self {
        Self {
            kind: older.map_or(Kind::Lease, |_| Kind::Reloading),
            token,
            is_busy: true,
            tag,
            deploy: Deploy { shape: 0, ..deploy },
            basis: ModelBasis::default(),
            value: None,
            older,
        }
    }

    pub(super) fn part(self, part: Part) -> Option<ModelValue> {
        match part {
            Part::Newer => self.value.map(|(version, age)| ModelValue {
                token: self.token,
                tag: self.tag,
                deploy: self.deploy,
                basis: self.basis,
                version,
                age,
            }),
            Part::Older => self.older,
        }
    }

    fn has_usable_older(self) -> bool {
        self.older.is_some_and(|older| older.age != Age::Unusable)
    }

    pub(super) fn is_usable(self) -> bool {
        self.value.is_some_and(|(_, age)| age != Age::Unusable)
    }

    fn start(self) -> [u8; 18] {
        let mut start = [1 + u8::from(self.kind != Kind::Lease); 18];
        start[1] = match self.kind {
            Kind::Value => b'V',
            Kind::Lease => b'L',
            Kind::Reloading => b'R',
        };
        start[2..].copy_from_slice(&self.token.0);
        start
    }

    pub(super) fn bytes(self) -> Vec<u8> {
        let (past, soon, later) = (NOW.0 - 1, NOW.0 + 1, NOW.0 + 2);
        let (fresh, usable) = match self.value {
            Some((_, Age::FreshOnly)) => (soon, soon),
            Some((_, Age::Fresh)) => (soon, later),
            Some((_, Age::Stale)) => (past, later),
            Some((_, Age::Unusable)) | None => (past, past),
        };
        let mut bytes = self.start().to_vec();
        for time in [if self.is_busy { soon } else { past }, fresh, usable] {
            bytes.extend_from_slice(&time.to_be_bytes()[2..]);
        }
        let stamp = self.deploy.stamp(self.tag);
        if self.kind == Kind::Lease {
            return [bytes, stamp].concat();
        }
        let dependency = |kind, token: Option<Token>| {
            let key = b"key"[..].into();
            token.map(|token| Dependency { kind, key, token })
        };
        let dependencies = [
            dependency(DependencyKind::Entry, self.basis.part),
            dependency(DependencyKind::Tag, self.basis.tag.map(tag_token)),
        ];
        let (version, older) = (
            self.value.map(|(version, _)| version),
            self.older.map(|older| older.entry(None).bytes()),
        );
        let body = NewBody {
            ttl: TTL,
            shape: Shape(self.deploy.shape.into()),
            dependencies: &dependencies.into_iter().flatten().collect::<Vec<_>>(),
            value: version.as_slice(),
            older: older.as_deref().unwrap_or_default(),
            ..NewBody::default()
        };
        bytes.extend(&protocol::value_entry(self.token, &stamp, &body)[HEAD_SIZE..]);
        bytes
    }
}
