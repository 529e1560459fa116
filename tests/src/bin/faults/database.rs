//! The source of truth, which all processes share.

use std::{
    collections::HashMap,
    error::Error,
    fs::File,
    io::{Seek, Write},
    path::Path,
};

use cache_runtime::serial::Checkpoint;

use crate::rows::{Row, Value};

/// A number kept as a file's length. An append is atomic, so there is no lock for a frozen process to hold.
pub struct Counter(File);

impl Counter {
    pub fn open(folder: &Path, name: &str) -> Self {
        let file = File::options()
            .create(true)
            .append(true)
            .open(folder.join(name));
        Self(file.unwrap())
    }

    pub fn get(&self) -> u64 {
        self.0.metadata().unwrap().len()
    }

    /// Gives the number that this addition made.
    pub fn add(&self, amount: u64) -> u64 {
        let mut file = &self.0;
        file.write_all(&vec![0; amount.try_into().unwrap()])
            .unwrap();
        file.stream_position().unwrap()
    }
}

#[async_trait::async_trait]
impl Checkpoint for Counter {
    async fn reserve(
        &self,
        _: &str,
        above: u64,
        count: u64,
    ) -> Result<u64, Box<dyn Error + Send + Sync>> {
        Ok(self.add(above.saturating_sub(self.get()) + count))
    }
}

pub struct Database(HashMap<Row, Counter>);

impl Database {
    pub fn open(folder: &Path) -> Self {
        let open = |row: Row| (row, Counter::open(folder, &row.entry_key()));
        Self(Row::all().map(open).collect())
    }

    pub fn select(&self, row: Row) -> Value {
        Value {
            row,
            version: self.0[&row].get(),
        }
    }

    pub fn commit(&self, row: Row) -> Value {
        Value {
            row,
            version: self.0[&row].add(1),
        }
    }
}
