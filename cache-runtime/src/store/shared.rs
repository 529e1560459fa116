//! What all the calls of one cache share.

use std::{
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use super::{
    audit::{AuditSettings, Audits},
    evict::EvictionQueue,
    expected::ExpectedDependencies,
    fallback::Fallbacks,
    flights::Flights,
    follow::{Follower, Source},
    key_flags::KeyFlags,
    load_limits::{LoadLimits, MaxLoads},
    prefixes::{PrefixInfo, Prefixes},
    transform::ValueSettings,
};
use crate::{
    key::{Keyspace, Prefix},
    observe::{Meters, Traces},
    transport::Connection,
};

#[derive(Clone, Debug)]
pub(crate) struct StoreSettings {
    pub(crate) max_wait: Duration,
    pub(crate) second_eviction_delay: Duration,
    pub(crate) values: ValueSettings,
    pub(crate) max_queued_evictions: usize,
    pub(crate) max_loads: MaxLoads,
    pub(crate) audit: AuditSettings,
    pub(crate) traces: Traces,
}

pub(crate) struct Store {
    pub(crate) connection: Connection,
    pub(crate) keyspace: Keyspace,
    pub(crate) meters: Arc<Meters>,
    pub(crate) evictions: EvictionQueue,
    pub(crate) follower: Follower,
    pub(crate) settings: StoreSettings,
    pub(crate) audits: Audits,
    prefixes: Prefixes,
    pub(super) expected: ExpectedDependencies,
    pub(super) flights: Arc<Flights>,
    pub(super) fallbacks: Arc<Fallbacks>,
    pub(super) load_limits: LoadLimits,
    pub(crate) running_bodies: AtomicUsize,
    /// The keys whose lease is being asked for without a read first. Such a request brings the value if there
    /// is one, and can't be shared as a read can. So one caller of a key makes it, and the others read.
    pub(super) unread_claims: KeyFlags,
    /// The keys whose lease is being asked for by a `refresh_ahead`, which each of their hits would do too.
    pub(super) early_claims: KeyFlags,
    /// The prefixes whose bodies have been seen to add dependencies, which a put can't know.
    dependent_prefixes: KeyFlags,
}

impl Store {
    pub(crate) fn start(
        connection: Connection,
        keyspace: Keyspace,
        settings: StoreSettings,
        database: Option<&dyn Source>,
    ) -> Self {
        let meters = Arc::<Meters>::default();
        Self {
            evictions: EvictionQueue::start(
                connection.clone(),
                keyspace.clone(),
                Arc::clone(&meters),
                settings.second_eviction_delay,
                settings.max_queued_evictions,
            ),
            follower: Follower::start(database, &connection, &keyspace),
            flights: Flights::start(connection.clone()),
            prefixes: Prefixes::default(),
            expected: ExpectedDependencies::default(),
            audits: Audits::default(),
            fallbacks: Arc::default(),
            load_limits: LoadLimits::new(&settings.max_loads),
            running_bodies: AtomicUsize::new(0),
            unread_claims: KeyFlags::default(),
            early_claims: KeyFlags::default(),
            dependent_prefixes: KeyFlags::default(),
            connection,
            keyspace,
            meters,
            settings,
        }
    }

    #[inline]
    pub(crate) fn prefix(&self, prefix: Prefix<'_>) -> Arc<PrefixInfo> {
        self.prefixes.get_or_make(prefix, || {
            let name = self.keyspace.name_of(prefix);
            PrefixInfo {
                origin: prefix.origin(),
                stem: self.keyspace.stem(prefix),
                meter: self.meters.of(&name),
                limit: self.load_limits.of_prefix(&name),
            }
        })
    }

    /// Notes that a body under this prefix has added dependencies.
    pub(super) fn note_dependent(&self, prefix: &PrefixInfo) {
        if let Ok(stem) = &prefix.stem {
            self.dependent_prefixes.raise(stem);
        }
    }

    /// Whether that has been noted.
    #[inline]
    pub(super) fn is_dependent(&self, prefix: &PrefixInfo) -> bool {
        matches!(&prefix.stem, Ok(stem) if self.dependent_prefixes.is_raised(stem))
    }
}
