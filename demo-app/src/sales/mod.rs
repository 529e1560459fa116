//! Flash sales. Redis decides who gets a unit, and the database has the last word.

mod crowd;
mod ledger;
mod orders;
mod workers;

use std::cmp::Ordering;

use cache_runtime::{
    Cache,
    serial::Serial,
    stock::{Counts, Decision, Failure, Reservation, Reserve, Status, Stock},
};
use serde::Serialize;

pub use self::{
    crowd::{Crowd, Progress},
    orders::Order,
    workers::Workers,
};
use self::{ledger::Ledger, orders::Orders};
use crate::{
    catalogue::ProductId,
    database::Database,
    error::{Error, Result},
    input::{self, Invalid},
};

const MOST_UNITS: u32 = 1_000_000;

#[derive(Clone, Copy, Serialize)]
pub struct Terms {
    pub stock: u32,
    pub per_buyer: u32,
}

impl Terms {
    pub fn new(stock: i64, per_buyer: i64) -> Result<Self, Invalid> {
        Ok(Self {
            stock: input::number("stock", stock, 0..=MOST_UNITS)?,
            per_buyer: input::number("per_buyer", per_buyer, 1..=MOST_UNITS)?,
        })
    }
}

/// The answer to a buyer.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Purchase {
    Queued { reservation: String },
    Ordered { order: String },
    SoldOut,
    AlreadyBought,
    Failed { reason: String },
}

/// A sale as Redis and the database each see it.
#[derive(Serialize)]
pub struct Figures {
    #[serde(flatten)]
    pub terms: Terms,
    pub remaining: u64,
    pub queued: u64,
    pub sold: u64,
    /// Counted in the database.
    pub orders: u64,
}

#[derive(Clone)]
pub struct Sales {
    cache: Cache,
    ledger: Ledger,
    orders: Orders,
    order_numbers: Serial,
}

impl Sales {
    pub fn new(cache: &Cache, database: &Database, order_numbers: Serial) -> Self {
        Self {
            cache: cache.clone(),
            ledger: Ledger(database.clone()),
            orders: Orders(database.clone()),
            order_numbers,
        }
    }

    /// Opens a new sale, with no orders and in which everyone can buy again.
    pub async fn open(&self, product: ProductId, terms: Terms) -> Result<()> {
        let stock = self.stock(product).per_buyer(terms.per_buyer.into());
        // A first sale opens under the rebuild's lease. Otherwise another instance could find it in the
        // database only, and rebuild it under the first buyers' feet.
        let next_round = || self.ledger.next_round(product, terms);
        if !stock.rebuild(next_round()).await? {
            stock.open(&next_round().await?).await?;
        }
        Ok(())
    }

    /// Reserves one unit. A buyer who repeats a request id gets the same reservation.
    pub async fn buy(
        &self,
        product: ProductId,
        buyer: &str,
        request_id: Option<&str>,
    ) -> Result<Purchase> {
        let buyer = input::text("buyer", buyer)?;
        let request_id = match request_id {
            Some(id) => input::text("request_id", id)?.to_owned(),
            None => format!("{:x}", rand::random::<u128>()),
        };
        // Plain `reserve` would answer "sold out" from memory, for up to a second after another
        // instance has opened a new sale. `reserve_once` always asks.
        let stock = self.stock(product);
        let mut answer = stock.reserve_once(buyer, 1, &request_id).await?;
        if answer == Reserve::NotOnSale {
            self.reconcile(product).await?;
            answer = stock.reserve_once(buyer, 1, &request_id).await?;
        }
        Ok(match answer {
            Reserve::Reserved(reservation) => Purchase::Queued {
                reservation: reservation.id().to_owned(),
            },
            Reserve::SoldOut | Reserve::FewerLeft { .. } => Purchase::SoldOut,
            Reserve::LimitReached { .. } => Purchase::AlreadyBought,
            Reserve::Failed(Failure::Rejected(reason)) => Purchase::Failed { reason },
            _ => Purchase::Failed {
                reason: "the sale isn't open".to_owned(),
            },
        })
    }

    /// What has become of a queued purchase.
    pub async fn follow(&self, product: ProductId, reservation: &str) -> Result<Purchase> {
        let reservation = input::text("reservation", reservation)?;
        // Redis first, so that whatever it has confirmed is found in the database. An order stands
        // even if Redis is away or has lost it.
        let status = self.stock(product).status(reservation).await;
        if let Some(order) = self.orders.number(product, reservation).await? {
            return Ok(Purchase::Ordered { order });
        }
        match status? {
            Status::Queued => Ok(Purchase::Queued {
                reservation: reservation.to_owned(),
            }),
            Status::Failed(Failure::Rejected(reason)) => Ok(Purchase::Failed { reason }),
            _ => Err(Error::NotFound("reservation")),
        }
    }

    pub async fn figures(&self, product: ProductId) -> Result<Figures> {
        // Redis first again: with nothing queued, every order is in the count.
        let counts = self.reconcile(product).await?;
        let sale = self.ledger.sale(product).await?;
        Ok(Figures {
            terms: sale.terms,
            remaining: counts.remaining,
            queued: counts.queued,
            sold: counts.sold,
            orders: self.orders.count(&sale).await?,
        })
    }

    pub async fn latest_orders(&self, product: ProductId) -> Result<Vec<Order>> {
        self.orders.latest(product).await
    }

    /// Takes a sale's keys, which never expire, out of Redis. For a database that is thrown away.
    pub async fn discard(&self, product: ProductId) -> Result<()> {
        let stock = self.stock(product);
        stock.close().await?;
        Ok(stock.remove().await?)
    }

    /// Makes sure that Redis has the database's sale, and gives its counts.
    async fn reconcile(&self, product: ProductId) -> Result<Counts> {
        // In this order, Redis is ahead only if the database really went back.
        let counts = self.stock(product).counts().await;
        let row = self.ledger.sale(product).await?;
        let stock = self.stock(product).per_buyer(row.terms.per_buyer.into());
        let anew = |floor| self.ledger.generation_above(&row, floor);
        match counts? {
            None => stock.rebuild(anew(row.generation)).await?,
            Some(counts) => match counts.generation.cmp(&row.generation) {
                Ordering::Equal => return Ok(counts),
                Ordering::Greater => stock.open(&anew(counts.generation).await?).await?,
                // Whoever raised the generation has died, or is about to open it too. Raising it
                // again would turn that sale's first buyers away.
                Ordering::Less => {
                    let sale = self.ledger.this_generation(&row).await?;
                    stock.open(&sale).await?
                }
            },
        };
        stock.counts().await?.ok_or(Error::SaleReplaced)
    }

    /// The workers' handler, which may see a reservation more than once.
    async fn write_order(&self, product: ProductId, reservation: Reservation) -> Result<Decision> {
        let number = self.order_numbers.next_for(reservation.id()).await?;
        self.orders.write(product, &reservation, &number).await
    }

    fn stock(&self, product: ProductId) -> Stock {
        Stock::new(&self.cache, format!("product-{product}"))
    }
}
