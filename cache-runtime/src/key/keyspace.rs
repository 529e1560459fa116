//! Where things live in Redis.

use std::borrow::Cow;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use super::{Key, RedisKey, TaggedKey, rows::ROW_MARK, text};
use crate::error::Error;

const MAX_NAMESPACE: usize = 100;

const MAX_TAGS: usize = 32;

/// How the key of a row tag starts, after the namespace.
const ROW_TAGS: [u8; 5] = [b't', b'a', b'g', b':', ROW_MARK];

/// What the entries of one function have in common.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub enum Prefix<'a> {
    Named(&'a str),
    /// The `type_name` of a closure inside the function, and where the function is.
    OfFunction(&'a str, &'static Origin),
}

/// Where a function is in the source.
#[derive(Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Origin {
    pub module: &'static str,
    pub line: u32,
    pub column: u32,
}

impl Origin {
    /// Whether the function with this path is inside a block, where a sibling block may have one of the same path.
    fn is_in_a_block(&self, path: &str) -> bool {
        // Up to the function or, for a method, its type.
        let plain = path
            .trim_start_matches('<')
            .split(['<', ' '])
            .next()
            .unwrap_or_default();
        let plain = plain.trim_end_matches("::{{closure}}");
        let is_type = |name: &&str| name.starts_with(char::is_uppercase);
        let parents = plain.rsplit("::").skip(1).skip_while(is_type);
        let is_below_module = plain
            .strip_prefix(self.module)
            .is_some_and(|rest| rest.starts_with("::"));
        is_below_module && parents.count() > self.module.split("::").count()
    }
}

impl<'a> Prefix<'a> {
    #[inline]
    pub(crate) fn text(self) -> &'a str {
        let (Self::Named(text) | Self::OfFunction(text, _)) = self;
        text
    }

    #[inline]
    pub(crate) fn origin(self) -> Option<&'static Origin> {
        match self {
            Self::Named(_) => None,
            Self::OfFunction(_, origin) => Some(origin),
        }
    }
}

/// An entry's key in Redis, and those of its declared tags and their reset tags, sorted.
#[derive(Clone, Default)]
pub(crate) struct Location {
    pub(crate) key: RedisKey,
    pub(crate) tags: Vec<RedisKey>,
}

impl Location {
    #[inline]
    pub(crate) fn keys(&self) -> impl Iterator<Item = &RedisKey> + Clone {
        std::iter::once(&self.key).chain(&self.tags)
    }

    fn add_tag(&mut self, tag: RedisKey) {
        if let Err(place) = self.tags.binary_search(&tag) {
            self.tags.insert(place, tag);
        }
    }
}

/// The keys of one namespace.
#[derive(Clone, Debug)]
pub(crate) struct Keyspace {
    /// Empty, or the namespace and a colon.
    root: Box<str>,
    /// The start of every entry's key.
    entries: Box<[u8]>,
}

impl Default for Keyspace {
    fn default() -> Self {
        Self::with_root("")
    }
}

impl Keyspace {
    fn with_root(root: &str) -> Self {
        Self {
            root: root.into(),
            entries: format!("{root}cache:").into_bytes().into(),
        }
    }

    pub(crate) fn within(namespace: &str) -> Result<Self, Error> {
        let name = namespace.trim().trim_end_matches(':');
        let allowed = |c: char| c.is_alphanumeric() || "-_.:@+/".contains(c);
        if name.is_empty() || name.len() > MAX_NAMESPACE || !name.chars().all(allowed) {
            return Err(Error::invalid_input(format!(
                "invalid namespace {namespace:?}: use 1 to {MAX_NAMESPACE} bytes of letters, digits and -_.:@+/"
            )));
        }
        Ok(Self::with_root(&format!("{name}:")))
    }

    /// Empty if there is none.
    pub(crate) fn namespace(&self) -> &str {
        self.root.trim_end_matches(':')
    }

    /// `[<namespace>:]<area>:`, the start of every key of one kind.
    pub(crate) fn area(&self, area: &str) -> RedisKey {
        let mut key = RedisKey::default();
        key.extend_from_slice(self.root.as_bytes());
        key.extend_from_slice(area.as_bytes());
        key.push(b':');
        key
    }

    /// Moves a key that has no namespace into this one.
    pub(crate) fn adopt(&self, key: &[u8]) -> RedisKey {
        [self.root.as_bytes(), key].concat().into()
    }

    /// The start of every entry's key.
    pub(crate) fn entries(&self) -> RedisKey {
        self.entries[..].into()
    }

    /// A key for checking what the server allows. It has no colon after the prefix, so it is no entry's.
    pub(crate) fn probe(&self) -> RedisKey {
        [&self.entries[..], b"(probe)"].concat().into()
    }

    /// The start of every tag's key.
    pub(crate) fn tags(&self) -> RedisKey {
        self.area("tag")
    }

