//! What a node says about the cluster.

use std::ops::RangeInclusive;

use redis::{Pipeline, Value, cluster::NodeAddress};

use crate::{
    Error, ErrorKind,
    connection::{address::Address, failure},
};

/// One node's view of who serves which slots.
pub(super) struct Layout {
    pub(super) ranges: Vec<(RangeInclusive<u16>, Address)>,
    /// Primaries and replicas.
    pub(super) members: Vec<Address>,
    /// A node that takes the cluster for down may be the one that is cut off, and out of date.
    pub(super) is_up: bool,
}

impl Layout {
    pub(super) fn questions() -> Pipeline {
        let mut questions = redis::pipe();
        questions.cmd("CLUSTER").arg("INFO");
        questions.cmd("CLUSTER").arg("SLOTS");
        questions
    }

    /// From `witness`'s replies to the [`questions`](Self::questions).
    pub(super) fn read(witness: &Address, replies: Vec<Value>) -> Result<Self, Error> {
        let [info, slots] = replies.try_into().map_err(|_| failure::missing_reply())?;
        let info: String = failure::parse(answer(witness, info)?)?;
        let mut layout = Self {
            ranges: Vec::new(),
            members: Vec::new(),
            is_up: info.contains("cluster_state:ok"),
        };
        for range in failure::parse::<Vec<Vec<Value>>>(answer(witness, slots)?)? {
            let [first, last, nodes @ ..] = &range[..] else {
                return Err(failure::missing_reply());
            };
            let slots = failure::parse(first.clone())?..=failure::parse(last.clone())?;
            let nodes = nodes.iter().map(|node| member(witness, node));
            let nodes: Vec<_> = nodes.collect::<Result<_, _>>()?;
            layout
                .ranges
                .extend(nodes.first().map(|primary| (slots, primary.clone())));
            for node in nodes {
                if !layout.members.contains(&node) {
                    layout.members.push(node);
                }
            }
        }
        if layout.ranges.is_empty() {
            let message = format!("the cluster node at {witness} knows of no slots yet");
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        layout.ranges.sort_by_key(|(slots, _)| *slots.start());
        Ok(layout)
    }
}

fn answer(witness: &Address, reply: Value) -> Result<Value, Error> {
    match &reply {
        Value::ServerError(error) if error.code() == "NOAUTH" => {
            Err(failure::connecting(witness, &error.clone().into()))
        }
        Value::ServerError(error) if error.code() == "ERR" => Err(failure::wrong_scheme(
            witness,
            "is no cluster node: start the URL with redis:// (rediss:// for TLS)",
        )),
        _ => failure::accepted(reply),
    }
}

fn member(witness: &Address, node: &Value) -> Result<Address, Error> {
    let Some([host, port, ..]) = node.as_sequence() else {
        return Err(failure::missing_reply());
    };
    let host: Option<String> = failure::parse(host.clone())?;
    Ok(witness.at(&host.unwrap_or_default(), failure::parse(port.clone())?))
}

/// The node that `witness` calls `host:port`, or just `:port` if it shares its host.
pub(super) fn endpoint(witness: &Address, text: &str) -> Option<Address> {
    if let Some(port) = text.strip_prefix(':').and_then(|port| port.parse().ok()) {
        return Some(witness.at("", port));
    }
    let node = NodeAddress::try_from(text).ok()?;
    Some(witness.at(node.host(), node.port()))
}
