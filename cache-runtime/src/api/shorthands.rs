//! The usual calls without attributes, each in one step.

use super::{cache::Cache, private};
use crate::{
    error::Error,
    key::{Prefix, TaggedKey},
    typed::{CacheEntry, Conversion, IdMap, MapFunctions, Options, Output, Site},
};

impl Cache {
    /// What [`#[redis_cache]`](crate::redis_cache) does, without the attribute: gives the cached value, or
    /// runs `load` and stores its `Ok`. [`key`](Self::key) and [`entry`](Self::entry) can do more.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = cache_runtime::embedded::Server::start()?;
    /// # let cache = cache_runtime::Cache::new(server.url())?;
    /// # async fn fetch_rate(currency: &str) -> std::io::Result<f64> { Ok(1.08) }
    /// use std::time::Duration;
    /// use cache_runtime::key;
    ///
    /// let currency = "EUR";
    /// let ttl = Duration::from_mins(1);
    /// let rate = cache.get_or_load("rate", key!("{currency}"), ttl, || fetch_rate(currency)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Only those of `load`.
    pub async fn get_or_load<'a, T, E, B: Future<Output = Result<T, E>>>(
        &self,
        prefix: &str,
        key: impl Into<TaggedKey>,
        options: impl Into<Options<'a, T>>,
        load: impl FnOnce() -> B,
    ) -> Result<T, E> {
        let site = Site::new(Prefix::Named(prefix));
        let read = private::read(Some(self), site, options.into(), || key.into());
        read.finish(None, Output::FALLIBLE, |()| load()).await
    }

    /// What the `batch` option does, without the attribute. `load` gets the distinct ids that aren't cached,
    /// if there are any, and returns a `HashMap` or `BTreeMap`. Each id is stored as an `Option<T>`.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = cache_runtime::embedded::Server::start()?;
    /// # let cache = cache_runtime::Cache::new(server.url())?;
    /// use std::{collections::HashMap, time::Duration};
    /// use cache_runtime::key;
    ///
    /// async fn fetch_names(ids: Vec<u64>) -> std::io::Result<HashMap<u64, String>> {
    ///     Ok(ids.into_iter().map(|id| (id, format!("user {id}"))).collect())
    /// }
    ///
    /// let ttl = Duration::from_mins(1);
    /// let names = cache.get_or_load_many("name", &[1, 2, 3], |id| key!(id), ttl, fetch_names).await?;
    /// assert_eq!(names.len(), 3);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Only those of `load`.
    pub async fn get_or_load_many<'a, I, K, T, M, E, B>(
        &self,
        prefix: &str,
        ids: &[I],
        key: impl Fn(&I) -> K,
        options: impl Into<Options<'a, Option<T>>>,
        load: impl FnOnce(Vec<I>) -> B,
    ) -> Result<M, E>
    where
        I: Clone,
        K: Into<TaggedKey>,
        M: IdMap<I, T>,
        B: Future<Output = Result<M, E>>,
    {
        let (site, map) = (
            Site::new(Prefix::Named(prefix)),
            MapFunctions::<I, T, M>::NEW,
        );
        let key = |id| key(id).into();
        let batch = private::batch(
            Some(self),
            site,
            Conversion::OPTIONAL,
            options.into(),
            map,
            ids,
            key,
        );
        batch.finish(None, Output::FALLIBLE, load).await
    }

    /// What [`#[redis_put]`](crate::redis_put) does, without the attribute: runs `update` and stores its `Ok`,
    /// or evicts the entry if it fails, is cancelled or races with another.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = cache_runtime::embedded::Server::start()?;
    /// # let cache = cache_runtime::Cache::new(server.url())?;
    /// # async fn save_rate(rate: f64) -> std::io::Result<f64> { Ok(rate) }
    /// use std::time::Duration;
    /// use cache_runtime::key;
    ///
    /// cache.put("rate", key!("EUR"), Duration::from_mins(1), || save_rate(1.09)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Only those of `update`.
    pub async fn put<'a, T, E, B: Future<Output = Result<T, E>>>(
        &self,
        prefix: &str,
        key: impl Into<TaggedKey>,
        options: impl Into<Options<'a, T>>,
        update: impl FnOnce() -> B,
    ) -> Result<T, E> {
        let site = Site::new(Prefix::Named(prefix));
        let put = private::put(Some(self), site, Conversion::SAME, options.into(), || {
            key.into()
        });
        put.finish(None, Output::FALLIBLE, |()| update()).await
    }

    /// The value of a [typed entry](trait@CacheEntry), if Redis has a fresh one. It never loads, and never waits for a load.
    ///
    /// # Errors
    /// If the key is unusable, or Redis is away.
    pub async fn peek<E: CacheEntry>(&self, entry: E) -> Result<Option<E::Value>, Error> {
        self.entry(entry).peek().await
    }
}
