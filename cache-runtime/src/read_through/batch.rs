//! Reading many ids through the cache, each as an entry of its own.

use super::{
    Ended, IdMap, MapFunctions, Options, Shape, Site,
    reader::{Pending, Start},
};
use crate::{Cache, TaggedKey, context, key::Prefix};

/// A batch of ids `I`, for a map `M` from `K` to `V`, that has borrowed all it needs of the arguments.
#[doc(hidden)]
pub struct Batch<'a, I, K, V, M> {
    /// The distinct ids, in the caller's order, each with its value once that is known.
    wanted: Vec<Wanted<I, V>>,
    pending: Option<Box<Pending>>,
    options: Options<'a, Option<V>>,
    map: MapFunctions<K, V, M>,
    key_of: fn(&I) -> K,
    copy: fn(&I) -> I,
}

struct Wanted<I, V> {
    id: I,
    answer: Answer<V>,
}

enum Answer<V> {
    Unknown,
    Known(Option<V>),
}

#[doc(hidden)]
impl<'a, I, K, V, M> Batch<'a, I, K, V, M> {
    pub fn begin(
        site: Site<'_>,
        options: Options<'a, Option<V>>,
        map: MapFunctions<K, V, M>,
        ids: &[I],
        key: impl Fn(&I) -> TaggedKey,
    ) -> Self
    where
        I: Clone + Into<K>,
    {
        let key_of = |id: &I| id.clone().into();
        let firsts = (map.firsts)(&ids.iter().map(key_of).collect::<Vec<_>>());
        let distinct = ids
            .iter()
            .zip(firsts)
            .filter_map(|(id, is_first)| is_first.then_some(id));
        let mut pending = None;
        let wanted = context::with_cache(site.cache, |cache| {
            let start = |(index, id): (usize, &I)| Wanted {
                id: id.clone(),
                answer: match options.start((cache, site.prefix), index, || key(id), &mut pending) {
                    Start::Local(value) => Answer::Known(value),
                    Start::Remote | Start::Uncached => Answer::Unknown,
                },
            };
            distinct.enumerate().map(start).collect()
        });
        Self {
            wanted,
            pending: pending.map(Box::new),
            options,
            map,
            key_of,
            copy: I::clone,
        }
    }

    pub async fn finish<R, F, B: Future<Output = R>>(
        mut self,
        shape: Shape<R, M, F>,
        body: impl FnOnce(Vec<I>) -> B,
    ) -> R {
        let mut load = None;
        if let Some(mut pending) = self.pending.take() {
            let wanted = &mut self.wanted;
            let learn = |index: usize, value| wanted[index].answer = Answer::Known(value);
            load = Box::pin(self.options.gather(&mut pending, learn)).await;
        }
        let missing: Vec<_> = self
            .unknown()
            .map(|wanted| (self.copy)(&wanted.id))
            .collect();
        if missing.is_empty() {
            let empty = (self.map.empty)();
            return (shape.value)(self.complete(empty));
        }

        let body = Box::pin(body(missing));
        let Some(load) = load else {
            return match (shape.split)(body.await) {
                Ended::Value(loaded) => (shape.value)(self.complete(loaded)),
                Ended::Failure(failure) => (shape.failure)(failure),
                Ended::Unheld(output) => output,
            };
        };
        let result = match (shape.split)(load.run(body).await) {
            Ended::Value(loaded) => Ok(loaded),
            Ended::Failure(failure) => Err(failure),
            Ended::Unheld(output) => {
                drop(load.fail());
                return output;
            }
        };
        match result {
            Ok(mut loaded) => {
                let stored = load.store(&mut |index, limit, meter| {
                    let wanted = &mut self.wanted[index];
                    let value = (self.map.take)(&mut loaded, &(self.key_of)(&wanted.id));
                    let storable = self.options.storable(&value, limit, meter);
                    wanted.answer = Answer::Known(value);
                    storable
                });
                stored.await;
                (shape.value)(self.complete(loaded))
            }
            Err(failure) => {
                let (stale, failure) = Box::pin(self.options.recover(load, &shape, failure)).await;
                for (index, value) in stale {
                    self.wanted[index].answer = Answer::Known(value);
                }
                if self.unknown().next().is_some() {
                    return (shape.failure)(failure);
                }
                let empty = (self.map.empty)();
                (shape.value)(self.complete(empty))
            }
        }
    }

    fn unknown(&self) -> impl Iterator<Item = &Wanted<I, V>> {
        self.wanted
            .iter()
            .filter(|wanted| matches!(wanted.answer, Answer::Unknown))
    }

    /// Adds the known values to what the body returned.
    fn complete(self, mut loaded: M) -> M {
        for Wanted { id, answer } in self.wanted {
            if let Answer::Known(Some(value)) = answer {
                (self.map.put)(&mut loaded, (self.key_of)(&id), value);
            }
        }
        loaded
    }
}

impl Cache {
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
        let site = Site {
            cache: Some(self),
            prefix: Prefix::Named(prefix),
        };
        let batch = Batch::begin(
            site,
            options.into(),
            MapFunctions::<I, T, M>::NEW,
            ids,
            |id| key(id).into(),
        );
        batch.finish(Shape::FALLIBLE, load).await
    }
}
