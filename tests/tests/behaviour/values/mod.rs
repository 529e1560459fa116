//! How values are encoded, and what happens when their type changes.

mod codecs;
mod lossy_types;
mod round_trips;
mod shapes;
mod stored_format;
mod versions;
