//! Opening a sale from what the database knows.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    fmt,
    time::{Duration, Instant},
};

use super::{
    MAX_UNITS, Stock,
    item::{Item, unexpected_reply},
};
use crate::{
    Error, ErrorKind,
    helper::{check_id, new_request_id},
    limits::check_range,
    transport::{Command, Script},
};

pub(super) static SALE: Script = ledger_script!("fence.lua", "sale.lua");
static REBUILD: Script = Script::new(include_str!("rebuild.lua"));

/// Lua compares whole numbers exactly up to here.
const MAX_GENERATION: u64 = 1 << 52;

/// How long a crashed rebuild keeps others waiting.
const LEASE: Duration = Duration::from_secs(3);
const RENEWAL: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(25);

/// Buyers go to Redis this many at a time, into a draft that expires if it is abandoned.
const DRAFT_BATCH: usize = 1000;
const DRAFT_LIFETIME: Duration = Duration::from_mins(5);

/// A sale as the database knows it.
///
/// The generation keeps the old sale's queued orders from being written after a rebuild. Keep it in the database, and raise it
/// in the transaction that reads the sale. Then have the worker's transaction reject a reservation of
/// any other [generation](super::Reservation::generation). Each order is thus either counted here or
/// never written.
///
/// ```
/// use cache_runtime::stock::Sale;
///
/// // Generation 2 has 17 units left, after two orders.
/// let sale = Sale::new(2, 17).bought("ann", 1).bought("bo", 2);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Sale {
    generation: u64,
    remaining: u64,
    buyers: BTreeMap<String, u64>,
}

impl Sale {
    /// A sale with so many units left to sell.
    pub fn new(generation: u64, remaining: u64) -> Self {
        Self {
            generation,
            remaining,
            buyers: BTreeMap::new(),
        }
    }

    /// Adds an earlier order, which counts as sold and towards its buyer's limit.
    pub fn bought(mut self, buyer: impl Into<String>, quantity: u64) -> Self {
        let units = self.buyers.entry(buyer.into()).or_default();
        *units = units.saturating_add(quantity);
        self
    }

    /// The units sold, if the whole sale is within the limits.
    pub(super) fn checked(&self) -> Result<u64, Error> {
        check_range("the generation", self.generation, 0..=MAX_GENERATION)?;
        let mut total = self.remaining;
        for (buyer, units) in &self.buyers {
            check_id("buyer", buyer)?;
            check_range("a buyer's quantity", *units, 1..=MAX_UNITS)?;
            total = total.saturating_add(*units);
        }
        check_range("the sale's quantity", total, 0..=MAX_UNITS)?;
        Ok(total - self.remaining)
    }
}

impl fmt::Debug for Sale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sale")
            .field("generation", &self.generation)
            .field("remaining", &self.remaining)
            .field("buyers", &self.buyers.len())
            .finish()
    }
}

impl Stock {
    /// Opens this sale in place of an earlier generation, or of none. Says whether it did.
    ///
    /// As with [`replace`](Self::replace), the old sale's reservations stay queued.
    ///
    /// # Errors
    /// If the sale or a setting is outside its limits, or Redis is away.
    pub async fn open(&self, sale: &Sale) -> Result<bool, Error> {
        self.install("open", &new_request_id(), sale).await
    }

    /// If Redis has no sale, awaits `read` and opens what it gives. Says whether this call opened it.
    ///
    /// Of the callers in all processes one reads, and the others wait until the sale is open. So call
    /// it at start-up, and whenever a buyer is told [`NotOnSale`](super::Reserve::NotOnSale).
    ///
    /// # Errors
    /// As for [`open`](Self::open); also if `read` fails, if Redis loses its data meanwhile, or if
    /// another's rebuild outlasts the cache's [`max_wait`](crate::CacheBuilder::max_wait).
    pub async fn rebuild<E: From<Error>>(
        &self,
        read: impl Future<Output = Result<Sale, E>>,
    ) -> Result<bool, E> {
        let store = self.store()?;
        self.terms.checked()?;
        let request = new_request_id();
        if !store.acquire_lease(&request).await? {
            return Ok(false);
        }
        let rebuilt = async {
            let sale = read.await?;
            Ok(self.install("rebuild", &request, &sale).await?)
        };
        let outcome = tokio::select! {
            outcome = rebuilt => outcome,
            never = store.keep_lease(&request) => match never {},
        };
        // Not awaited: if it fails the lease lapses.
        let connection = store.connection().clone();
        let release = store.prepare("renew", &request, Duration::ZERO);
        store
            .connection()
            .spawn(async move { connection.call::<()>(release).await });
        outcome
    }

    pub(super) async fn install(
        &self,
        action: &str,
        request: &str,
        sale: &Sale,
    ) -> Result<bool, Error> {
        let store = self.store()?;
        let (terms, sold) = (self.terms.checked()?, sale.checked()?);
        let buyers: Vec<_> = sale.buyers.iter().collect();
        for batch in buyers.chunks(DRAFT_BATCH) {
            let draft = store.prepare("draft", request, DRAFT_LIFETIME);
            let draft = batch.iter().fold(draft, Command::arg);
            store.run::<()>(draft).await?;
        }
        let keys = store.draft_and_lease(request);
        let figures = (sale.remaining, sold, sale.generation, buyers.len());
        let opening = (action, request, &terms, figures);
        let reply: String = store.change(&SALE, &keys, opening).await?;
        match reply.as_str() {
            "done" => Ok(true),
            "unchanged" => Ok(false),
            "interrupted" => Err(store.not_opened("Redis lost track of the attempt; try again")),
            _ => Err(unexpected_reply()),
        }
    }
}

impl Item {
    /// False if there is a sale, and so nothing to rebuild.
    async fn acquire_lease(&self, request: &str) -> Result<bool, Error> {
        let deadline = Instant::now() + self.cache.max_wait();
        loop {
            let reply: String = self.run(self.prepare("acquire", request, LEASE)).await?;
            match reply.as_str() {
                "done" => return Ok(true),
                "unchanged" => return Ok(false),
                "busy" if Instant::now() < deadline => self.connection().sleep(POLL).await,
                "busy" => return Err(self.not_opened("another caller is still rebuilding it")),
                _ => return Err(unexpected_reply()),
            }
        }
    }

    async fn keep_lease(&self, request: &str) -> Infallible {
        loop {
            self.connection().sleep(RENEWAL).await;
            // A lease that is lost shows when the sale is opened.
            _ = self.run::<()>(self.prepare("renew", request, LEASE)).await;
        }
    }

    fn prepare(&self, action: &str, request: &str, lifetime: Duration) -> Command {
        let [draft, lease] = self.draft_and_lease(request);
        let script = REBUILD.on(&[&self.keys[0], &draft, &lease]);
        script.arg((action, request, lifetime.as_millis()))
    }

    fn draft_and_lease(&self, request: &str) -> [Vec<u8>; 2] {
        [self.key(&format!("draft:{request}")), self.key("lease")]
    }

    fn not_opened(&self, cause: &str) -> Error {
        let message = format!("the sale of {:?} wasn't opened: {cause}", self.name);
        Error::new(ErrorKind::Unavailable, message)
    }
}
