//! Reading whether values' dependencies still hold. Each key is read once, however many values name it.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::basis::{Basis, SharedList};
use crate::{
    error::Error,
    key::RedisKey,
    protocol::{self, Dependency, DependencyKind, Entry, HEAD_SIZE, ServerTime, Standing, Token},
    store::{commands, evict::Coverage, follow::Horizon, shared::Store},
    transport::{self, Commands, ReadMode, Reading, Readings, RedisKeys, Watch},
};

const _: () = assert!(HEAD_SIZE == transport::HEAD);

/// Why a value can't be served.
#[derive(Clone)]
pub(in crate::store) enum Doubt {
    Changed,
    /// A key was read in the grace after an outage, or its eviction is still queued.
    Untrusted,
    Failed(Error),
}

/// What some dependencies' keys hold now.
#[derive(Default)]
pub(in crate::store) struct CurrentKeys {
    /// Each round of reading: its keys in order, and what they held. A later one counts over an earlier one.
    rounds: SmallVec<[(RedisKeys, Readings); 1]>,
    /// The keys whose eviction hadn't left this process when they were read.
    queued: Vec<RedisKey>,
    /// How many values have each shared list.
    users: HashMap<Token, usize>,
    /// The shared lists that have been checked.
    lists: HashMap<Token, Result<Arc<SharedList>, Doubt>>,
    outdated_lists: Vec<Dependency>,
    /// Why the row tags among them can't be trusted, if so.
    pub failed_scan: Option<Error>,
}

impl CurrentKeys {
    pub async fn read(
        store: &Store,
        wanted: &[impl AsRef<[Dependency]>],
        mode: ReadMode,
        horizon: &mut Horizon,
    ) -> Self {
        let mut current = Self::default();
        let all = wanted.iter().flat_map(AsRef::as_ref);
        let (mut lists, mut others): (Vec<_>, Vec<_>) =
            all.partition(|d| d.kind == DependencyKind::List);
        lists.retain(|list| {
            let users = current.users.entry(list.token).or_default();
            *users += 1;
            *users == 1
        });
        current.read_whole(store, &mut lists, ReadMode::Plain).await;
        let members = lists.iter().filter_map(|list| current.members(list).ok());
        let members: Vec<_> = members.flatten().collect();
        others.extend(&members);

        let mut keys = distinct_keys(&mut others);
        if store.keyspace.row_names(&keys).next().is_some() {
            current.failed_scan = Box::pin(store.follower.catch_up(horizon, mode)).await.err();
            // An unwatched tag isn't read, and so counts as changed.
            let is_watched = |key: &RedisKey| {
                store
                    .follower
                    .check_watched(store.keyspace.row_names([key]))
                    .is_ok()
            };
            keys.retain(|key| current.failed_scan.is_some() || is_watched(key));
        }
        if store.evictions.coverage(&keys) != Coverage::Clear {
            Box::pin(store.evictions.let_leave(&keys)).await;
            let is_queued = |key: &&_| store.evictions.coverage([*key]) != Coverage::Clear;
            current
                .queued
                .extend(keys.iter().filter(is_queued).cloned());
        }
        others.retain(|d| d.kind == DependencyKind::Entry);
        // An entry may be large, and its token is in its head. Only an entry ends at a time.
        let readings = if others.is_empty() {
            store.connection.read(keys.clone(), mode).await
        } else {
            store
                .connection
                .read_heads(keys.clone(), mode.max(ReadMode::Timed))
                .await
        };
        current.rounds.push((keys, readings));
        others.retain(|d| matches!(current.standing(d), Ok(Standing::PerhapsOlder)));
        current
            .read_whole(store, &mut others, mode.max(ReadMode::Timed))
            .await;
        current
    }

    async fn read_whole(&mut self, store: &Store, wanted: &mut [&Dependency], mode: ReadMode) {
        if !wanted.is_empty() {
            let keys = distinct_keys(wanted);
            let readings = store.connection.read(keys.clone(), mode).await;
            self.rounds.push((keys, readings));
        }
    }

