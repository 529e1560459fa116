//! Products: an ordinary repository, with the cache in its attributes.

use std::{collections::HashMap, fmt};

use async_trait::async_trait;
use cache_runtime::{Cache, redis_cache, redis_evict};
use serde::{Deserialize, Serialize};

use crate::{
    cost::Cost,
    database::Database,
    error::{Error, Result},
    input::{self, Invalid},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProductId(pub u32);

/// Cents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    pub id: ProductId,
    pub name: String,
    pub price: Price,
    pub picture: String,
    pub stars: f64,
    pub ratings: u32,
}

/// A checked change to a product.
pub struct Edit {
    name: String,
    price: Price,
}

impl Edit {
    pub fn new(name: &str, price_cents: i64) -> Result<Self, Invalid> {
        Ok(Self {
            name: input::text("name", name)?.to_owned(),
            price: Price(input::number("price_cents", price_cents, 0..=99_999_999)?),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

#[async_trait]
pub trait Products: Send + Sync {
    /// Every product's id, in the order of their names.
    async fn ids(&self) -> Result<Vec<ProductId>>;
    async fn one(&self, id: ProductId) -> Result<Option<Product>>;
    async fn many(&self, ids: &[ProductId]) -> Result<HashMap<ProductId, Product>>;
    async fn update(&self, id: ProductId, edit: &Edit) -> Result<()>;
    /// Empties the cache, as after an import that went straight to the database.
    async fn forget(&self);

    async fn list(&self) -> Result<Vec<Product>> {
        let ids = self.ids().await?;
        let mut products = self.many(&ids).await?;
        Ok(ids.iter().filter_map(|id| products.remove(id)).collect())
    }

    async fn existing(&self, id: ProductId) -> Result<Product> {
        self.one(id).await?.ok_or(Error::NotFound("product"))
    }
}

pub struct Catalogue {
    cache: Cache,
    database: Database,
}

#[async_trait]
impl Products for Catalogue {
    #[redis_cache(
        prefix = "listing", key = "by-name", ttl = "5m",
        tags = ["catalogue", "listings"], cache = self.cache
    )]
    async fn ids(&self) -> Result<Vec<ProductId>> {
        Cost::count_query();
        let query = sqlx::query_scalar("SELECT id FROM products ORDER BY name COLLATE NOCASE, id");
        let ids = query.fetch_all(self.database.read()).await?;
        Ok(ids.into_iter().map(ProductId).collect())
    }

    // `local` keeps a copy in this process too. Redis says when any instance evicts it.
    #[redis_cache(
        prefix = "product", key = "{id}", ttl = "5m", local = "30s",
        tags = ["catalogue"], cache = self.cache
    )]
    async fn one(&self, id: ProductId) -> Result<Option<Product>> {
        Ok(self.select(&[id]).await?.remove(&id))
    }

    // The same entries as `one`. The body sees only the ids that were missing.
    #[redis_cache(
        prefix = "product", batch = id in ids, key = "{id}", ttl = "5m",
        tags = ["catalogue"], cache = self.cache
    )]
    async fn many(&self, ids: &[ProductId]) -> Result<HashMap<ProductId, Product>> {
        self.select(ids).await
    }

    // A new name can move the product in any listing.
    #[redis_evict(prefix = "product", key = "{id}", cache = self.cache)]
    #[redis_evict(tags = ["listings"], cache = self.cache)]
    async fn update(&self, id: ProductId, edit: &Edit) -> Result<()> {
        let mut tx = self.database.write().await?;
        let updated = sqlx::query("UPDATE products SET name = $2, price_cents = $3 WHERE id = $1")
            .bind(id.0)
            .bind(&edit.name)
            .bind(edit.price.0)
            .execute(&mut *tx)
            .await?;
        if updated.rows_affected() == 0 {
            return Err(Error::NotFound("product"));
        }
        Ok(tx.commit().await?)
    }

    #[redis_evict(tags = ["catalogue"], cache = self.cache)]
    async fn forget(&self) {}
}

impl Catalogue {
    pub fn new(cache: &Cache, database: &Database) -> Self {
        Self {
            cache: cache.clone(),
            database: database.clone(),
        }
    }

    async fn select(&self, ids: &[ProductId]) -> Result<HashMap<ProductId, Product>> {
        Cost::count_query();
        let rows = sqlx::query_as(
            "SELECT id, name, price_cents, picture, coalesce(avg(stars), 0.0), count(stars)
             FROM products LEFT JOIN ratings ON product_id = id
             WHERE id IN (SELECT value FROM json_each($1))
             GROUP BY id",
        )
        .bind(serde_json::json!(ids).to_string())
        .fetch_all(self.database.read())
        .await?;
        let mut products = HashMap::new();
        for (id, name, cents, picture, stars, ratings) in rows {
            let product = Product {
                id: ProductId(id),
                name,
                price: Price(cents),
                picture,
                stars,
                ratings,
            };
            products.insert(product.id, product);
        }
        Ok(products)
    }
}

impl fmt::Display for ProductId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}", self.0 / 100, self.0 % 100)
    }
}
