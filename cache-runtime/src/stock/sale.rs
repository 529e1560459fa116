//! Opening, counting and ending a sale.

use super::{
    MAX_UNITS, Sale, Stock,
    item::{Item, unexpected_reply},
    rebuild::SALE,
};
use crate::{
    Error, ErrorKind,
    helper::{check_id, new_request_id},
    limits::check_range,
    transport::Script,
};

static COUNTS: Script = ledger_script!("counts.lua");

/// A sale's figures at one instant. Always, `remaining + held + sold == total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Which sale of the item this is: see [`Sale`].
    pub generation: u64,
    /// False once the sale is closed.
    pub is_open: bool,
    /// Units loaded and restocked.
    pub total: u64,
    /// Units that can be reserved.
    pub remaining: u64,
    /// Units in reservations that haven't ended.
    pub held: u64,
    /// Units in confirmed reservations.
    pub sold: u64,
    /// Reservations that wait for a worker or are with one, those of earlier sales included.
    pub queued: u64,
    /// Reservations that are [set aside](Stock::list_set_aside), those of earlier sales included.
    pub set_aside: u64,
}

impl Stock {
    /// Opens a sale of generation 0, unless Redis has one, open or closed. Says whether it did.
    ///
    /// Every instance can call it at start-up. If Redis has lost a sale, this starts it afresh: use
    /// [`rebuild`](Self::rebuild) to go on from what the database knows.
    ///
    /// # Errors
    /// If the units exceed 10¹², a setting is outside its limits, or Redis is away. Also if the server
    /// [can lose writes](ErrorKind::NotDurable), unless you [accept that](Self::accept_data_loss).
    pub async fn load(&self, units: u64) -> Result<bool, Error> {
        self.install_afresh("load", units).await
    }

    /// Opens a new sale of the next generation, in which every buyer starts afresh.
    ///
    /// The old sale's reservations stay queued and can still end, without touching the new counts.
    ///
    /// # Errors
    /// As for [`load`](Self::load).
    pub async fn replace(&self, units: u64) -> Result<(), Error> {
        self.install_afresh("replace", units).await.map(drop)
    }

    /// For a sale that only Redis knows.
    async fn install_afresh(&self, action: &str, units: u64) -> Result<bool, Error> {
        let sale = Sale::new(0, units);
        sale.checked()?;
        self.terms.checked()?;
        if !self.accepts_data_loss {
            self.store()?.check_durability().await?;
        }
        self.install(action, &new_request_id(), &sale).await
    }

    /// Adds units to the open sale.
    ///
    /// # Errors
    /// If no sale is open, the units are zero or take its total above 10¹², or Redis is away.
    pub async fn restock(&self, units: u64) -> Result<(), Error> {
        self.restock_once(units, new_request_id()).await
    }

    /// Like [`restock`](Self::restock), but adds nothing if this request id has added units already.
    ///
    /// The id is kept for [`remember_for`](Self::remember_for), and adds again after that. So this is for
    /// retries, and not for code that runs at every start-up.
    ///
    /// # Errors
    /// As for `restock`; also if the id is empty or over 256 bytes, or has added another quantity.
    pub async fn restock_once(&self, units: u64, request_id: impl AsRef<str>) -> Result<(), Error> {
        let store = self.store()?;
        check_range("the quantity", units, 1..=MAX_UNITS)?;
        check_id("request id", request_id.as_ref())?;
        let request = format!("restock:{}", request_id.as_ref());
        let restock = ("restock", request, units, MAX_UNITS);
        let reply: String = store.change(&SALE, &[], restock).await?;
        match reply.split_once(' ').unwrap_or((&reply, "")) {
            ("done", added) if added.parse() == Ok(units) => Ok(()),
            ("done", added) => Err(Error::invalid_input(format!(
                "the request id was already used for a quantity of {added}"
            ))),
            ("too-many", _) => Err(Error::invalid_input(format!(
                "{units} more units would take the sale above its limit of {MAX_UNITS}"
            ))),
            ("not-on-sale", _) => Err(store.wrong_state("has no open sale to restock")),
            _ => Err(unexpected_reply()),
        }
    }

    /// Stops selling. Reservations that were made can still end, and `load` doesn't reopen the sale.
    ///
    /// # Errors
    /// If Redis is away.
    pub async fn close(&self) -> Result<(), Error> {
        self.store()?.end("close").await
    }

    /// Deletes a closed sale, queued reservations included. One small key stays for an hour, so that a
    /// resent copy of this request can't delete the next sale.
    ///
    /// # Errors
    /// If the sale is still open, or Redis is away.
    pub async fn remove(&self) -> Result<(), Error> {
        self.store()?.end("remove").await
    }

    /// The units that are neither held nor sold: 0 if Redis has no sale. It always asks Redis.
    ///
    /// # Errors
    /// If Redis is away.
    pub async fn remaining(&self) -> Result<u64, Error> {
        Ok(self.counts().await?.map_or(0, |counts| counts.remaining))
    }

    /// The sale's figures, or `None` if Redis has no sale.
    ///
    /// # Errors
    /// If Redis is away.
    pub async fn counts(&self) -> Result<Option<Counts>, Error> {
        let store = self.store()?;
        let counts = store.counts().await?;
        if counts.is_none_or(|counts| counts.remaining > 0 || !counts.is_open) {
            store.sold_out.forget();
        }
        Ok(counts)
    }
}

impl Item {
    /// Returns the units of every overdue hold first, a batch at a time.
    pub(super) async fn counts(&self) -> Result<Option<Counts>, Error> {
        loop {
            let reply: (bool, Option<[u64; 8]>) = self.run(COUNTS.on(&self.keys)).await?;
            if let (false, figures) = reply {
                return Ok(figures.map(Counts::from_figures));
            }
        }
    }

    async fn end(&self, action: &str) -> Result<(), Error> {
        let reply: String = self.change(&SALE, &[], (action, new_request_id())).await?;
        match reply.as_str() {
            "done" | "unchanged" => Ok(()),
            "still-open" => Err(self.wrong_state("is still on sale: close it first")),
            _ => Err(unexpected_reply()),
        }
    }

    fn wrong_state(&self, problem: &str) -> Error {
        let message = format!("the stock {:?} {problem}", self.name);
        Error::new(ErrorKind::SaleState, message)
    }
}

impl Counts {
    fn from_figures(figures: [u64; 8]) -> Self {
        let [
            generation,
            open,
            total,
            remaining,
            held,
            sold,
            queued,
            set_aside,
        ] = figures;
        Self {
            generation,
            is_open: open == 1,
            total,
            remaining,
            held,
            sold,
            queued,
            set_aside,
        }
    }
}
