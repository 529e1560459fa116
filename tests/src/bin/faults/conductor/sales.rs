//! One sale after another, each audited unless Redis lost some of its writes.

use cache_runtime::{
    Cache, Error,
    stock::{Sale, Stock},
};

use crate::{
    client,
    events::Audit,
    time::{self, MS, Micros},
};

const RESTOCK: u64 = 60;
const PATIENCE: Micros = 30_000 * MS;

pub struct Sales {
    stock: Stock,
    generation: u64,
    supplied: u64,
}

impl Sales {
    pub fn new(url: &str) -> Self {
        Self {
            stock: client::stock(&Cache::new(url).unwrap()),
            generation: 0,
            supplied: 0,
        }
    }

    pub async fn open_next(&mut self, units: u64) {
        (self.generation, self.supplied) = (self.generation + 1, units);
        let sale = Sale::new(self.generation, units);
        persist(async || self.stock.open(&sale).await).await;
    }

    pub async fn restock(&mut self) {
        let request = format!("{}-{}", self.generation, self.supplied);
        persist(async || self.stock.restock_once(RESTOCK, &request).await).await;
        self.supplied += RESTOCK;
    }

    /// Closes the sale, and lets the workers finish it.
    pub async fn audit(&self) -> Audit {
        persist(async || self.stock.close().await).await;
        let deadline = time::now() + PATIENCE;
        loop {
            let counts = persist(async || self.stock.counts().await).await;
            let counts = counts.filter(|counts| counts.generation == self.generation);
            let (remaining, held, sold) =
                counts.map_or((0, 0, 0), |c| (c.remaining, c.held, c.sold));
            if held == 0 || time::now() > deadline {
                return Audit {
                    generation: self.generation,
                    supplied: self.supplied,
                    remaining,
                    held,
                    sold,
                };
            }
            time::sleep(10 * MS).await;
        }
    }
}

/// Tries until Redis has got over the last fault.
async fn persist<T>(call: impl AsyncFn() -> Result<T, Error>) -> T {
    let deadline = time::now() + PATIENCE;
    loop {
        match call().await {
            Ok(answer) => return answer,
            Err(error) => assert!(time::now() < deadline, "the sale is stuck: {error}"),
        }
        time::sleep(10 * MS).await;
    }
}
