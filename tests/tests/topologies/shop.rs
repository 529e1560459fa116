//! A database in which every price is the same number, and which counts the rows that it reads.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst},
};

use cache_runtime::{
    Cache, redis_cache, redis_put,
    stock::{Decision, Reservation, Reserve, Status, Stock},
};
use tests::{Cluster, Runs, eventually, until_local};

#[derive(Default)]
pub struct Shop {
    price: AtomicU32,
    reads: Runs,
    reads_seen: AtomicUsize,
}

impl Shop {
    pub fn read(&self) -> u32 {
        self.reads.record();
        self.price.load(SeqCst)
    }

    pub fn write(&self, price: u32) {
        self.price.store(price, SeqCst);
    }

    /// The rows read since this was last asked.
    pub fn new_reads(&self) -> usize {
        let count = self.reads.count();
        count - self.reads_seen.swap(count, SeqCst)
    }

    #[redis_cache(prefix = "price", key = "{id}", cache = cache)]
    pub async fn price(&self, cache: &Cache, id: u32) -> u32 {
        self.read()
    }

    #[redis_cache(prefix = "price", batch = id in ids, key = "{id}", cache = cache)]
    pub async fn prices(&self, cache: &Cache, ids: &[u32]) -> HashMap<u32, u32> {
        ids.iter().map(|id| (*id, self.read())).collect()
    }

    #[redis_put(prefix = "price", key = "{id}", cache = cache)]
    pub async fn set_price(&self, cache: &Cache, id: u32, price: u32) -> u32 {
        self.write(price);
        price
    }

    #[redis_cache(prefix = "label", key = "{name}", tags = ["labels", "name:{name}"], cache = cache)]
    pub async fn label(&self, cache: &Cache, name: &str) -> u32 {
        self.read()
    }

    #[redis_cache(prefix = "near", key = "{id}", tags = ["near"], local = "10m", cache = cache)]
    pub async fn near(&self, cache: &Cache, id: u32) -> u32 {
        self.read()
    }

    /// Reads until a call is served from a local copy.
    pub async fn until_local(&self, cache: &Cache, id: u32) {
        until_local(cache, "near", || self.near(cache, id)).await;
    }

    /// Reads until the local copy has made way for this price.
    pub async fn until_near_is(&self, cache: &Cache, id: u32, price: u32) {
        eventually("the copy is dropped", async || {
            self.near(cache, id).await == price
        })
        .await;
    }

    /// Reads until a call is a hit.
    pub async fn until_hit(&self, cache: &Cache, id: u32) {
        eventually("a call hits", async || {
            self.new_reads();
            self.price(cache, id).await;
            self.new_reads() == 0
        })
        .await;
    }
}

/// The first id whose entry under the prefix is on this node.
pub fn id_on(cluster: &Cluster, prefix: &str, node: usize) -> u32 {
    let is_there = |id: &u32| cluster.owner_of_key(&format!("cache:{prefix}:{id}")) == node;
    (0..1000).find(is_there).unwrap()
}

pub async fn reserve(stock: &Stock, buyer: &str) -> Reservation {
    match stock.reserve(buyer, 1).await {
        Ok(Reserve::Reserved(reservation)) => reservation,
        other => panic!("not reserved: {other:?}"),
    }
}

/// Sells one unit, which a running worker must confirm.
pub async fn sell(stock: &Stock, buyer: &str) {
    let reservation = reserve(stock, buyer).await;
    eventually("the worker confirms it", async || {
        stock.status(reservation.id()).await.unwrap() == Status::Confirmed
    })
    .await;
}

/// Runs a worker that confirms everything for as long as `work` takes, and says how often it did.
pub async fn with_worker(stock: &Stock, work: impl Future) -> usize {
    let runs = Runs::default();
    let confirm = |_| async {
        runs.record();
        anyhow::Ok(Decision::Confirm)
    };
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let work = async {
        work.await;
        drop(stop);
    };
    tokio::join!(stock.worker().run(confirm, stopped), work)
        .0
        .unwrap();
    runs.count()
}
