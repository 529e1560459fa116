//! A flag for each key, in a table of fixed size.

use std::{
    hash::BuildHasher,
    iter,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

const FLAGS: usize = 1 << 16;

/// Keys may share a flag, so one that is raised by mistake must cost only speed.
#[derive(Default)]
pub(super) struct KeyFlags {
    /// Made when the first is raised.
    flags: OnceLock<Box<[AtomicBool]>>,
    hasher: foldhash::fast::RandomState,
}

impl KeyFlags {
    /// Whether it was down.
    pub(super) fn raise(&self, key: &[u8]) -> bool {
        let all_down = || iter::repeat_with(AtomicBool::default).take(FLAGS).collect();
        let flag = &self.flags.get_or_init(all_down)[self.place(key)];
        // Read first, because a needless write would slow the other threads.
        !flag.load(Relaxed) && !flag.swap(true, Relaxed)
    }

    pub(super) fn lower(&self, key: &[u8]) {
        if let Some(flags) = self.flags.get() {
            flags[self.place(key)].store(false, Relaxed);
        }
    }

    #[inline]
    pub(super) fn is_raised(&self, key: &[u8]) -> bool {
        let flags = self.flags.get();
        flags.is_some_and(|flags| flags[self.place(key)].load(Relaxed))
    }

    #[expect(
        clippy::cast_possible_truncation,
        reason = "any bits of a hash will do"
    )]
    fn place(&self, key: &[u8]) -> usize {
        self.hasher.hash_one(key) as usize % FLAGS
    }
}
