//! A table of many values, for floods and large transfers.

use std::{collections::HashMap, convert::Infallible};

use cache_runtime::{Cache, Options, key};
use tests::Runs;

use super::HOUR;

/// The values of one prefix, all of one size, and how often one was loaded.
#[derive(Clone)]
pub struct Table {
    prefix: &'static str,
    size: usize,
    is_local: bool,
    loads: Runs,
}

impl Table {
    pub fn new(prefix: &'static str, size: usize) -> Self {
        Self {
            prefix,
            size,
            is_local: false,
            loads: Runs::default(),
        }
    }

    pub fn local(mut self) -> Self {
        self.is_local = true;
        self
    }

    pub fn loads(&self) -> usize {
        self.loads.count()
    }

    fn load(&self) -> String {
        self.loads.record();
        "x".repeat(self.size)
    }

    pub fn get(&self, cache: &Cache, id: usize) -> impl Future<Output = ()> + Send + use<> {
        let (table, cache) = (self.clone(), cache.clone());
        async move {
            let mut options = Options::new().ttl(HOUR);
            if table.is_local {
                options = options.local(HOUR);
            }
            let load = async || Ok::<_, Infallible>(table.load());
            let Ok(value) = cache
                .get_or_load(table.prefix, key!(id), options, load)
                .await;
            assert_eq!(value.len(), table.size);
        }
    }

    /// Reads the ids as one batch.
    pub async fn get_many(&self, cache: &Cache, ids: impl Iterator<Item = usize>) {
        let ids: Vec<_> = ids.collect();
        let load = async |ids: Vec<usize>| {
            let values = ids.into_iter().map(|id| (id, self.load()));
            Ok::<HashMap<_, _>, Infallible>(values.collect())
        };
        let batch = cache.get_or_load_many(self.prefix, &ids, |id| key!(id), HOUR, load);
        let Ok(values) = batch.await;
        assert_eq!(values.len(), ids.len());
    }
}
