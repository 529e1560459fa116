//! A bounded set of evictions that forgets nothing: when full, it covers more instead.

use foldhash::HashMap;

use super::Target;
use crate::{connection::RedisKey, key::Keyspace};

/// Every read is compared with every stem, so there are few.
const MAX_STEMS: usize = 256;

/// Each target carries a mark, such as when it was queued. Merged targets keep the latest.
pub(super) struct Backlog<M> {
    keys: HashMap<RedisKey, M>,
    stems: HashMap<RedisKey, M>,
    max_keys: usize,
    keyspace: Keyspace,
}

impl<M: Copy + Ord> Backlog<M> {
    pub(super) fn new(keyspace: Keyspace, max_keys: usize) -> Self {
        Self {
            keys: HashMap::default(),
            stems: HashMap::default(),
            max_keys,
            keyspace,
        }
    }

    pub(super) fn insert(&mut self, target: Target, mark: M) {
        match target {
            Target::Key(key) => merge(&mut self.keys, key, mark),
            Target::Stem(stem) => merge(&mut self.stems, stem, mark),
        }
        if self.keys.len() > self.max_keys {
            for (key, mark) in self.keys.drain() {
                merge(&mut self.stems, self.keyspace.stem_of(&key), mark);
            }
        }
        if self.stems.len() > MAX_STEMS {
            let (entries, tags) = (self.keyspace.entries(), self.keyspace.tags());
            for (stem, mark) in std::mem::take(&mut self.stems) {
                let widest = if stem == tags { stem } else { entries.clone() };
                merge(&mut self.stems, widest, mark);
            }
        }
    }

    /// Removes a target, unless it was marked again after `mark`.
    pub(super) fn remove(&mut self, target: &Target, mark: M) {
        let (map, key) = match target {
            Target::Key(key) => (&mut self.keys, key),
            Target::Stem(stem) => (&mut self.stems, stem),
        };
        if map.get(key).is_some_and(|latest| *latest <= mark) {
            map.remove(key);
        }
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = (Target, M)> {
        let keys = self
            .keys
            .iter()
            .map(|(key, mark)| (Target::Key(key.clone()), *mark));
        keys.chain(
            self.stems
                .iter()
                .map(|(stem, mark)| (Target::Stem(stem.clone()), *mark)),
        )
    }

    pub(super) fn covers(&self, key: &[u8]) -> bool {
        self.keys.contains_key(key) || self.stems.keys().any(|stem| key.starts_with(stem))
    }

    pub(super) fn has_stems(&self) -> bool {
        !self.stems.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.stems.is_empty()
    }
}

fn merge<M: Copy + Ord>(map: &mut HashMap<RedisKey, M>, key: RedisKey, mark: M) {
    map.entry(key)
        .and_modify(|old| *old = mark.max(*old))
        .or_insert(mark);
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: RngSeed::Fixed(6379),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn stays_bounded_and_covers_all_it_was_given(
            max_keys in 0..40_usize,
            keys in vec("app:(tag|cache:[a-z]{1,2}):[a-c:]{0,3}", 0..700),
        ) {
            let mut backlog = Backlog::new(Keyspace::within("app").unwrap(), max_keys);
            for (mark, key) in keys.iter().enumerate() {
                backlog.insert(Target::Key(key.as_bytes().into()), mark);
                prop_assert!(backlog.keys.len() <= max_keys && backlog.stems.len() <= MAX_STEMS);
            }
            prop_assert!(keys.iter().all(|key| backlog.covers(key.as_bytes())));
            prop_assert!(!backlog.covers(b"app:stock:{phone}"), "helpers' keys are never cleared");
        }
    }
}
