//! Putting the shop together, and taking it down in order.

use std::{
    fs::{self, File},
    io,
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use cache_runtime::Cache;
use tokio::task;

use crate::{
    catalogue::{Catalogue, Products},
    database::Database,
    documents::Documents,
    phone::PhoneCheck,
    redis::Redis,
    sales::{Sales, Workers},
    serials::Serials,
};

/// Above the library's 500 ms, because this Redis waits for the disk at every write.
const REDIS_TIMEOUT: Duration = Duration::from_secs(2);

/// Cheap to clone.
#[derive(Clone)]
pub struct Shop {
    pub cache: Cache,
    pub products: Arc<dyn Products>,
    pub serials: Serials,
    pub sales: Sales,
    pub documents: Documents,
    pub phone_check: PhoneCheck,
}

/// What runs behind a [`Shop`].
pub struct Backstage {
    workers: Workers,
    cache: Cache,
    database: Database,
    _redis: Redis,
}

impl Shop {
    /// Succeeds even if Redis is away: the catalogue works without it, and the rest waits for it.
    pub async fn open(
        data_dir: &Path,
        redis_url: Option<&str>,
    ) -> anyhow::Result<(Self, Backstage)> {
        let unusable = || format!("can't use the data folder {}", data_dir.display());
        let turn = wait_for_turn(data_dir).await.with_context(unusable)?;
        let database = Database::open(&data_dir.join("shop.db"))
            .await
            .with_context(unusable)?;
        let redis = match redis_url {
            Some(url) => Redis::Outside(url.to_owned()),
            None => task::block_in_place(|| Redis::for_folder(data_dir))?,
        };
        drop(turn);

        let cache = Cache::builder(redis.url())
            .namespace(database.namespace().await?)
            .timeout(REDIS_TIMEOUT)
            .build()?;
        cache.install()?;

        let serials = Serials::new(&cache, &database)?;
        let shop = Self {
            products: Arc::new(Catalogue::new(&database)),
            sales: Sales::new(&cache, &database, serials.orders.clone()),
            documents: Documents::new(&database, serials.documents.clone()),
            phone_check: PhoneCheck::new(&cache, &database),
            serials,
            cache: cache.clone(),
        };
        let backstage = Backstage {
            workers: Workers::start(&shop.sales).await,
            cache,
            database,
            _redis: redis,
        };
        Ok((shop, backstage))
    }
}

impl Backstage {
    /// Writes the queued orders and delivers the pending evictions. The embedded Redis stops last.
    pub async fn close(self) {
        self.workers.drain().await;
        let undelivered = self.cache.shutdown(REDIS_TIMEOUT).await.undelivered;
        if !undelivered.is_empty() {
            tracing::warn!(?undelivered, "these entries may be stale until they expire");
        }
        self.database.close().await;
    }
}

/// Instances that start together take turns, since sqlx doesn't lock SQLite's migrations. The turn
/// ends when the file is dropped, or the process dies.
async fn wait_for_turn(data_dir: &Path) -> io::Result<File> {
    fs::create_dir_all(data_dir)?;
    let file = File::create(data_dir.join("start.lock"))?;
    task::spawn_blocking(move || file.lock().map(|()| file)).await?
}
