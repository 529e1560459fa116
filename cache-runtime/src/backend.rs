//! The state behind an enabled cache.

use std::sync::Arc;

use crate::{
    builder::Settings,
    connection::Connection,
    entry::{self, Fallbacks, Flights},
    evict::EvictionQueue,
    key::{Keyspace, Prefix},
    observe::{Meter, Meters},
};

pub(crate) struct Backend {
    pub(crate) connection: Connection,
    pub(crate) keyspace: Keyspace,
    pub(crate) settings: Settings,
    pub(crate) evictions: EvictionQueue,
    pub(crate) flights: Flights,
    pub(crate) fallbacks: Fallbacks,
    pub(crate) meters: Meters,
    #[cfg(feature = "local")]
    pub(crate) copies: crate::read_through::Copies,
}

impl Backend {
    pub(crate) fn start(
        connection: Connection,
        keyspace: Keyspace,
        settings: Settings,
    ) -> Arc<Self> {
        let backend = Arc::new(Self {
            evictions: EvictionQueue::start(&connection, &keyspace, &settings),
            flights: Flights::default(),
            fallbacks: Fallbacks::default(),
            meters: Meters::default(),
            #[cfg(feature = "local")]
            copies: crate::read_through::Copies::new(settings.local_capacity),
            connection,
            keyspace,
            settings,
        });
        backend
            .connection
            .spawn(entry::renew_leases(Arc::downgrade(&backend)));
        backend
    }

    pub(crate) fn meter(&self, prefix: Prefix<'_>) -> Arc<Meter> {
        match prefix {
            Prefix::Named(name) => self.meters.of(name),
            Prefix::OfFunction(path) => {
                let stem = self.keyspace.stem(prefix).unwrap_or_default();
                self.meters
                    .of(self.keyspace.prefix_of(&stem).unwrap_or(path))
            }
        }
    }
}
