//! From what a body named to the lists that its values are stored with.

use std::{
    collections::BTreeSet,
    iter, mem,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    basis::{Basis, MAX_DEPENDENCIES, SharedList},
    collect::Collected,
};
use crate::{
    error::Error,
    key::{Key, Location, RedisKey},
    protocol::{self, Dependency, DependencyKind},
    store::{commands, follow::Horizon, shared::Store, tags::TagTokens},
    transport::ReadMode,
};

/// The most distinct tags that the values of one batch may have in all.
const MAX_TAGS_OF_A_LOAD: usize = 100_000;

/// Up to this many dependencies that a batch's values share are repeated in each, which saves hits a round trip.
const MAX_REPEATED: usize = 8;

pub(in crate::store) struct LoadedValue<'a> {
    pub location: &'a Location,
    /// From `value_tags`.
    pub tags: &'a [Key],
}

/// Why a value's dependencies can't be stored, and so the value can't.
#[derive(Clone)]
pub(in crate::store) enum Unrecorded {
    /// The body has used a cached value whose eviction we wouldn't notice.
    UnstoredInput,
    /// A tag's token is younger than the load, so it may have replaced one that was evicted meanwhile.
    YoungTag,
    OverLimit(String),
    UnusableTag(Error),
    Failed(Error),
}

#[derive(Default)]
pub(in crate::store) struct Recorded {
    /// One for each value.
    pub each: Vec<Result<Basis, Unrecorded>>,
    /// The tags that have to outlive the values, beside their declared ones.
    pub tags: Vec<RedisKey>,
}

/// Every limit is checked before anything is written. The values are kept for `life` at most.
pub(in crate::store) async fn record(
    store: &Store,
    collected: Collected,
    values: &[LoadedValue<'_>],
    began: Instant,
    life: Duration,
) -> Result<Recorded, Unrecorded> {
    if collected.unconfirmed > 0 {
        return Err(Unrecorded::UnstoredInput);
    }
    let mut read = collected.read;
    let (common, count) = locate(store, &collected.tags, read.len(), |tag| {
        read.contains_key(tag)
    })?;
    let is_counted = |tag: &_| read.contains_key(tag) || common.contains(tag);
    let own = |value: &LoadedValue<'_>| Ok(locate(store, value.tags, count, is_counted)?.0);
    let own_tags: Vec<Result<_, Unrecorded>> = values.iter().map(own).collect();
    let tags: BTreeSet<_> = own_tags.iter().flatten().flatten().chain(&common).collect();
    if tags.len() > MAX_TAGS_OF_A_LOAD {
        let cause = format!("a batch's values have over {MAX_TAGS_OF_A_LOAD} tags in all");
        return Err(Unrecorded::OverLimit(cause));
    }
    let tags: Vec<_> = tags.into_iter().cloned().collect();
    let row_names = || store.keyspace.row_names(&tags);
    if row_names().next().is_some() {
        let (follower, mut horizon) = (&store.follower, Horizon::ANY);
        let scanned = follower.catch_up(&mut horizon, ReadMode::Plain).await;
        let watched = scanned.and_then(|()| follower.check_watched(row_names()));
        watched.map_err(Unrecorded::Failed)?;
    }
    let tokens = TagTokens::ensure(&store.connection, tags.clone(), None).await;
    let took = began.elapsed();

    let (old, young) = by_age(&tokens, common, took)?;
    read.extend(old.into_iter().map(|tag| (tag.key.clone(), tag)));
    let own = |(value, own): (&LoadedValue<'_>, Result<_, _>)| {
        let (own, own_young) = by_age(&tokens, own?, took)?;
        // A declared tag's token was read before the load, and is in the stamp.
        let is_declared = |tag| value.location.tags.contains(tag);
        if !young.iter().chain(&own_young).all(is_declared) {
            return Err(Unrecorded::YoungTag);
        }
        Ok(own)
    };
    let own: Vec<_> = iter::zip(values, own_tags).map(own).collect();

    let (mut common, mut shared) = (read.into_values().collect::<Vec<_>>(), None);
    if common.len() > MAX_REPEATED && own.iter().flatten().count() > 1 {
        shared = Some(share(store, values, mem::take(&mut common), life).await?);
    }
    let basis = |own: Vec<_>| Basis {
        own: [&own[..], &common].concat(),
        watches: None,
        shared: shared.clone(),
    };
    let each = own.into_iter().map(|own| own.map(basis)).collect();
    Ok(Recorded { each, tags })
}

/// The tags' distinct keys, and how many dependencies a value has with them, if it had `count` before.
fn locate<'a>(
    store: &Store,
    tags: impl IntoIterator<Item = &'a Key>,
    mut count: usize,
    is_counted: impl Fn(&RedisKey) -> bool,
) -> Result<(BTreeSet<RedisKey>, usize), Unrecorded> {
    let (mut keys, mut tags) = (BTreeSet::new(), tags.into_iter());
    while count <= MAX_DEPENDENCIES {
        let Some(tag) = tags.next() else {
            return Ok((keys, count));
        };
        let key = store.keyspace.tag(tag).map_err(Unrecorded::UnusableTag)?;
        let reset = store.keyspace.reset_tag_of(&key).map(RedisKey::from);
        for key in iter::once(key).chain(reset) {
            let is_new = !is_counted(&key);
            count += usize::from(keys.insert(key) && is_new);
        }
    }
    let cause = format!("it depends on more than {MAX_DEPENDENCIES} entries and tags");
    Err(Unrecorded::OverLimit(cause))
}

/// The tags that have had their tokens for longer than `age`, and the others.
fn by_age(
    tokens: &TagTokens,
    tags: BTreeSet<RedisKey>,
    age: Duration,
) -> Result<(Vec<Dependency>, Vec<RedisKey>), Unrecorded> {
    let (mut old, mut young) = (Vec::new(), Vec::new());
    for tag in tags {
        match tokens.older_than(&tag, age).map_err(Unrecorded::Failed)? {
            Some(token) => old.push(Dependency::on_tag(tag, token)),
            None => young.push(tag),
        }
    }
    Ok((old, young))
}

/// Stores the list. Another load of the same entries writes over it.
async fn share(
    store: &Store,
    values: &[LoadedValue<'_>],
    members: Vec<Dependency>,
    life: Duration,
) -> Result<Arc<SharedList>, Unrecorded> {
    let token = commands::new_token(None);
    let key = store
        .keyspace
        .list_of(values.iter().map(|value| &value.location.key));
    let command = commands::store_list(&key, &protocol::list_value(token, &members), life);
    let stored = store.connection.call::<()>(command).await;
    stored.map_err(Unrecorded::Failed)?;
    let kind = DependencyKind::List;
    Ok(Arc::new(SharedList {
        list: Dependency { kind, key, token },
        members,
        watches: None,
        users: 0,
    }))
}
