//! Following `MOVED`, `ASK` and `TRYAGAIN`. Each says that the command has not run, so nothing that may
//! have run is sent again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use redis::{Cmd, RedisError, ServerError, Value, cluster_routing::Slot};

use super::{Cluster, layout, map::Node};
use crate::{
    Error, ErrorKind,
    connection::{Reading, ServerTime, failure},
};

pub(super) const PAUSE: Duration = Duration::from_millis(10);

/// `MOVED` and then `ASK` is the longest honest path. Beyond that the nodes disagree, and need a moment.
const QUICK_HOPS: usize = 2;

/// One command, so that the value and the clock come from the same node.
const TIMED_READ: &str = "return { redis.call('MGET', KEYS[1])[1], redis.call('TIME') }";

enum Detour {
    Moved(Arc<Node>),
    /// The key has left a slot that is moving, or is not in it yet.
    Ask(Arc<Node>),
    /// The slot is moving, and the command's keys aren't all on one side.
    TryAgain,
}

impl Cluster {
    /// A read that the key's supposed owner refused. It has no watch, because the key is on the move.
    pub(super) async fn read_redirected(
        &self,
        key: &[u8],
        deadline: Instant,
    ) -> Result<Reading, Error> {
        let slot = Some(Slot::for_key(key));
        let mut read = redis::cmd("EVAL");
        read.arg(TIMED_READ).arg(1).arg(key);
        let node = self.map.owner(slot)?;
        let reply = self.hop(&node, &read, false, deadline).await;
        let reply = self.conclude(node, reply, || read, slot, deadline).await?;
        let (bytes, time) = failure::parse(reply)?;
        Ok(Reading {
            bytes,
            now: Some(ServerTime::from_reply(time)?),
            watch: None,
        })
    }

    /// The result of a command to which `node` gave `reply`, wherever that leads.
    pub(super) async fn conclude(
        &self,
        node: Arc<Node>,
        reply: Result<Value, Error>,
        command: impl FnOnce() -> Cmd,
        slot: Option<Slot>,
        deadline: Instant,
    ) -> Result<Value, Error> {
        let reply = reply?;
        match self.detour(&node, &reply) {
            Some(detour) => Box::pin(self.follow(detour, command(), slot, deadline)).await,
            None => last_word(&node, reply),
        }
    }

    async fn follow(
        &self,
        mut detour: Detour,
        command: Cmd,
        slot: Option<Slot>,
        deadline: Instant,
    ) -> Result<Value, Error> {
        let mut hops = 0;
        loop {
            hops += 1;
            if hops > QUICK_HOPS || matches!(detour, Detour::TryAgain) {
                // Gives up early enough that the last try isn't cut short, with its outcome unknown.
                if Instant::now() + self.timeout / 4 > deadline {
                    return Err(still_moving());
                }
                self.thread.sleep_until(Instant::now() + PAUSE).await;
            }
            let (node, is_asking) = match detour {
                Detour::Moved(node) => (node, false),
                Detour::Ask(node) => (node, true),
                Detour::TryAgain => (self.map.owner(slot)?, false),
            };
            let reply = self.hop(&node, &command, is_asking, deadline).await?;
            match self.detour(&node, &reply) {
                Some(next) => detour = next,
                None => return last_word(&node, reply),
            }
        }
    }

    async fn hop(
        &self,
        node: &Arc<Node>,
        command: &Cmd,
        is_asking: bool,
        deadline: Instant,
    ) -> Result<Value, Error> {
        if Instant::now() >= deadline {
            return Err(still_moving());
        }
        let mut pipeline = redis::pipe();
        if is_asking {
            pipeline.cmd("ASKING");
        }
        pipeline.add_command(command.clone());
        let link = self.link(node);
        let replies = self
            .thread
            .before(deadline, link.send(Arc::new(pipeline)))
            .await;
        let silence = || failure::silent(&node.address, self.timeout).with_unknown_outcome();
        let mut replies = replies.ok_or_else(silence)?.into_iter();
        let reply = replies.next_back().ok_or_else(failure::missing_reply)?;
        // Without leave to send ASKING, the two nodes would point at each other until the deadline.
        if let Some(Ok(asking)) = replies.next() {
            failure::accepted(asking)?;
        }
        reply
    }

    fn detour(&self, from: &Node, reply: &Value) -> Option<Detour> {
        let Value::ServerError(error) = reply else {
            return None;
        };
        let destination = |error: &ServerError| {
            let error = RedisError::from(error.clone());
            let (node, slot) = error.redirect_node()?;
            Some((layout::endpoint(&from.address, node)?, Slot::new(slot)?))
        };
        match error.code() {
            "MOVED" => {
                destination(error).map(|(to, slot)| Detour::Moved(self.map.reassign(slot, &to)))
            }
            "ASK" => destination(error).map(|(to, _)| Detour::Ask(self.map.node(&to))),
            "TRYAGAIN" => Some(Detour::TryAgain),
            _ => None,
        }
    }
}

fn last_word(node: &Node, reply: Value) -> Result<Value, Error> {
    let reply = failure::accepted(reply)?;
    if node.is_deposed() {
        return Err(failure::demoted(&node.address).with_unknown_outcome());
    }
    Ok(reply)
}

fn still_moving() -> Error {
    let message = "the key's slot is being moved to another cluster node; the command has not run";
    Error::new(ErrorKind::Unavailable, message)
}
