//! The worlds that the search has been to.

use std::hash::{Hash, Hasher};

use foldhash::HashMap;

use super::world::{Tally, World};

/// Only a digest is kept of each world. Among a million, the chance that two have the same is about one
/// in thirty million.
#[derive(Default)]
pub(super) struct Visited(HashMap<u64, Vec<Tally>>);

impl Visited {
    /// Whether the world has to be searched.
    ///
    /// It needn't be if the same was reached with no other disturbances and no more loads allowed: every
    /// run that goes on from here can go on from there, and breaks a promise there if it does here.
    pub(super) fn insert(&mut self, world: &World) -> bool {
        let mut digest = Digest(0);
        World {
            tally: Tally::default(),
            ..*world
        }
        .hash(&mut digest);
        let (tallies, new) = (self.0.entry(digest.finish()).or_default(), world.tally);
        let is_covered = tallies.iter().any(|old| {
            let mut loads = old.loads_left.iter().zip(new.loads_left);
            old.happened & !new.happened == 0 && loads.all(|(old, new)| *old <= new)
        });
        if !is_covered {
            tallies.push(new);
        }
        !is_covered
    }
}

/// Hashing is most of the search, and the usual hashers are slow in a debug build.
struct Digest(u64);

impl Hasher for Digest {
    fn write_u64(&mut self, word: u64) {
        let product = (self.0 ^ word ^ 0x2545_f491_4f6c_dd1d).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = product ^ (product >> 29);
    }

    fn write_u8(&mut self, byte: u8) {
        self.write_u64(byte.into());
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn write(&mut self, mut bytes: &[u8]) {
        while let [a, b, c, d, rest @ ..] = bytes {
            self.write_u64(u32::from_le_bytes([*a, *b, *c, *d]).into());
            bytes = rest;
        }
        for byte in bytes {
            self.write_u8(*byte);
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
