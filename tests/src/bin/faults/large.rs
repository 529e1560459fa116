//! The values of the large tables: a row, and a long text that follows from it.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::rows::{Row, Table, Value};

/// By the row's id.
const SIZES: [usize; 3] = [100_000, 400_000, 1_500_000];

pub const LARGEST: Row = Row(Table::Large, 2);

/// What a value with the wrong text reads as. No row reaches this version, so the checker reports it.
const GARBLED: u64 = u64::MAX;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LargeValue {
    pub value: Value,
    pub text: String,
}

impl LargeValue {
    pub fn of(value: Value) -> Self {
        let text = text_of(value);
        Self { value, text }
    }

    pub fn checked(self) -> Value {
        let Self { mut value, text } = self;
        if text != text_of(value) {
            value.version = GARBLED;
        }
        value
    }
}

/// Each kilobyte names its value and its place, so that a part of another value or a moved part shows.
fn text_of(Value { row, version }: Value) -> String {
    // The cache sends a key's reads by the size that it last saw, so some keys must change size.
    let is_small = row.1 == 0 && version % 3 == 2;
    let size = if is_small {
        1
    } else {
        SIZES[usize::from(row.1)]
    };
    let (mut text, filler) = (String::with_capacity(size), ".".repeat(1000));
    while text.len() < size {
        let place = text.len();
        write!(text, "{row:?} {version} {place}{filler}").unwrap();
    }
    text
}
