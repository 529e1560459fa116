//! Entries that go when a tag or another entry does.

mod cascade;
mod tags;
mod value_tags;
