//! Reading many ids through the cache, each as an entry of its own.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, Hash},
};

use super::{Ended, Options, Shape, Site, reader::Start};
use crate::{Cache, TaggedKey, context, entry::Lookup, key::Prefix};

/// What a batch function returns: a `HashMap` or a `BTreeMap`.
#[diagnostic::on_unimplemented(
    message = "a `batch` function can't return `{Self}`",
    label = "not a map from ids to values",
    note = "return a `HashMap` or a `BTreeMap`, in a `Result` or not"
)]
pub trait IdMap<K, V>: Default {
    /// Inserts a value.
    fn put(&mut self, id: K, value: V);
    /// Removes an id's value, and gives it.
    fn take(&mut self, id: &K) -> Option<V>;
    /// For each id, whether this is its first appearance.
    fn firsts(ids: &[K]) -> Vec<bool>;
}

#[diagnostic::do_not_recommend]
impl<K: Hash + Eq, V, S: BuildHasher + Default> IdMap<K, V> for HashMap<K, V, S> {
    fn put(&mut self, id: K, value: V) {
        self.insert(id, value);
    }

    fn take(&mut self, id: &K) -> Option<V> {
        self.remove(id)
    }

    fn firsts(ids: &[K]) -> Vec<bool> {
        let mut seen =
            HashSet::with_capacity_and_hasher(ids.len(), foldhash::fast::RandomState::default());
        ids.iter().map(|id| seen.insert(id)).collect()
    }
}

#[diagnostic::do_not_recommend]
impl<K: Ord, V> IdMap<K, V> for BTreeMap<K, V> {
    fn put(&mut self, id: K, value: V) {
        self.insert(id, value);
    }

    fn take(&mut self, id: &K) -> Option<V> {
        self.remove(id)
    }

    fn firsts(ids: &[K]) -> Vec<bool> {
        let mut seen = BTreeSet::new();
        ids.iter().map(|id| seen.insert(id)).collect()
    }
}

/// A batch of ids `I`, for a map `M` from `K` to `V`, that has borrowed all it needs of the arguments.
#[doc(hidden)]
pub struct Batch<'a, I, K, V, M> {
    /// The distinct ids, in the caller's order, each with its value once that is known.
    wanted: Vec<Wanted<I, V>>,
    lookup: Option<Box<Lookup>>,
    options: Options<'a, Option<V>>,
    map: MapFunctions<I, K, V, M>,
}

struct Wanted<I, V> {
    id: I,
    answer: Answer<V>,
}

enum Answer<V> {
    Unknown,
    Known(Option<V>),
}

/// [`IdMap`] and the ids' bounds as function pointers, for the reason that [`Shape`] gives.
struct MapFunctions<I, K, V, M> {
    empty: fn() -> M,
    put: fn(&mut M, K, V),
    take: fn(&mut M, &K) -> Option<V>,
    key_of: fn(&I) -> K,
    copy: fn(&I) -> I,
}

#[doc(hidden)]
impl<'a, I, K, V, M> Batch<'a, I, K, V, M> {
    pub fn begin(
        site: Site<'_>,
        options: Options<'a, Option<V>>,
        ids: &[I],
        key: impl Fn(&I) -> TaggedKey,
    ) -> Self
    where
        I: Clone + Into<K>,
        M: IdMap<K, V>,
    {
        let map = MapFunctions {
            empty: M::default,
            put: M::put,
            take: M::take,
            key_of: |id: &I| id.clone().into(),
            copy: I::clone,
        };
        let firsts = M::firsts(&ids.iter().map(map.key_of).collect::<Vec<_>>());
        let distinct = ids
            .iter()
            .zip(firsts)
            .filter_map(|(id, is_first)| is_first.then_some(id));
        let mut lookup = None;
        let wanted = context::with_cache(site.cache, |cache| {
            let start = |(index, id): (usize, &I)| Wanted {
                id: id.clone(),
                answer: match options.start((cache, site.prefix), index, || key(id), &mut lookup) {
                    Start::Local(value) => Answer::Known(value),
                    Start::Remote | Start::Uncached => Answer::Unknown,
                },
            };
            distinct.enumerate().map(start).collect()
        });
        Self {
            wanted,
            lookup,
            options,
            map,
        }
    }

    pub async fn finish<R, F, B: Future<Output = R>>(
        mut self,
        shape: Shape<R, M, F>,
        body: impl FnOnce(Vec<I>) -> B,
    ) -> R {
        let mut load = None;
        if let Some(lookup) = self.lookup.take() {
            let wanted = &mut self.wanted;
            load = self
                .options
                .gather(lookup, |index, value| {
                    wanted[index].answer = Answer::Known(value);
                })
                .await;
        }
        let missing: Vec<_> = self
            .unknown()
            .map(|wanted| (self.map.copy)(&wanted.id))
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
                    let value = (self.map.take)(&mut loaded, &(self.map.key_of)(&wanted.id));
                    let storable = self.options.storable(&value, limit, meter);
                    wanted.answer = Answer::Known(value);
                    storable
                });
                stored.await;
                (shape.value)(self.complete(loaded))
            }
            Err(failure) => {
                let (stale, failure) = self.options.recover(load, &shape, failure).await;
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
                (self.map.put)(&mut loaded, (self.map.key_of)(&id), value);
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
        let batch = Batch::<I, I, T, M>::begin(site, options.into(), ids, |id| key(id).into());
        batch.finish(Shape::FALLIBLE, load).await
    }
}
