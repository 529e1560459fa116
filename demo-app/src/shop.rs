//! Putting the shop together, and taking it down in order.

use std::{path::Path, sync::Arc, time::Duration};

use cache_runtime::Cache;

use crate::{
    catalogue::{Catalogue, Products},
    database::Database,
    documents::Documents,
    phone::PhoneCheck,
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
}

impl Shop {
    /// Succeeds even if Redis is away: the catalogue works without it, and the rest waits for it.
    pub async fn open(data_dir: &Path, redis_url: &str) -> anyhow::Result<(Self, Backstage)> {
        let database = Database::open(data_dir).await?;
        let cache = Cache::builder(redis_url)
            .namespace(database.namespace().await?)
            .timeout(REDIS_TIMEOUT)
            .build()?;

        let serials = Serials::new(&cache, &database)?;
        let shop = Self {
            products: Arc::new(Catalogue::new(&cache, &database)),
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
        };
        Ok((shop, backstage))
    }
}

impl Backstage {
    /// Writes the queued orders and delivers the pending evictions.
    pub async fn close(self) {
        self.workers.drain().await;
        let undelivered = self.cache.shutdown(REDIS_TIMEOUT).await.undelivered;
        if !undelivered.is_empty() {
            tracing::warn!(?undelivered, "these entries may be stale until they expire");
        }
        self.database.close().await;
    }
}
