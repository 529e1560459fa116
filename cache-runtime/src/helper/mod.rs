//! What the serial, stock and code helpers share.

pub(crate) mod clock;
pub(crate) mod durability;
#[cfg(any(feature = "codes", feature = "serial"))]
pub(crate) mod numbers;
#[cfg(any(feature = "serial", feature = "stock"))]
pub(crate) mod once;

use crate::{
    Error,
    key::RedisKey,
    key::{Keyspace, text},
};

/// The longest name, scope, buyer, recipient or request id, in bytes.
pub(crate) const MAX_ID: usize = 256;

/// Refuses an empty or overlong id. `what` names it in the error; the id itself may be personal.
pub(crate) fn check_id(what: &str, id: &str) -> Result<(), Error> {
    match id.len() {
        0 => Err(Error::invalid_input(format!("the {what} is empty"))),
        1..=MAX_ID => Ok(()),
        length => Err(Error::invalid_input(format!(
            "the {what} is {length} bytes long; the limit is {MAX_ID}"
        ))),
    }
}

/// `[<namespace>:]<area>:{<part>:<part>…}`. Keys that start with it share a cluster slot.
pub(crate) fn slot_stem(keyspace: &Keyspace, area: &str, parts: &[&str]) -> RedisKey {
    let mut stem = keyspace.area(area);
    for (index, part) in parts.iter().enumerate() {
        stem.push(if index == 0 { b'{' } else { b':' });
        text::escape_into(&mut stem, part);
    }
    stem.push(b'}');
    stem
}

/// Lets a script recognise a command that it has already carried out.
pub(crate) fn new_request_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}
