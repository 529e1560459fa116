//! Which date Redis's clock shows.
//!
//! A script knows the time but no time zones. So the client guesses the date and sends the span in
//! which that guess holds. The script counts only inside the span, and otherwise tells the time.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use jiff::{
    Timestamp,
    fmt::temporal::DateTimeParser,
    tz::{TimeZone, TimeZoneTransition},
};
use parking_lot::Mutex;

use super::date::DateFormat;
use crate::{Error, ErrorKind};

const HOUR: i64 = 3600;

/// One printed date, and so one counter. Times are seconds since 1970.
#[derive(Debug)]
pub(super) struct Period {
    /// When the date is sure to be this one. It may be so again after the clocks go back.
    pub(super) span: Range<i64>,
    /// When its counter can go. `None` for a pattern without a date.
    pub(super) expiry: Option<i64>,
    pub(super) label: String,
    pub(super) dates: Vec<String>,
}

pub(super) struct Calendar {
    format: DateFormat,
    zone: TimeZone,
    /// Redis's time when a command arrives, less ours when we send it, in milliseconds.
    skew: AtomicI64,
    latest: Mutex<Option<Arc<Period>>>,
}

impl Calendar {
    pub(super) fn new(format: DateFormat, zone: TimeZone) -> Self {
        Self {
            format,
            zone,
            skew: AtomicI64::new(0),
            latest: Mutex::new(None),
        }
    }

    /// The period in which a command sent now will probably arrive.
    pub(super) fn guess(&self) -> Result<Arc<Period>, Error> {
        let now = Timestamp::now().as_millisecond();
        self.at(now.saturating_add(self.skew.load(Relaxed)) / 1000)
    }

    /// Learns that a command sent at `sent` arrived at `arrived` milliseconds on Redis's clock.
    pub(super) fn correct(&self, sent: Timestamp, arrived: i64) {
        let skew = arrived.saturating_sub(sent.as_millisecond());
        self.skew.store(skew, Relaxed);
    }

    pub(super) fn at(&self, time: i64) -> Result<Arc<Period>, Error> {
        let mut latest = self.latest.lock();
        if let Some(period) = latest.as_ref().filter(|p| p.span.contains(&time)) {
            return Ok(Arc::clone(period));
        }
        Ok(Arc::clone(latest.insert(Arc::new(self.work_out(time)?))))
    }

    fn work_out(&self, time: i64) -> Result<Period, Error> {
        let Some(step) = self.format.step() else {
            return Ok(Period {
                span: 0..i64::MAX,
                expiry: None,
                label: "all".to_owned(),
                dates: Vec::new(),
            });
        };
        let (offset, steady) = self.offset_at(time)?;
        let wall = time + offset;
        let label = self.format.label(wall)?;
        let is_same = |wall| self.format.label(wall).is_ok_and(|other| other == label);
        let mut start = wall - wall.rem_euclid(step);
        let mut end = start + step;
        while is_same(start - step) {
            start -= step;
        }
        while is_same(end) {
            end += step;
        }
        // A date comes back when the clocks do, or with a change of zone or of server, and must find
        // its counter. Counters of minutes and seconds are too many to keep for as long.
        let margin = if step < HOUR { 3 * HOUR } else { 48 * HOUR };
        Ok(Period {
            span: steady.start.max(start - offset)..steady.end.min(end - offset),
            expiry: Some(end - offset + margin),
            dates: self.format.print(wall)?,
            label,
        })
    }

    /// The zone's offset from UTC, and the span between the changes of offset around `time`.
    fn offset_at(&self, time: i64) -> Result<(i64, Range<i64>), Error> {
        let instant = Timestamp::from_second(time).map_err(|cause| {
            let message = format!("Redis's clock shows an impossible time: {cause}");
            Error::new(ErrorKind::UnexpectedReply, message)
        })?;
        // `preceding` leaves out a change at the very instant that it is given.
        let just_after = instant.checked_add(Duration::from_secs(1));
        let when = |change: TimeZoneTransition<'_>| change.timestamp().as_second();
        let last = self.zone.preceding(just_after.unwrap_or(instant)).next();
        let next = self.zone.following(instant).next();
        let steady = last.map_or(i64::MIN, when)..next.map_or(i64::MAX, when);
        Ok((self.zone.to_offset(instant).seconds().into(), steady))
    }
}

pub(super) fn parse_zone(text: &str) -> Result<TimeZone, Error> {
    let name = text.trim();
    let zone = if name.starts_with(['+', '-']) || name.contains(',') {
        DateTimeParser::new().parse_time_zone(name)
    } else {
        // That parser would take `UTC+8` for a POSIX rule, which means eight hours *behind* UTC.
        TimeZone::get(name)
    };
    zone.map_err(|cause| {
        Error::invalid_input(format!(
            "invalid time zone {text:?}: use a name such as Asia/Shanghai or an offset such as +08:00 ({cause})"
        ))
    })
}

#[cfg(test)]
mod tests;