    /// Checks one value's list.
    pub fn check(&mut self, mut own: Vec<Dependency>) -> Result<Basis, Doubt> {
        let list = own.pop_if(|d| d.kind == DependencyKind::List);
        let shared = list.map(|list| self.check_shared(list)).transpose()?;
        let is_watched = shared.as_ref().is_none_or(|list| list.watches.is_some());
        Ok(Basis {
            watches: self.check_each(&own)?.filter(|_| is_watched),
            own,
            shared,
        })
    }

    /// A list with a member that has changed serves no value again, and would stay for its whole TTL.
    pub fn drop_outdated_lists(self, store: &Store) {
        let outdated = self.outdated_lists.iter();
        let commands: Commands = outdated
            .map(|list| commands::drop_list(&list.key, list.token))
            .collect();
        if !commands.is_empty() {
            let connection = store.connection.clone();
            store
                .connection
                .spawn(async move { connection.run(commands).await });
        }
    }

    fn check_shared(&mut self, list: Dependency) -> Result<Arc<SharedList>, Doubt> {
        if let Some(checked) = self.lists.get(&list.token) {
            return checked.clone();
        }
        let token = list.token;
        let checked = self.members(&list).and_then(|members| {
            let watches = self.check_each(&members);
            if let Err(Doubt::Changed) = watches {
                self.outdated_lists.push(list.clone());
            }
            Ok(Arc::new(SharedList {
                watches: watches?,
                users: self.users.get(&token).copied().unwrap_or(0),
                list,
                members,
            }))
        });
        self.lists.insert(token, checked.clone());
        checked
    }

    /// Gives a watch on each, if they were all read with tracking.
    fn check_each(&self, dependencies: &[Dependency]) -> Result<Option<Vec<Watch>>, Doubt> {
        let mut watches = Some(Vec::new());
        for dependency in dependencies {
            let reading = self.reading(dependency)?;
            let until = match standing(dependency, reading) {
                _ if !reading.is_trusted || self.queued.binary_search(&dependency.key).is_ok() => {
                    return Err(Doubt::Untrusted);
                }
                Standing::HoldsUntil(until) => until,
                Standing::Changed | Standing::PerhapsOlder => return Err(Doubt::Changed),
            };
            match (&mut watches, reading.watch.as_deref()) {
                (Some(watches), Some(watch)) => {
                    let watch = watches.push_mut(watch.clone());
                    watch.lifetime = watch.lifetime.min(clock(reading).until(until));
                }
                _ => watches = None,
            }
        }
        Ok(watches)
    }

    pub fn standing(&self, dependency: &Dependency) -> Result<Standing, Doubt> {
        Ok(standing(dependency, self.reading(dependency)?))
    }

    pub fn members(&self, list: &Dependency) -> Result<Vec<Dependency>, Doubt> {
        let bytes = self.reading(list)?.bytes.as_deref().unwrap_or_default();
        protocol::list_members(list.token, bytes).ok_or(Doubt::Changed)
    }

    fn reading(&self, dependency: &Dependency) -> Result<&Reading, Doubt> {
        let mut rounds = self.rounds.iter().rev();
        let reading = rounds
            .find_map(|(keys, readings)| readings.get(keys.binary_search(&dependency.key).ok()?));
        reading
            .ok_or(Doubt::Changed)?
            .as_ref()
            .map_err(|e| Doubt::Failed(e.clone()))
    }
}

fn standing(dependency: &Dependency, reading: &Reading) -> Standing {
    let (bytes, now) = (reading.bytes.as_deref().unwrap_or_default(), clock(reading));
    match dependency.standing(bytes, now, reading.era_bits()) {
        Standing::Changed if let Some(entry) = Entry::parse(bytes) => {
            entry.standing_of_older(dependency.token, now, reading.era_bits())
        }
        standing => standing,
    }
}

fn clock(reading: &Reading) -> ServerTime {
    reading.clock.map_or(ServerTime::NEVER, ServerTime)
}

/// In order.
fn distinct_keys(dependencies: &mut [&Dependency]) -> RedisKeys {
    dependencies.sort_unstable_by_key(|dependency| &dependency.key);
    let mut keys = RedisKeys::with_capacity(dependencies.len());
    for alike in dependencies.chunk_by(|one, other| one.key == other.key) {
        keys.push(alike[0].key.clone());
    }
    keys
}