    /// `[<namespace>:]cache:<prefix>:`.
    pub(crate) fn stem(&self, prefix: Prefix<'_>) -> Result<RedisKey, Error> {
        let mut stem = self.entries();
        match prefix {
            Prefix::Named(name) if name.is_empty() || name.bytes().any(|byte| byte == b':') => {
                return Err(invalid_prefix(name));
            }
            Prefix::Named(name) => text::escape_into(&mut stem, name),
            Prefix::OfFunction(path, origin) => {
                text::path_into(&mut stem, path);
                if origin.is_in_a_block(path) {
                    stem.extend_from_slice(
                        format!("@{}.{}", origin.line, origin.column).as_bytes(),
                    );
                }
            }
        }
        text::shorten(&mut stem, self.entries.len());
        stem.push(b':');
        Ok(stem)
    }

    pub(crate) fn entry(&self, prefix: Prefix<'_>, key: &Key) -> Result<RedisKey, Error> {
        let mut entry = self.stem(prefix)?;
        entry.extend_from_slice(key.bytes()?);
        Ok(entry)
    }

    pub(crate) fn tag(&self, tag: &Key) -> Result<RedisKey, Error> {
        let mut key = self.tags();
        key.extend_from_slice(tag.bytes()?);
        Ok(key)
    }

    /// For the key of a row tag, the key of its reset tag.
    #[inline]
    pub(crate) fn reset_tag_of<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        let name = self
            .after_row_mark(key)?
            .split(|byte| *byte == b':')
            .next()?;
        key.get(..self.root.len() + ROW_TAGS.len() + name.len())
    }

    /// The names of the row tags among these keys. Each has its reset tag among them, so only those are looked at.
    #[inline]
    pub(crate) fn row_names<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k RedisKey>,
    ) -> impl Iterator<Item = &'k str> {
        let rests = keys.into_iter().filter_map(|key| self.after_row_mark(key));
        rests
            .filter(|rest| !rest.contains(&b':'))
            .map(|name| str::from_utf8(name).unwrap_or_default())
    }

    #[inline]
    fn after_row_mark<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        key.strip_prefix(self.root.as_bytes())?
            .strip_prefix(&ROW_TAGS)
    }

    pub(crate) fn locate(&self, prefix: Prefix<'_>, key: &TaggedKey) -> Result<Location, Error> {
        let mut location = Location::default();
        self.locate_in(&mut location, &self.stem(prefix)?, key)?;
        Ok(location)
    }

    /// Fills an empty location. Every call does this, and moving a key costs about as much as making it.
    #[inline]
    pub(crate) fn locate_in(
        &self,
        location: &mut Location,
        stem: &[u8],
        key: &TaggedKey,
    ) -> Result<(), Error> {
        location.key.extend_from_slice(stem);
        location.key.extend_from_slice(key.key.bytes()?);
        if key.tags.is_empty() {
            return Ok(());
        }
        // Each may bring a reset tag. Growing later would take the allocator's lock.
        location.tags = Vec::with_capacity(2 * key.tags.len().min(MAX_TAGS));
        for tag in &key.tags {
            location.add_tag(self.tag(tag)?);
            if location.tags.len() > MAX_TAGS {
                let message = format!("an entry can have at most {MAX_TAGS} tags");
                return Err(Error::invalid_input(message));
            }
        }
        let resets = location
            .tags
            .iter()
            .filter_map(|tag| self.reset_tag_of(tag));
        for reset in resets.map(RedisKey::from).collect::<SmallVec<[_; 2]>>() {
            location.add_tag(reset);
        }
        Ok(())
    }

    /// The key of the list of dependencies that these entries share. It is under their prefix, so that `clear`
    /// removes it with them. No entry's key starts with `^`.
    pub(crate) fn list_of<'k>(&self, entries: impl Iterator<Item = &'k RedisKey>) -> RedisKey {
        let mut entries = entries.peekable();
        let mut key = entries
            .peek()
            .map(|first| self.stem_of(first))
            .unwrap_or_default();
        let hash = entries
            .map(|entry| xxh3_128(entry))
            .fold(0, u128::wrapping_add);
        key.push(b'^');
        text::hex_into(&mut key, &hash.to_be_bytes());
        key
    }

    /// What operators call the prefix, in statistics, controls and limits.
    pub(crate) fn name_of<'a>(&self, prefix: Prefix<'a>) -> Cow<'a, str> {
        match prefix {
            Prefix::Named(name) => name.into(),
            Prefix::OfFunction(path, _) => {
                let stem = self.stem(prefix).unwrap_or_default();
                self.prefix_of(&stem).unwrap_or(path).to_owned().into()
            }
        }
    }

    /// The prefix in an entry's key, as it is written there. A tag has none.
    pub(crate) fn prefix_of<'k>(&self, key: &'k [u8]) -> Option<&'k str> {
        let rest = key.strip_prefix(&*self.entries)?;
        str::from_utf8(rest.split(|byte| *byte == b':').next()?).ok()
    }

    /// The narrowest stem that covers a key: its prefix's for an entry, that of all tags for a tag.
    pub(crate) fn stem_of(&self, key: &[u8]) -> RedisKey {
        match self.prefix_of(key) {
            Some(prefix) => [&self.entries, prefix.as_bytes(), b":"].concat().into(),
            None => self.tags(),
        }
    }
}

#[cold]
fn invalid_prefix(name: &str) -> Error {
    Error::invalid_input(format!(
        "invalid prefix {name:?}: it can't be empty or hold a `:` (use `.`)"
    ))
}
