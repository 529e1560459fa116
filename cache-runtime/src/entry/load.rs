//! Running a body under its claims, and settling them with what it gave.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    flights::Outcome,
    format::{Encoding, Payload, Stamp},
    lease::{self, Bid, Mode, Storable, Verdict},
    lookup::Lookup,
    slot::{Claim, State},
    stack::{self, Purpose},
    tags::{self, Tokens},
};
use crate::{
    backend::Backend,
    evict::Coverage,
    key::Location,
    observe::{Event, Meter, Problem},
};

/// How long after a failed reload the stale value is served without another try.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);

/// Dropping it releases its leases.
pub(crate) struct Load {
    backend: Arc<Backend>,
    pub(crate) meter: Arc<Meter>,
    parts: Vec<Part>,
}

struct Part {
    index: usize,
    location: Location,
    claim: Claim,
    standby: Option<Standby>,
}

/// An old value that may cover a failure.
struct Standby {
    payload: Payload,
    encoding: Encoding,
    stamp: Stamp,
}

impl Load {
    /// Takes the claims that a lookup ended with.
    pub(crate) fn after(lookup: &mut Lookup) -> Self {
        let (backend, meter) = (Arc::clone(&lookup.backend), Arc::clone(&lookup.meter));
        let rules = lookup.rules;
        let may_serve_old = !rules.stale.is_zero() && !rules.is_refresh;
        let parts = lookup.slots.drain(..).filter_map(|slot| {
            let State::Claimed(claim) = slot.state else {
                return None;
            };
            meter.count(Event::Miss);
            let old = slot
                .old
                .filter(|_| may_serve_old && matches!(claim, Claim::Lease(_)));
            let encoding = rules.encoding;
            Some(Part {
                index: slot.index,
                location: slot.location,
                claim,
                standby: old.zip(slot.stamp).map(|(payload, stamp)| Standby {
                    payload,
                    encoding,
                    stamp,
                }),
            })
        });
        let parts = parts.collect();
        Self {
            backend,
            meter,
            parts,
        }
    }

    /// Takes an entry's lease from whoever holds it, for an update that is about to run.
    pub(crate) async fn overwriting(
        backend: Arc<Backend>,
        meter: Arc<Meter>,
        location: Location,
        encoding: Encoding,
    ) -> Self {
        let tokens = Tokens::ensure(&backend.connection, location.tags.to_vec()).await;
        let result = match tokens.of(&location.tags) {
            Ok(tokens) => {
                let (location, stamp) = (location.clone(), encoding.stamp(&tokens));
                let bid = Bid {
                    location,
                    stamp,
                    mode: Mode::Force,
                    is_tentative: false,
                };
                lease::acquire(&backend, &meter, vec![bid])
                    .await
                    .pop()
                    .unwrap_or(Ok(None))
            }
            Err(error) => Err(error),
        };
        let lease = result
            .inspect_err(|error| meter.report(Problem::Redis, error))
            .ok()
            .flatten();
        let claim = lease.map_or(Claim::Alone, Claim::Lease);
        let parts = vec![Part {
            index: 0,
            location,
            claim,
            standby: None,
        }];
        Self {
            backend,
            meter,
            parts,
        }
    }

    /// The body, aware of the keys that it holds.
    fn enter<F: Future>(
        &self,
        purpose: Purpose,
        body: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let keys = self.parts.iter().map(|part| part.location.key.clone());
        stack::enter(keys.collect(), purpose, body)
    }

    pub(crate) fn update<F: Future>(&self, body: F) -> impl Future<Output = F::Output> + use<F> {
        self.enter(Purpose::Update, body)
    }

    pub(crate) async fn run<F: Future + Unpin>(&self, body: F) -> F::Output {
        let began = Instant::now();
        let output = self.enter(Purpose::Load, body).await;
        self.meter.count_load(began.elapsed());
        output
    }

    /// Stores what `encode` gives for each index and size limit. The future says whether every value is in Redis.
    pub(crate) fn store(
        self,
        encode: &mut dyn FnMut(usize, usize, &Meter) -> Option<Storable>,
    ) -> impl Future<Output = bool> + use<> {
        let count = self.parts.len();
        let mut encode = |index| encode(index, self.backend.settings.max_value_size, &self.meter);
        let mut verdicts = Vec::new();
        for Part { index, claim, .. } in self.parts {
            match claim {
                Claim::Lease(lease) => verdicts.push((
                    lease,
                    encode(index).map_or(Verdict::Discard, Verdict::Store),
                )),
                Claim::Lead(lead) if lead.close() => {
                    let value = encode(index).map(|value| Outcome::Value(Arc::new(value.bytes)));
                    lead.finish(value.unwrap_or(Outcome::Failed));
                }
                Claim::Lead(_) | Claim::Alone => {}
            }
        }
        let settled = lease::settle(&self.backend, &self.meter, verdicts);
        async move { settled.await.into_iter().filter(|stored| *stored).count() == count }
    }

    /// Gives up the claims of a body that failed. The future gives the old value of every index, if they
    /// may all still be served. Dropping it stops nothing.
    pub(crate) fn fail(self) -> impl Future<Output = Option<Vec<(usize, Payload)>>> + use<> {
        let Self {
            backend,
            meter,
            parts,
        } = self;
        let (mut verdicts, mut standbys) = (Vec::new(), Vec::new());
        for Part {
            index,
            location,
            claim,
            standby,
        } in parts
        {
            let pause = standby.as_ref().map_or(Duration::ZERO, |_| RELOAD_PAUSE);
            standbys.push(standby.map(|standby| (index, location, standby)));
            match claim {
                Claim::Lease(lease) => verdicts.push((lease, Verdict::Restore { pause })),
                Claim::Lead(lead) => lead.finish(Outcome::Failed),
                Claim::Alone => {}
            }
        }
        let settled = lease::settle(&backend, &meter, verdicts);
        async move {
            let restored = settled.await;
            let standbys: Vec<_> = standbys.into_iter().collect::<Option<_>>()?;
            if restored.len() < standbys.len() || restored.contains(&false) {
                return None;
            }
            still_valid(&backend, standbys).await
        }
    }
}

/// A lease survives the eviction of a tag, and one that is still queued, so those are checked here.
async fn still_valid(
    backend: &Backend,
    standbys: Vec<(usize, Location, Standby)>,
) -> Option<Vec<(usize, Payload)>> {
    let mut all_tags = Vec::new();
    for (_, location, _) in &standbys {
        all_tags.extend_from_slice(&location.tags);
    }
    let tokens = tags::read(&backend.connection, &all_tags).await.ok()??;
    let mut tokens = tokens.as_slice();
    let check = |(index, location, standby): (usize, Location, Standby)| {
        let is_current = standby
            .encoding
            .stamp(tokens.split_off(..location.tags.len())?)
            == standby.stamp;
        (is_current && backend.evictions.coverage(&location) == Coverage::Clear)
            .then_some((index, standby.payload))
    };
    standbys.into_iter().map(check).collect()
}
