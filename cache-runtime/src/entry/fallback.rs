//! Sharing loads within the process when there is no lease to be had, as while Redis is away.
//!
//! Nothing tells us of evictions then, so a caller shares only a load that began after its call did.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Instant,
};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{
    flights::{Announcer, Listener, Outcome},
    format::Encoding,
};
use crate::{backend::Backend, connection::RedisKey};

type Name = (RedisKey, Encoding);

#[derive(Default)]
pub(crate) struct Fallbacks {
    begun: AtomicU64,
    /// The latest load of each entry, with its number in `begun`.
    running: Mutex<HashMap<Name, (u64, Announcer)>>,
}

/// A moment, as the number of loads begun before it.
#[derive(Clone, Copy)]
pub(super) struct Arrival(u64);

pub(super) enum Turn {
    Lead(Lead),
    Shared(Arc<Vec<u8>>),
    Alone,
}

/// The duty to run a load that others may be waiting for. Dropping it hands the duty on.
pub(super) struct Lead {
    backend: Arc<Backend>,
    name: Name,
    number: u64,
    announcer: Announcer,
}

impl Fallbacks {
    pub(super) fn arrival(&self) -> Arrival {
        Arrival(self.begun.load(SeqCst))
    }
}

/// Waits no later than `cutoff`, which is at most one timeout away.
pub(super) async fn take_turn(
    backend: &Arc<Backend>,
    name: Name,
    arrival: Arrival,
    cutoff: Option<Instant>,
) -> Turn {
    let (fallbacks, connection) = (&backend.fallbacks, &backend.connection);
    // Letting an earlier load finish gathers the callers for the next, but an outage mustn't add much delay.
    let gathering_ends = cutoff.unwrap_or_else(|| Instant::now() + connection.timeout());
    let deadline = cutoff.unwrap_or(gathering_ends + backend.settings.max_wait);
    loop {
        let (can_share, listener) = {
            let mut running = fallbacks.running.lock();
            match running.get(&name) {
                Some((number, announcer)) if *number > arrival.0 => (true, Listener::to(announcer)),
                Some((_, announcer)) if Instant::now() < gathering_ends => {
                    (false, Listener::to(announcer))
                }
                _ => {
                    let number = fallbacks.begun.fetch_add(1, SeqCst) + 1;
                    let announcer = Announcer::default();
                    running.insert(name.clone(), (number, announcer.clone()));
                    let backend = Arc::clone(backend);
                    return Turn::Lead(Lead {
                        backend,
                        name,
                        number,
                        announcer,
                    });
                }
            }
        };
        if can_share {
            match connection.before(deadline, listener.outcome()).await {
                Some(Outcome::Value(bytes)) => return Turn::Shared(bytes),
                Some(Outcome::Abandoned) => {}
                _ => return Turn::Alone,
            }
        } else {
            connection.before(gathering_ends, listener.outcome()).await;
        }
    }
}

impl Lead {
    /// Stops taking followers, and says whether there are any, for whom the value is worth encoding.
    pub(super) fn close(&self) -> bool {
        let mut running = self.backend.fallbacks.running.lock();
        if running
            .get(&self.name)
            .is_some_and(|(number, _)| *number == self.number)
        {
            running.remove(&self.name);
        }
        !self.announcer.is_closed()
    }

    pub(super) fn finish(self, outcome: Outcome) {
        self.close();
        self.announcer.send_replace(Some(outcome));
    }
}

impl Drop for Lead {
    fn drop(&mut self) {
        self.close();
        if self.announcer.borrow().is_none() {
            self.announcer
                .send_replace(Some(Outcome::of_dropped_load()));
        }
    }
}
