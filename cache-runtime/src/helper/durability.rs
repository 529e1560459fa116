//! Finding out whether a server can lose what the helpers write.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    Error, ErrorKind,
    transport::{Command, Connection, FromFrame, ServerInfo},
};

/// How long a server is taken to stay as it was found.
const FINDING_LASTS: Duration = Duration::from_secs(2);

/// Past this many connections, all findings are forgotten.
const MAX_FINDINGS: usize = 1024;

/// By the id of the connection. In a cluster, the node that was asked stands for all.
static FINDINGS: Mutex<BTreeMap<u64, Arc<Finding>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Finding {
    /// How the server can lose writes, each with its fix.
    pub(crate) risks: Vec<String>,
    /// It is this crate's own server, for tests and demos.
    is_embedded: bool,
    at: Instant,
}

/// What is true of the server that holds `key`.
pub(crate) async fn finding(connection: &Connection, key: &[u8]) -> Result<Arc<Finding>, Error> {
    let known = FINDINGS.lock().get(&connection.id()).cloned();
    if let Some(known) = known.filter(|known| known.at.elapsed() < FINDING_LASTS) {
        return Ok(known);
    }
    let finding = Arc::new(Box::pin(inspect(connection, key)).await?);
    let mut findings = FINDINGS.lock();
    if findings.len() >= MAX_FINDINGS {
        findings.clear();
    }
    findings.insert(connection.id(), Arc::clone(&finding));
    Ok(finding)
}

async fn inspect(connection: &Connection, key: &[u8]) -> Result<Finding, Error> {
    let mut finding = Finding {
        risks: Vec::new(),
        is_embedded: false,
        at: Instant::now(),
    };
    connection.meet_owner_of(key).await?;
    let Some(info) = ask::<String>(connection, key, Command::new("INFO")).await? else {
        let risk = "it won't say what it keeps (allow `INFO` and `HELLO`, with no proxy between)";
        finding.risks.push(risk.into());
        return Ok(finding);
    };
    let info = ServerInfo(info);
    let mut fsync_policy = None;
    if !info.lacks_append_only_file() {
        let question = Command::new("CONFIG").arg(("GET", "appendfsync"));
        let settings = ask::<HashMap<String, String>>(connection, key, question).await?;
        fsync_policy = settings.and_then(|mut settings| settings.remove("appendfsync"));
        if fsync_policy.is_none() {
            finding
                .risks
                .push("it won't say how often it syncs (allow `CONFIG GET`)".into());
        }
    }
    finding
        .risks
        .extend(info.durability_risks(fsync_policy.as_deref()));
    finding.is_embedded = info.is_embedded();
    Ok(finding)
}

/// `None` if the server will never answer that.
async fn ask<T: FromFrame>(
    connection: &Connection,
    key: &[u8],
    question: Command,
) -> Result<Option<T>, Error> {
    if connection.is_proxy() {
        return Ok(None);
    }
    match connection.call_idempotent(question.routed_by(key)).await {
        Ok(answer) => Ok(Some(answer)),
        // The helper's own command hasn't been sent, so its outcome is known.
        Err(error) if error.kind() == ErrorKind::Unavailable => Err(error.with_known_outcome()),
        Err(_) => Ok(None),
    }
}

#[cfg(any(feature = "serial", feature = "stock"))]
pub(crate) use self::gate::{DurabilityGate, Stake};

#[cfg(any(feature = "serial", feature = "stock"))]
mod gate;
