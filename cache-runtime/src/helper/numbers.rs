//! Digits, limits and times, for serial numbers and verification codes.

use std::{fmt::Debug, ops::RangeInclusive, time::Duration};

use rand::RngExt;

use crate::{Error, connection::Connection};

/// Redis counts in milliseconds, and nothing is kept for ever.
pub(crate) const LIFETIMES: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_hours(24 * 3660);

/// Refuses a quantity or a setting that is out of range.
pub(crate) fn check_range<T: PartialOrd + Debug>(
    what: &str,
    value: &T,
    range: &RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(value) {
        return Ok(());
    }
    let (least, most) = (range.start(), range.end());
    Err(Error::invalid_input(format!(
        "{what} is {value:?}; it must be from {least:?} to {most:?}"
    )))
}

/// Uniform digits from a cryptographic generator, which the operating system seeds.
pub(crate) fn random_digits(count: usize) -> impl Iterator<Item = char> {
    let mut generator = rand::rng();
    (0..count).map(move |_| generator.random_range('0'..='9'))
}

/// How long a script remembers a request id: longer than the connection can go on re-sending it.
pub(crate) fn request_memory(connection: &Connection) -> Duration {
    (connection.timeout() * 30).max(Duration::from_secs(15))
}
