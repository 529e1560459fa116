//! The tokens of leases and tags.

use std::time::Duration;

/// Names one lease, or one life of a tag. Never made twice.
///
/// A lease's token is a "tentative" bit, 63 random bits, and a time in microseconds. Only a tag's time is read.
/// A strict cache writes the server's era over the first half of that time, and a lease beside a value writes
/// that value's [`ShortName`] over the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Token(pub(crate) [u8; 16]);

/// 32 of the random bits of a value's token. A reload overwrites that token with its lease's, and other entries
/// may depend on the value meanwhile. So the lease's token carries these bits on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ShortName(u32);

/// For a strict cache, the two marks of the era of the key's server. New tokens get the first, and one with neither
/// counts as absent.
pub(crate) type EraBits = Option<[u32; 2]>;

const TENTATIVE: u64 = 1 << 63;
const LAST_QUARTER: u64 = u32::MAX as u64;

impl Token {
    /// For a value that isn't in Redis, and is only shared in the process.
    pub(crate) const NONE: Self = Self([0; 16]);

    pub(crate) fn new(random: u64, micros: u64) -> Self {
        Self::from_halves(random & !TENTATIVE, micros)
    }

    /// Marks a lease that a batch may let go unused, in order to wait for an earlier key.
    pub(crate) fn tentative(self) -> Self {
        let (origin, rest) = self.halves();
        Self::from_halves(origin | TENTATIVE, rest)
    }

    pub(crate) fn is_tentative(self) -> bool {
        self.halves().0 & TENTATIVE != 0
    }

    /// Marks it as written in this era of its server.
    pub(crate) fn in_era(self, era: u32) -> Self {
        let (origin, rest) = self.halves();
        Self::from_halves(origin, u64::from(era) << 32 | rest & LAST_QUARTER)
    }

    #[inline]
    pub(crate) fn is_of(self, era: EraBits) -> bool {
        era.is_none_or(|marks| marks.iter().any(|mark| self == self.in_era(*mark)))
    }

    /// The token in a tag's key, if it has one that counts.
    #[inline]
    pub(crate) fn of_tag(bytes: &[u8], era: EraBits) -> Option<Self> {
        // The application may have a key of the same name. `store/lua/tag_key.lua` has the same rule.
        let is_printable = |byte: u8| !byte.is_ascii_control() || b"\t\n\r".contains(&byte);
        let is_text = str::from_utf8(bytes).is_ok_and(|text| text.bytes().all(is_printable));
        Some(Self(bytes.try_into().ok()?)).filter(|token| !is_text && token.is_of(era))
    }

    /// Makes sure that it isn't text, so that [`of_tag`](Self::of_tag) takes it.
    pub(crate) fn for_tag(mut self) -> Self {
        self.0[1] = 0xff;
        self
    }

    /// Marks a lease as the one beside this value.
    pub(crate) fn beside(self, value: ShortName) -> Self {
        let (origin, rest) = self.halves();
        Self::from_halves(origin, rest & !LAST_QUARTER | u64::from(value.0))
    }

    #[expect(clippy::cast_possible_truncation, reason = "32 bits are taken")]
    pub(crate) fn short_name(self) -> ShortName {
        ShortName(self.halves().0 as u32)
    }

    /// What [`beside`](Self::beside) wrote. A takeover changes it, which only makes the value's dependents miss.
    #[expect(clippy::cast_possible_truncation, reason = "32 bits are taken")]
    pub(super) fn name_of_old_value(self) -> ShortName {
        ShortName(self.halves().1 as u32)
    }

    /// Whether this tag's token is surely older than `age`. `now` is the last 32 bits of its server's
    /// clock in microseconds. Those repeat every 71 minutes, so an old token may pass for a young one.
    #[expect(
        clippy::cast_possible_truncation,
        reason = "only the last 32 bits count"
    )]
    pub(crate) fn is_older_than(self, age: Duration, now: u32) -> bool {
        // The token's time is rounded up, and after a failover it may be from a clock that ran ahead.
        const FROM_THE_FUTURE: u32 = u32::MAX - 60_000_000;
        let micros = now.wrapping_sub(self.halves().1 as u32);
        micros < FROM_THE_FUTURE && Duration::from_micros(micros.into()) > age
    }

    /// The token with which a waiter takes over this slow load.
    ///
    /// It keeps the first half, which is all that a store checks. So either load may store, and a body
    /// that always outlasts `max_wait` still gets cached. It also keeps the era.
    pub(crate) fn successor(self, ShortName(random): ShortName) -> Self {
        let (origin, rest) = self.halves();
        let next = rest.wrapping_add(u64::from(random) % LAST_QUARTER + 1);
        Self::from_halves(origin, rest & !LAST_QUARTER | next & LAST_QUARTER)
    }

    /// Whether one is the other, or came from it by takeovers.
    pub(crate) fn has_origin_of(self, other: Self) -> bool {
        self.halves().0 == other.halves().0
    }

    fn from_halves(first: u64, second: u64) -> Self {
        Self((u128::from(first) << 64 | u128::from(second)).to_be_bytes())
    }

    #[expect(clippy::cast_possible_truncation, reason = "each half is 64 bits")]
    fn halves(self) -> (u64, u64) {
        let whole = u128::from_be_bytes(self.0);
        ((whole >> 64) as u64, whole as u64)
    }
}

impl From<ShortName> for Token {
    fn from(name: ShortName) -> Self {
        Self::from_halves(name.0.into(), 0)
    }
}
