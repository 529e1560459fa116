//! Values of recursive calls that Redis didn't get, kept until the outermost of those calls ends.
//!
//! A value isn't stored if one that it was built from wasn't. So once one level of a recursion is left out, all those
//! above it are, and a function that calls itself twice would take exponential time.

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{key::RedisKey, protocol::Encoding};

/// Further values aren't kept.
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Repeats(Mutex<KeptEntries>);

#[derive(Default)]
struct KeptEntries {
    by_name: HashMap<(RedisKey, Encoding), Bytes>,
    bytes: usize,
}

impl Repeats {
    pub(super) fn get(&self, key: &RedisKey, encoding: Encoding) -> Option<Bytes> {
        self.0.lock().by_name.get(&(key.clone(), encoding)).cloned()
    }

    pub(super) fn keep(&self, key: &RedisKey, encoding: Encoding, entry: Bytes) {
        let kept = &mut *self.0.lock();
        kept.bytes += key.len() + entry.len() + size_of::<(RedisKey, Encoding, Bytes)>();
        if kept.bytes <= MAX_BYTES {
            kept.by_name.insert((key.clone(), encoding), entry);
        }
    }
}
