//! The stored format, and every decision about a key, with no I/O and no clock.
//!
//! [`Progress::step`] takes an [`Event`] and gives the key's next [`Action`]. [`next_move`] says which
//! keys of a call act first. The `store` layer only carries the actions out. `docs/architecture.md`
//! explains why the rules keep the promises.

mod action;
mod body;
mod choice;
mod dependency;
mod event;
mod format;
mod head;
mod order;
mod progress;
mod rules;
mod term;
#[cfg(test)]
mod tests;
mod token;

pub(crate) use self::{
    action::{Action, Claim, Part, Served, Settlement},
    body::{FromBody, NewBody, Shape, Sources},
    dependency::{Dependency, DependencyKind, Standing, list_members, list_value},
    event::{BodyEnd, Content, Event, KeyReading, Outcome, TagsRead},
    format::{
        Encoding, Entry, lease_entry, lease_with_older, tag_names, unstored_entry, value_entry,
    },
    head::{HEAD_SIZE, Kind, ServerTime, value_head},
    order::{Move, next_move},
    progress::Progress,
    rules::{Purpose, Rules},
    term::{RENEWAL_ROUND, Term},
    token::{EraBits, Token},
};
