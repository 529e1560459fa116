//! Following a reservation, and ending it by hand.

use redis::ToRedisArgs;

use super::{Reservation, Status, Stock, reservation::Record, store::Store};
use crate::{Error, connection::Script, helper::check_id};

static SETTLE: Script = ledger_script!("settle.lua");
static HAND_BACK: Script = ledger_script!("fence.lua", "settle.lua");
static ASIDE: Script = ledger_script!("aside.lua");

/// The most that [`Stock::list_set_aside`] lists.
const LISTED: usize = 1000;

impl Stock {
    /// Where the reservation with this id stands: what a waiting buyer polls.
    ///
    /// # Errors
    /// If the id is empty or over 256 bytes, or Redis is away.
    pub async fn status(&self, id: impl AsRef<str>) -> Result<Status, Error> {
        self.store()?.settle("status", id.as_ref(), NO_MORE).await
    }

    /// Counts the reservation's units as sold, and takes it off the queue. Gives its status afterwards.
    ///
    /// One that has failed, as when its hold has lapsed, stays failed.
    ///
    /// # Errors
    /// As for [`status`](Self::status).
    pub async fn confirm(&self, id: impl AsRef<str>) -> Result<Status, Error> {
        self.store()?.settle("confirm", id.as_ref(), NO_MORE).await
    }

    /// Returns the reservation's units to the sale and to its buyer's limit. Gives its status afterwards.
    ///
    /// One that has ended stays as it is. So does one that is with the workers, whose order may be
    /// about to commit.
    ///
    /// # Errors
    /// As for [`status`](Self::status).
    pub async fn release(&self, id: impl AsRef<str>) -> Result<Status, Error> {
        self.store()?.hand_back("release", id.as_ref()).await
    }

    /// The oldest 1,000 reservations that workers gave up on. Their units stay held until you
    /// [`confirm`](Self::confirm), [`release`](Self::release) or [`requeue`](Self::requeue) them.
    ///
    /// # Errors
    /// If Redis is away.
    pub async fn list_set_aside(&self) -> Result<Vec<Reservation>, Error> {
        let store = self.store()?;
        let found: Vec<(String, String)> = store.run(ASIDE.on(&store.keys).arg(LISTED)).await?;
        let read = |(id, stored): (String, String)| {
            Record::parse(&stored).map(|record| record.reservation(id, record.text))
        };
        found.into_iter().map(read).collect()
    }

    /// Gives a reservation that was set aside to the workers again, with all its attempts. Gives its
    /// status afterwards.
    ///
    /// # Errors
    /// As for [`status`](Self::status).
    pub async fn requeue(&self, id: impl AsRef<str>) -> Result<Status, Error> {
        self.store()?.hand_back("requeue", id.as_ref()).await
    }
}

/// For the actions that take nothing but the id.
pub(super) const NO_MORE: Option<&str> = None;

impl Store {
    pub(super) async fn settle(
        &self,
        action: &str,
        id: &str,
        more: impl ToRedisArgs,
    ) -> Result<Status, Error> {
        check_id("reservation id", id)?;
        let script = SETTLE.on(&self.keys).arg((action, id.trim())).arg(more);
        status_in(self.run::<Option<String>>(script).await?.as_deref())
    }

    /// For the actions that a reservation can refuse now and accept later.
    async fn hand_back(&self, action: &str, id: &str) -> Result<Status, Error> {
        check_id("reservation id", id)?;
        let reply: Option<String> = self.change(&HAND_BACK, &[], (action, id.trim())).await?;
        status_in(reply.as_deref())
    }
}

fn status_in(reply: Option<&str>) -> Result<Status, Error> {
    reply.map_or(Ok(Status::Unknown), |stored| {
        Record::parse(stored)?.status()
    })
}
