//! Following `MOVED`, `ASK` and `TRYAGAIN`. Each says that the command has not run, so nothing that may
//! have run is sent again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Cluster, layout, map::Node};
use crate::{
    error::{Error, ErrorKind},
    transport::{
        era::History,
        failure,
        pipe::{Extent, HEAD, Reading, clock_in},
        wire::{Command, Frame, Script},
    },
};

pub(super) const PAUSE: Duration = Duration::from_millis(10);

/// `MOVED` and then `ASK` is the longest path when the nodes agree. Beyond that they need a moment.
const QUICK_HOPS: usize = 2;

/// One command, so that the value and the clock come from the same node.
static TIMED_READ: Script = Script::new(concat!(
    include_str!("../clock.lua"),
    "return { redis.call('MGET', KEYS[1])[1], time_by_command() or time_by_expiry(1) }"
));

/// The same for a head, which ends at offset `ARGV[1]`. `pcall` makes `WRONGTYPE` an item of the reply.
static TIMED_HEAD_READ: Script = Script::new(concat!(
    include_str!("../clock.lua"),
    "return { redis.pcall('GETRANGE', KEYS[1], '0', ARGV[1]), time_by_command() or time_by_expiry(1) }"
));

enum Redirect {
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
        extent: Extent,
    ) -> Result<Reading, Error> {
        let read = match extent {
            Extent::Whole => TIMED_READ.on(&[key]),
            Extent::Head => TIMED_HEAD_READ.on(&[key]).arg(HEAD - 1),
        };
        let node = self.map.owner(read.slot())?;
        let sent = Instant::now();
        let (reply, node) = self.follow(Redirect::Moved(node), read).await?;
        let Frame::List(items) = reply else {
            return Err(failure::missing_reply());
        };
        let [value, time] = items.try_into().map_err(|_| failure::missing_reply())?;
        let era = node.server.history().unwrap_or(History::Missing).era()?;
        Ok(Reading {
            bytes: extent.bytes_in(value)?,
            clock: Some(clock_in(time)?),
            watch: None,
            era,
            is_trusted: node.server.trust().holds_at(sent),
        })
    }

    /// The result of a command to which `node` gave `reply`, wherever that leads.
    pub(super) async fn conclude(
        &self,
        node: &Node,
        command: Command,
        reply: Result<Frame, Error>,
    ) -> Result<Frame, Error> {
        let reply = reply?;
        match self.redirect(node, &reply) {
            Some(redirect) => Ok(Box::pin(self.follow(redirect, command)).await?.0),
            None => final_reply(node, reply),
        }
    }

    /// The reply, and the node that gave it. Starts no new hop after one timeout.
    async fn follow(
        &self,
        mut redirect: Redirect,
        command: Command,
    ) -> Result<(Frame, Arc<Node>), Error> {
        let deadline = Instant::now() + self.settings.timeout;
        let mut hops = 0;
        loop {
            hops += 1;
            if hops > QUICK_HOPS || matches!(redirect, Redirect::TryAgain) {
                if Instant::now() + self.settings.timeout / 4 > deadline {
                    return Err(still_moving());
                }
                self.background.sleep_until(Instant::now() + PAUSE).await;
            }
            let (node, is_asking) = match redirect {
                Redirect::Moved(node) => (node, false),
                Redirect::Ask(node) => (node, true),
                Redirect::TryAgain => (self.map.owner(command.slot())?, false),
            };
            let server = self.server(&node);
            let (_, mut replies) = server.send(vec![command.clone().asking(is_asking)]).await;
            let reply = replies.pop().ok_or_else(failure::missing_reply)??;
            match self.redirect(&node, &reply) {
                Some(next) => redirect = next,
                None => return Ok((final_reply(&node, reply)?, node)),
            }
        }
    }

    fn redirect(&self, from: &Node, reply: &Frame) -> Option<Redirect> {
        let (code, details) = reply.refusal()?;
        let destination = || {
            let (slot, node) = details.split_once(' ')?;
            Some((layout::endpoint(&from.address, node)?, slot.parse().ok()?))
        };
        match code {
            // Only the layout has the address of a node without a host name.
            "MOVED" if details.contains(layout::UNKNOWN_HOST) => {
                self.map.recheck.notify_one();
                Some(Redirect::TryAgain)
            }
            "MOVED" => {
                destination().map(|(to, slot)| Redirect::Moved(self.map.reassign(slot, &to)))
            }
            "ASK" => destination().map(|(to, _)| Redirect::Ask(self.map.node(&to))),
            "TRYAGAIN" => Some(Redirect::TryAgain),
            _ => None,
        }
    }
}

fn final_reply(node: &Node, reply: Frame) -> Result<Frame, Error> {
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
