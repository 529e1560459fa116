//! Durations as people type them.

use std::time::Duration;

use syn::{BinOp, Error, Expr, Lit, UnOp};

use crate::{parse::Given, tokens};

const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

pub(crate) enum Time {
    Fixed(Duration),
    /// A `Duration` that is known only at run time.
    Computed(Expr),
}

impl Time {
    pub(super) fn new(given: Given<Expr>) -> syn::Result<Self> {
        let refuse = |problem: &str| {
            let forms = "write seconds as in `300`, a text as in `\"500ms\"`, `\"5m\"` or `\"1h30m\"`, or a `Duration`";
            Error::new_spanned(
                &given.value,
                format!("invalid `{}`: {problem}; {forms}", given.name),
            )
        };
        let text = match (
            tokens::literal(&given.value),
            tokens::ungrouped(&given.value),
        ) {
            (Some(Lit::Str(text)), _) => text.value(),
            // `5m` is a literal with a suffix, and reads as it looks.
            (Some(Lit::Int(number)), _) if number.suffix().starts_with(['u', 'i']) => {
                number.base10_digits().into()
            }
            (Some(Lit::Int(number)), _) => format!("{}{}", number.base10_digits(), number.suffix()),
            (Some(_), _) => return Err(refuse("it is neither a whole number nor a text")),
            (_, Expr::Unary(unary)) if matches!(unary.op, UnOp::Neg(_)) => {
                return Err(refuse("it is negative"));
            }
            (_, other) => match arithmetic(other) {
                Some(seconds) => seconds.to_string(),
                None => return Ok(Self::Computed(given.value)),
            },
        };
        if text
            .split(|c: char| !c.is_alphabetic())
            .any(|unit| unit == "M")
        {
            let message = format!(
                "invalid `{}`: `M` could mean minutes or months, so write `min` or `months`",
                given.name
            );
            return Err(Error::new_spanned(&given.value, message));
        }
        match parse(&text) {
            Err(problem) => Err(refuse(&problem)),
            Ok(duration) if duration > CENTURY => Err(refuse("it is over 100 years")),
            Ok(duration) if duration.subsec_nanos() % 1_000_000 != 0 => {
                Err(refuse("Redis counts in whole milliseconds"))
            }
            Ok(duration) => Ok(Self::Fixed(duration)),
        }
    }

    /// For an option that would do nothing at zero.
    pub(super) fn above_zero(given: Given<Expr>, advice: &str) -> syn::Result<Self> {
        let zero = Error::new_spanned(
            &given.value,
            format!("`{}` can't be zero; {advice}", given.name),
        );
        match Self::new(given)? {
            Self::Fixed(Duration::ZERO) => Err(zero),
            time => Ok(time),
        }
    }
}

/// The value of sums and products of whole numbers, such as `60 * 60`.
fn arithmetic(expression: &Expr) -> Option<u128> {
    match tokens::ungrouped(expression) {
        Expr::Paren(inner) => arithmetic(&inner.expr),
        Expr::Binary(binary) => {
            let (left, right) = (arithmetic(&binary.left)?, arithmetic(&binary.right)?);
            match binary.op {
                BinOp::Add(_) => left.checked_add(right),
                BinOp::Sub(_) => left.checked_sub(right),
                BinOp::Mul(_) => left.checked_mul(right),
                BinOp::Div(_) => left.checked_div(right),
                _ => None,
            }
        }
        other => match tokens::literal(other)? {
            // `5m * 2` would otherwise be ten seconds.
            Lit::Int(number) if number.suffix().is_empty() => number.base10_parse().ok(),
            _ => None,
        },
    }
}

fn parse(text: &str) -> Result<Duration, String> {
    if let Ok(seconds) = text.trim().parse() {
        return Ok(Duration::from_secs(seconds));
    }
    humantime::parse_duration(&text.trim().to_lowercase()).map_err(|error| match error {
        humantime::DurationError::UnknownUnit { unit, .. } if !unit.is_empty() => {
            format!("`{unit}` isn't a unit of time")
        }
        _ => format!("{text:?} isn't a duration"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        let five_minutes = [
            "5m",
            "5 min",
            "5 MIN",
            " 5 Minutes ",
            "300",
            "300s",
            "300 sec",
            "4m60s",
            "4m 60s",
            "300000ms",
        ];
        for text in five_minutes {
            assert_eq!(parse(text), Ok(Duration::from_mins(5)), "{text:?}");
        }
        assert_eq!(parse("1.5h"), Ok(Duration::from_mins(90)));
        for text in ["", "m", "5 parsecs", "-5s", "1h30", "1,5h", "5:00"] {
            assert!(parse(text).is_err(), "{text:?}");
        }
    }
}
