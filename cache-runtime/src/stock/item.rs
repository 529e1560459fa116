//! Where one item's sale lives.

use std::sync::Arc;

use super::sold_out::SoldOut;
use crate::{
    Cache, Error, ErrorKind,
    helper::{
        check_id,
        clock::call_with_clock,
        durability::{DurabilityGate, Stake},
        new_request_id, slot_stem,
    },
    transport::{Arguments, Command, Connection, FromFrame, Script},
};

/// In the order in which the scripts take them. `ledger.lua` says what each holds.
const KEYS: [&str; 7] = [
    "sale", "queue", "buyers", "holds", "forget", "clock", "aside",
];
pub(super) const CLOCK: usize = 5;

pub(super) struct Item {
    pub(super) name: Box<str>,
    pub(super) cache: Cache,
    connection: Connection,
    pub(super) keys: [Vec<u8>; KEYS.len()],
    pub(super) sold_out: Arc<SoldOut>,
    stem: Vec<u8>,
    durability: DurabilityGate,
}

impl Item {
    pub(super) fn new(cache: &Cache, name: &str) -> Result<Self, Error> {
        check_id("stock's name", name)?;
        let (connection, keyspace) = cache.redis()?;
        let stem = [&slot_stem(keyspace, "stock", &[name])[..], b":"].concat();
        Ok(Self {
            name: name.into(),
            cache: cache.clone(),
            connection: connection.clone(),
            keys: KEYS.map(|key| [&stem, key.as_bytes()].concat()),
            sold_out: SoldOut::shared(connection.id(), name),
            stem,
            durability: DurabilityGate::default(),
        })
    }

    pub(super) fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Another key in the sale's slot.
    pub(super) fn key(&self, suffix: &str) -> Vec<u8> {
        [&self.stem, suffix.as_bytes()].concat()
    }

    /// Sends a script, and a numbered copy of it if the reply is lost.
    pub(super) async fn call<T: FromFrame>(
        &self,
        copy: impl Fn(u8) -> Command,
    ) -> Result<T, Error> {
        call_with_clock(&self.connection, &self.keys[CLOCK], copy).await
    }

    /// Runs a script that is safe to send twice.
    pub(super) async fn run<T: FromFrame>(&self, script: Command) -> Result<T, Error> {
        self.call(|_| script.clone()).await
    }

    /// Runs a script that includes `fence.lua`.
    pub(super) async fn run_fenced<T: FromFrame>(
        &self,
        script: &'static Script,
        more_keys: &[Vec<u8>],
        arguments: impl Arguments,
    ) -> Result<T, Error> {
        let resent = self.key(&format!("resent:{}", new_request_id()));
        let keys = [&self.keys, more_keys, &[resent]].concat();
        let command = script.on(&keys).arg(arguments);
        let copy = |number| command.clone().arg(number);
        self.call(copy).await
    }

    /// Runs a fenced script that may end a sell-out, which this process then sees at once.
    pub(super) async fn change<T: FromFrame>(
        &self,
        script: &'static Script,
        more_keys: &[Vec<u8>],
        arguments: impl Arguments,
    ) -> Result<T, Error> {
        let reply = self.run_fenced(script, more_keys, arguments).await;
        self.sold_out.forget();
        reply
    }

    pub(super) async fn check_durability(&self) -> Result<(), Error> {
        const STAKE: Stake = Stake {
            loss: "stock could be sold twice",
            way_out: "open the sale from your database with `rebuild`",
        };
        self.durability
            .pass(self.connection(), &self.keys[0], &STAKE)
            .await
    }
}

/// Doesn't quote the reply, which may name a buyer.
pub(super) fn unexpected_reply() -> Error {
    let message = "Redis holds stock data that this library didn't write";
    Error::new(ErrorKind::UnexpectedReply, message)
}
