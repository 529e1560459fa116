//! The date that a pattern prints, and the proof that it never comes round again.

use jiff::{Timestamp, fmt::strtime};

use crate::Error;

/// What a `strftime` directive tells about the time.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Field {
    Year,
    Quarter,
    Month,
    Day,
    DayOfYear,
    Week,
    IsoYear,
    IsoWeek,
    Weekday,
    Hour,
    Minute,
    Second,
}

impl Field {
    /// Only directives of a fixed width: with `%-m%-d`, 11 January and 1 November would print alike.
    fn printed_by(directive: char) -> Option<&'static [Self]> {
        Some(match directive {
            'Y' | 'y' => &[Self::Year],
            'q' => &[Self::Quarter],
            'm' | 'b' => &[Self::Month],
            'd' => &[Self::Day],
            'j' => &[Self::DayOfYear],
            'U' | 'W' => &[Self::Week],
            'G' | 'g' => &[Self::IsoYear],
            'V' => &[Self::IsoWeek],
            'u' | 'w' | 'a' => &[Self::Weekday],
            'H' => &[Self::Hour],
            'M' => &[Self::Minute],
            'S' => &[Self::Second],
            'F' => &[Self::Year, Self::Month, Self::Day],
            'R' => &[Self::Hour, Self::Minute],
            'T' => &[Self::Hour, Self::Minute, Self::Second],
            _ => return None,
        })
    }

    /// The fields of which one must be printed too, and the complaint if none is.
    fn needs(self) -> Option<(&'static [Self], &'static str)> {
        Some(match self {
            Self::Year | Self::IsoYear => return None,
            Self::Quarter => (&[Self::Year], "a quarter without its year (%Y)"),
            Self::Month => (&[Self::Year], "a month without its year (%Y)"),
            Self::Day => (&[Self::Month], "a day without its month (%m)"),
            Self::DayOfYear => (&[Self::Year], "a day without its year (%Y)"),
            Self::Week => (&[Self::Year], "a week without its year (%Y)"),
            Self::IsoWeek => (&[Self::IsoYear], "an ISO week without its ISO year (%G)"),
            Self::Weekday => (
                &[Self::Week, Self::IsoWeek, Self::Day, Self::DayOfYear],
                "a weekday without its week (%V) or day (%d)",
            ),
            Self::Hour => (
                &[Self::Day, Self::DayOfYear, Self::Weekday],
                "an hour without its day (%d)",
            ),
            Self::Minute => (&[Self::Hour], "a minute without its hour (%H)"),
            Self::Second => (&[Self::Minute], "a second without its minute (%M)"),
        })
    }

    /// It changes only when the wall clock reaches a multiple of so many seconds.
    fn step(self) -> i64 {
        match self {
            Self::Second => 1,
            Self::Minute => 60,
            Self::Hour => 3600,
            _ => 86_400,
        }
    }
}

/// All the `{date:…}` placeholders of one pattern.
#[derive(Clone, Debug, Default)]
pub(super) struct DateFormat {
    placeholders: Vec<String>,
    /// Their directives alone, so that other punctuation keeps the same counter.
    directives: String,
    fields: Vec<Field>,
}

impl DateFormat {
    /// Adds a placeholder, and gives its place among those that [`print`](Self::print) returns.
    pub(super) fn add(&mut self, format: &str) -> Result<usize, String> {
        let known = self.fields.len();
        let mut rest = format.chars();
        while rest.any(|c| c == '%') {
            let start = rest.as_str();
            let directive = match rest.next() {
                Some('%') => continue,
                Some('^') => rest.next(),
                other => other,
            };
            let spelling = start.strip_suffix(rest.as_str()).unwrap_or_default();
            let fields = directive.and_then(Field::printed_by).ok_or_else(|| {
                format!(
                    "`%{spelling}` isn't supported; use the fixed-width directives \
                     %Y %y %q %m %b %d %j %U %W %G %g %V %u %w %a %H %M %S %F %R %T"
                )
            })?;
            self.fields.extend(fields);
            self.directives.extend(["%", spelling]);
        }
        if self.fields.len() == known {
            return Err(format!(
                "`{{date:{format}}}` prints no date; write it as in `{{date:%Y%m%d}}`"
            ));
        }
        self.placeholders.push(format.to_owned());
        Ok(self.placeholders.len() - 1)
    }

    /// Once this holds, each printed date covers one unbroken stretch of the wall clock.
    pub(super) fn check_never_repeats(&self) -> Result<(), String> {
        let mut needs = self.fields.iter().filter_map(|field| field.needs());
        match needs.find(|(any_of, _)| !any_of.iter().any(|f| self.fields.contains(f))) {
            Some((_, complaint)) => Err(format!("it prints {complaint}, so numbers would repeat")),
            None => Ok(()),
        }
    }

    /// The grid, in seconds, on which the printed date changes. `None` without a date.
    pub(super) fn step(&self) -> Option<i64> {
        self.fields.iter().map(|field| field.step()).min()
    }

    /// Each placeholder's text when the wall clock shows `wall` seconds since 1970.
    pub(super) fn print(&self, wall: i64) -> Result<Vec<String>, Error> {
        self.placeholders.iter().map(|f| print(f, wall)).collect()
    }

    /// Names the counter of that time: the printed date without punctuation.
    pub(super) fn label(&self, wall: i64) -> Result<String, Error> {
        let mut label = print(&self.directives, wall)?;
        label.retain(|c| c.is_ascii_alphanumeric());
        Ok(label)
    }
}

fn print(format: &str, wall: i64) -> Result<String, Error> {
    Timestamp::from_second(wall)
        .and_then(|time| strtime::format(format, time))
        .map_err(|cause| Error::invalid_input(format!("can't print the date: {cause}")))
}
