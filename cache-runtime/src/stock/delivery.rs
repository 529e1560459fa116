//! One attempt at one reservation: run the handler, and tell Redis what it decided.

use std::{
    fmt::Display,
    panic::AssertUnwindSafe,
    time::{Duration, Instant},
};

use futures_util::FutureExt;

use super::{Decision, Reservation, Status, reservation::Record, settle::NO_MORE, store::Store};
use crate::Error;

/// The most of a rejection's reason that is stored, in bytes.
const MAX_REASON: usize = 256;

pub(super) struct Delivery {
    reservation: Reservation,
    pub(super) entry: String,
    attempt: u64,
}

impl Delivery {
    /// Reads what `take.lua` took. One that it set aside is reported instead.
    pub(super) fn read(store: &Store, id: String, stored: &str) -> Result<Option<Self>, Error> {
        let record = Record::parse(stored)?;
        if record.is_set_aside() {
            tracing::error!(
                stock = &*store.name,
                reservation = id,
                attempts = record.attempts,
                "a reservation keeps failing and was set aside; its units stay held"
            );
            return Ok(None);
        }
        Ok(Some(Self {
            reservation: record.reservation(id, record.text),
            entry: record.entry.to_owned(),
            attempt: record.attempts,
        }))
    }

    /// Gives back the stream entry. A failure needs no message to Redis: the claim just runs out.
    pub(super) async fn handle<F, E>(
        self,
        store: &Store,
        handler: &impl Fn(Reservation) -> F,
        timeout: Duration,
    ) -> String
    where
        F: Future<Output = Result<Decision, E>>,
        E: Display,
    {
        let decide = async {
            let decided = handler(self.reservation.clone()).await;
            decided.map_err(|error| format!("the handler failed: {error:#}"))
        };
        let decide = AssertUnwindSafe(decide).catch_unwind();
        let deadline = Instant::now() + timeout;
        let outcome = match store.connection().before(deadline, decide).await {
            Some(Ok(Ok(decision))) => self
                .report(store, decision)
                .await
                .map_err(|error| format!("the handler's decision didn't reach Redis: {error}")),
            Some(Ok(Err(cause))) => Err(cause),
            Some(Err(_)) => Err("the handler panicked".to_owned()),
            None => Err(format!("the handler took longer than {timeout:?}")),
        };
        if let Err(cause) = outcome {
            tracing::warn!(
                stock = &*store.name,
                reservation = self.reservation.id(),
                attempt = self.attempt,
                cause,
                "an attempt at a reservation failed"
            );
        }
        self.entry
    }

    async fn report(&self, store: &Store, decision: Decision) -> Result<(), Error> {
        let id = self.reservation.id();
        match decision {
            Decision::Confirm => {
                let status = store.settle("confirm", id, NO_MORE).await?;
                if status != Status::Confirmed {
                    tracing::error!(
                        stock = &*store.name,
                        reservation = id,
                        ?status,
                        "an order was written for units that Redis no longer holds"
                    );
                }
            }
            Decision::Reject(reason) => {
                let reason = &reason[..reason.floor_char_boundary(MAX_REASON)];
                let attempt = (&self.entry, self.attempt, reason);
                _ = store.settle("reject", id, attempt).await?;
                store.sold_out.forget();
            }
        }
        Ok(())
    }
}
