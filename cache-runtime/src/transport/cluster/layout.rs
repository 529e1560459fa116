//! What a node says about the cluster.

use std::{collections::HashMap, ops::RangeInclusive};

use crate::{
    error::{Error, ErrorKind},
    transport::{
        address::Address,
        failure,
        wire::{Command, Frame, FromFrame},
    },
};

/// What a cluster that announces host names gives for a node that has none.
pub(super) const UNKNOWN_HOST: &str = "?";

/// One node's view of who serves which slots.
pub(super) struct Layout {
    pub(super) ranges: Vec<(RangeInclusive<u16>, Address)>,
    /// Primaries and replicas.
    pub(super) members: Vec<Address>,
    /// A node that takes the cluster for down may be the one that is cut off, and out of date.
    pub(super) is_up: bool,
}

impl Layout {
    pub(super) fn questions() -> [Command; 2] {
        ["INFO", "SLOTS"].map(|question| Command::new("CLUSTER").arg(question))
    }

    /// From `witness`'s replies to the [`questions`](Self::questions).
    pub(super) fn read(witness: &Address, replies: Vec<Frame>) -> Result<Self, Error> {
        let [info, slots] = replies.try_into().map_err(|_| failure::missing_reply())?;
        let info: String = failure::parse(answer(witness, info)?)?;
        let mut layout = Self {
            ranges: Vec::new(),
            members: Vec::new(),
            is_up: info.contains("cluster_state:ok"),
        };
        for range in failure::parse::<Vec<Vec<Frame>>>(answer(witness, slots)?)? {
            let mut fields = range.into_iter();
            let slots = next_field(&mut fields)?..=next_field(&mut fields)?;
            let nodes = fields.map(|node| member(witness, node));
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
            let message = format!("the cluster node at {witness} has no slot map yet");
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        layout.ranges.sort_by_key(|(slots, _)| *slots.start());
        Ok(layout)
    }
}

fn answer(witness: &Address, reply: Frame) -> Result<Frame, Error> {
    match reply.refusal() {
        Some(("NOAUTH", _)) => failure::admitted(witness, reply),
        Some(("ERR", _)) => Err(failure::wrong_scheme(
            witness,
            "is not a cluster node: start the URL with redis:// (rediss:// for TLS)",
        )),
        _ => failure::accepted(reply),
    }
}

fn next_field<T: FromFrame>(fields: &mut impl Iterator<Item = Frame>) -> Result<T, Error> {
    failure::parse_only(fields.next().map(Ok))
}

/// `node` lists a host, a port, an id and further details.
fn member(witness: &Address, node: Frame) -> Result<Address, Error> {
    let mut fields = failure::parse::<Vec<Frame>>(node)?.into_iter();
    let mut host: Option<String> = next_field(&mut fields)?;
    let port = next_field(&mut fields)?;
    if host.as_deref() == Some(UNKNOWN_HOST) {
        let details = fields
            .nth(1)
            .and_then(HashMap::<String, String>::from_frame);
        host = details.and_then(|mut details| details.remove("ip"));
    }
    Ok(witness.at(&host.unwrap_or_default(), port))
}

/// The node that `witness` calls `host:port`, or just `:port` if it shares its host.
pub(super) fn endpoint(witness: &Address, text: &str) -> Option<Address> {
    let (host, port) = text.rsplit_once(':')?;
    let host = if host == UNKNOWN_HOST { "" } else { host };
    Some(witness.at(host.trim_matches(['[', ']']), port.parse().ok()?))
}
