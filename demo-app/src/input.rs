//! Checks on what users type.

use std::ops::RangeInclusive;

/// At four bytes each, this many characters fit the library's limit of 256 bytes for an id.
const LONGEST_TEXT: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            problem: problem.into(),
        }
    }
}

/// One short line of text, without the spaces around it.
pub fn text<'a>(field: &str, typed: &'a str) -> Result<&'a str, Invalid> {
    let text = typed.trim();
    if !(1..=LONGEST_TEXT).contains(&text.chars().count()) {
        let problem = format!("must be 1 to {LONGEST_TEXT} characters");
        return Err(Invalid::new(field, problem));
    }
    if text.contains(char::is_control) {
        let problem = "must not contain line breaks or control characters";
        return Err(Invalid::new(field, problem));
    }
    Ok(text)
}

pub fn number(field: &str, value: i64, allowed: RangeInclusive<u32>) -> Result<u32, Invalid> {
    let (least, most) = allowed.into_inner();
    match u32::try_from(value) {
        Ok(number) if (least..=most).contains(&number) => Ok(number),
        _ => Err(Invalid::new(
            field,
            format!("must be from {least} to {most}"),
        )),
    }
}
