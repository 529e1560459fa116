//! Entries that go when a tag or another entry does.

mod cascade;
mod costs;
mod depends_on;
mod expected;
mod foreign_keys;
mod new_tags;
mod tag_lists;
mod tags;
mod value_tags;
