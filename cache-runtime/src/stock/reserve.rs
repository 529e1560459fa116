//! Taking units for a buyer.

use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::{
    Failure, MAX_UNITS, Reservation, Status, Stock, check,
    reservation::Record,
    store::{Store, unexpected_reply},
};
use crate::{
    Error,
    connection::{Command, Connection, Script},
    helper::{check_id, new_request_id},
};

static RESERVE: Script = Script::new(include_str!("reserve.lua"));

/// The answer to a buyer. Only `Reserved` takes any units.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reserve {
    /// The units are the buyer's, and the reservation is queued.
    Reserved(Reservation),
    /// No units remain.
    SoldOut,
    /// Some units remain, but fewer than were asked for.
    FewerLeft {
        /// How many.
        remaining: u64,
    },
    /// The buyer would go over the sale's limit.
    LimitReached {
        /// How many more units the limit leaves this buyer.
        allowed: u64,
    },
    /// The sale is closed, or Redis has none.
    NotOnSale,
    /// This request was granted earlier, and its reservation has failed since.
    Failed(Failure),
}

impl Stock {
    /// Takes units for a buyer and queues the reservation, in one step.
    ///
    /// After a sell-out this answers from memory, and sees units that another process brings back
    /// within a second.
    ///
    /// # Errors
    /// If the buyer is empty or over 256 bytes, the quantity isn't from 1 to 10¹², or Redis is away.
    /// To be able to ask again after an unknown outcome, use [`reserve_once`](Self::reserve_once).
    pub async fn reserve(&self, buyer: impl AsRef<str>, quantity: u64) -> Result<Reserve, Error> {
        let store = self.store()?;
        let order = Order::new(buyer.as_ref(), quantity)?;
        let now = store.sold_out.now();
        if store.sold_out.answers(now) {
            return Ok(Reserve::SoldOut);
        }
        // Boxed to keep the future small for the answers from memory.
        Box::pin(order.place(store, None, now)).await
    }

    /// Like [`reserve`](Self::reserve), under the caller's own request id, and always asking Redis.
    ///
    /// A buyer who was granted this request gets the same reservation again, even from a later sale.
    /// A request that was refused can be granted later. Never use an id for a second purchase.
    ///
    /// # Errors
    /// As for `reserve`; also if the id is empty or over 256 bytes, or was granted for another quantity.
    pub async fn reserve_once(
        &self,
        buyer: impl AsRef<str>,
        quantity: u64,
        request_id: impl AsRef<str>,
    ) -> Result<Reserve, Error> {
        let store = self.store()?;
        let order = Order::new(buyer.as_ref(), quantity)?;
        check_id("request id", request_id.as_ref())?;
        let id = reservation_id([&store.name, order.buyer, request_id.as_ref()]);
        order.place(store, Some(id), store.sold_out.now()).await
    }
}

/// Derived, so that the database recognises a repeated request even if Redis has forgotten it.
fn reservation_id(parts: [&str; 3]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(format!("{}:{part}", part.len()));
    }
    let digest = hash.finalize();
    let first_half = digest.iter().take(16);
    let number = first_half.fold(0, |number, byte| number << 8 | u128::from(*byte));
    format!("{number:032x}")
}

#[derive(Clone, Copy)]
struct Order<'a> {
    buyer: &'a str,
    quantity: u64,
}

impl<'a> Order<'a> {
    fn new(buyer: &'a str, quantity: u64) -> Result<Self, Error> {
        check_id("buyer", buyer)?;
        check("the quantity", quantity, 1..=MAX_UNITS)?;
        Ok(Self { buyer, quantity })
    }

    async fn place(self, store: &Store, id: Option<String>, asked: u64) -> Result<Reserve, Error> {
        let request = new_request_id();
        let reply = self.send(store, id.as_ref().unwrap_or(&request), &request);
        let reply = reply.await?;
        store.check_durability();
        let answer = self.read(&reply, id.unwrap_or(request))?;
        match answer {
            Reserve::SoldOut => store.sold_out.note(asked),
            Reserve::FewerLeft { .. } | Reserve::NotOnSale | Reserve::Reserved(_) => {
                store.sold_out.forget();
            }
            Reserve::LimitReached { .. } | Reserve::Failed(_) => {}
        }
        Ok(answer)
    }

    /// Resends by itself, because the script has to know that an earlier copy may be on its way.
    async fn send(self, store: &Store, id: &str, request: &str) -> Result<String, Error> {
        let connection = store.connection();
        let script = || {
            let order = (id, self.buyer, self.quantity);
            RESERVE.on(&store.keys[..5]).arg(order)
        };
        let again = |why: &str| store.run(script().arg((request, why)));
        let first = script().arg((request != id).then_some(request));
        let mut reply = connection.call::<String>(first).await;
        let resent = reply.as_ref().is_err_and(Error::is_outcome_unknown);
        if resent {
            reconnected(connection, &store.keys[0]).await;
            reply = again("resent").await;
        }
        if reply.as_ref().is_ok_and(|reply| reply == "sweep") {
            reply = match store.counts().await {
                Ok(_) => again("swept").await,
                Err(error) => Err(error),
            };
        }
        match reply {
            Err(error) if resent => Err(error.with_unknown_outcome()),
            reply => reply,
        }
    }

    fn read(self, reply: &str, id: String) -> Result<Reserve, Error> {
        let (word, rest) = reply.split_once(' ').ok_or_else(unexpected_reply)?;
        let units = || rest.parse().map_err(|_| unexpected_reply());
        Ok(match word {
            "sold-out" => Reserve::SoldOut,
            "not-on-sale" => Reserve::NotOnSale,
            "fewer-left" => Reserve::FewerLeft {
                remaining: units()?,
            },
            "limit-reached" => Reserve::LimitReached { allowed: units()? },
            _ => {
                let record = Record::parse(reply)?;
                if record.quantity != self.quantity {
                    return Err(Error::invalid_input(format!(
                        "the request id was already used for a quantity of {}",
                        record.quantity
                    )));
                }
                match record.status()? {
                    Status::Failed(failure) => Reserve::Failed(failure),
                    _ => Reserve::Reserved(record.reservation(id, self.buyer)),
                }
            }
        })
    }
}

/// Gives the key's server one timeout to come back. It is asked, because its link may still say
/// `Connected` just after a lost reply, and a resend that is refused then would be the last.
async fn reconnected(connection: &Connection, key: &[u8]) {
    // The key is there to route the command, which echoes it.
    let ping = || connection.call::<()>(Command::new("PING").key(key));
    let answered = async {
        while ping().await.is_err() {
            connection.sleep(Duration::from_millis(10)).await;
        }
    };
    let deadline = Instant::now() + connection.timeout();
    connection.before(deadline, answered).await;
}
