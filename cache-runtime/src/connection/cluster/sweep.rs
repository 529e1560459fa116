//! Visiting every node that can hold keys, while slots may be moving between them.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::cluster::NodeAddress;

use super::{Cluster, layout, map::Node};
use crate::{
    Error,
    connection::{Attempt, Command, address::Address, batch, failure, link::Link},
};

/// A sweep that can't finish is retried several times a second. Were the healthy shards scanned each
/// time, they could cache nothing under the stem.
const PARTIAL_SWEEP_GAP: Duration = Duration::from_secs(10);

/// When each stem was last swept with a primary missing.
#[derive(Default)]
pub(super) struct PartialSweeps(Mutex<HashMap<Vec<u8>, Instant>>);

impl PartialSweeps {
    fn admit(&self, stem: &[u8], attempt: Attempt) -> bool {
        let mut recent = self.0.lock();
        recent.retain(|_, swept| swept.elapsed() < PARTIAL_SWEEP_GAP);
        let is_due = attempt == Attempt::First || !recent.contains_key(stem);
        if is_due {
            recent.insert(stem.to_vec(), Instant::now());
        }
        is_due
    }
}

/// What the primaries say about themselves.
#[derive(Default)]
struct Survey {
    nodes: Vec<Arc<Node>>,
    /// By node id: its slots, with those on the move in brackets.
    slots: BTreeMap<String, String>,
    failure: Option<Error>,
}

impl Cluster {
    /// Runs `scan` on every node that holds keys.
    ///
    /// A key that moves meanwhile can slip from a node not yet scanned to one already done, so if
    /// anything was moving there is a second round.
    pub(in crate::connection) async fn sweep<F: Future<Output = Result<(), Error>>>(
        &self,
        stem: &[u8],
        attempt: Attempt,
        scan: impl Fn(Arc<Link>) -> F,
    ) -> Result<(), Error> {
        self.map.ready().await?;
        let round = |survey: &Survey| {
            let scans = join_all(survey.nodes.iter().map(|node| scan(self.link(node))));
            let failure = survey.failure.clone();
            async {
                scans
                    .await
                    .into_iter()
                    .chain(failure.map(Err))
                    .collect::<Result<(), _>>()
            }
        };
        let before = self.survey().await;
        if let Some(error) = &before.failure
            && !self.partial_sweeps.admit(stem, attempt)
        {
            return Err(error.clone());
        }
        round(&before).await?;
        let after = self.survey().await;
        if after.slots == before.slots && !after.slots.values().any(|slots| slots.contains('[')) {
            return Ok(());
        }
        round(&after).await
    }

    /// Asks the nodes themselves: the map may be a second old, and lacks a node that is importing
    /// its first slot.
    async fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        let named = survey.ask(self.map.primaries()).await;
        if survey.failure.is_none() {
            let is_receiving = |id: &str| survey.slots.values().any(|slots| slots.contains(id));
            let others = named.into_values().filter(|other| {
                !survey.slots.contains_key(&other.id)
                    && (!other.slots.is_empty() || is_receiving(&other.id))
            });
            let others = others.map(|other| self.map.node(&other.address)).collect();
            survey.ask(others).await;
        }
        survey
    }
}

impl Survey {
    /// Adds the nodes, and gives the others that they name, by id.
    async fn ask(&mut self, nodes: Vec<Arc<Node>>) -> BTreeMap<String, Member> {
        let question = || Command::new("CLUSTER").arg("NODES");
        let answers = nodes
            .iter()
            .map(|node| batch::call::<String>(&node.link, question()));
        let answers = join_all(answers).await;
        let mut named = BTreeMap::new();
        for (node, answer) in nodes.into_iter().zip(answers) {
            let members = answer.and_then(|text| {
                let members = text.lines().filter_map(|l| Member::read(&node.address, l));
                let (own, others): (Vec<_>, Vec<_>) = members.partition(|member| member.is_witness);
                Ok((
                    own.into_iter().next().ok_or_else(failure::missing_reply)?,
                    others,
                ))
            });
            match members {
                Ok((own, others)) => {
                    self.slots.insert(own.id, own.slots);
                    self.nodes.push(node);
                    for other in others {
                        // Of differing views, the one that gives it slots errs toward a visit.
                        if !other.slots.is_empty() || !named.contains_key(&other.id) {
                            named.insert(other.id.clone(), other);
                        }
                    }
                }
                Err(error) => self.failure = Some(error),
            }
        }
        named
    }
}

/// A line of `CLUSTER NODES`: `<id> <ip>:<port>@<bus>[,<host name>] <flags> <five more> <slots>…`.
struct Member {
    id: String,
    address: Address,
    is_witness: bool,
    slots: String,
}

impl Member {
    fn read(witness: &Address, line: &str) -> Option<Self> {
        let fields: Vec<_> = line.split(' ').collect();
        let [id, place, flags, _, _, _, _, _, slots @ ..] = &fields[..] else {
            return None;
        };
        let (endpoint, rest) = place.split_once('@')?;
        let by_name = NodeAddress::try_from(witness.info.addr())
            .ok()?
            .host()
            .parse::<IpAddr>()
            .is_err();
        let address = match rest.split(',').nth(1) {
            Some(name) if by_name && !name.is_empty() => {
                witness.at(name, endpoint.rsplit(':').next()?.parse().ok()?)
            }
            _ => layout::endpoint(witness, endpoint)?,
        };
        Some(Self {
            id: (*id).to_owned(),
            address,
            is_witness: flags.contains("myself"),
            slots: slots.join(" "),
        })
    }
}
