//! What each primary says about itself.

use std::collections::HashMap;

use super::report::{CheckResult, Persistence, ServerFacts};
use crate::{
    error::Error,
    transport::{Command, Connection, Era, PrimaryAnswer, ServerInfo},
};

const PINGS: usize = 5;

pub(super) struct Surveyed {
    pub(super) facts: ServerFacts,
    info: Result<ServerInfo, Error>,
}

pub(super) async fn survey(connection: &Connection) -> Vec<Surveyed> {
    let mut pings: Vec<PrimaryAnswer<()>> = Vec::new();
    for _ in 0..PINGS {
        pings.extend(connection.ask_primaries(&Command::new("PING")).await);
    }
    let fsync = Command::new("CONFIG").arg(("GET", "appendfsync"));
    let settings = connection
        .ask_primaries::<HashMap<String, String>>(&fsync)
        .await;
    let infos = connection
        .ask_primaries::<String>(&Command::new("INFO"))
        .await;

    let surveyed = |PrimaryAnswer {
                        address, answer, ..
                    }: PrimaryAnswer<String>| {
        let own_pings = pings
            .iter()
            .filter(|ping| ping.address == address && ping.answer.is_ok());
        let mut times: Vec<_> = own_pings.map(|ping| ping.took).collect();
        times.sort_unstable();
        let own_settings = settings.iter().find(|settings| settings.address == address);
        let fsync =
            own_settings.and_then(|own| own.answer.as_ref().ok()?.get("appendfsync").cloned());
        let info = answer.map(ServerInfo);
        let field = |name| info.as_ref().ok()?.field(name);
        let valkey = field("valkey_version").map(|number| format!("Valkey {number}"));
        let facts = ServerFacts {
            address,
            version: valkey.or_else(|| Some(format!("Redis {}", field("redis_version")?))),
            latency: times.get(times.len() / 2).copied(),
            eviction_policy: field("maxmemory_policy").map(str::to_owned),
            max_memory: field("maxmemory").and_then(|bytes| bytes.parse().ok()),
            persistence: field("aof_enabled").map(|enabled| match enabled {
                "0" => Persistence::NoAppendOnlyFile,
                _ => Persistence::AppendOnlyFile(fsync),
            }),
        };
        Surveyed { facts, info }
    };
    infos.into_iter().map(surveyed).collect()
}

impl Surveyed {
    pub(super) fn can_be_strict(&self) -> CheckResult {
        match &self.info {
            Ok(info) => match Era::of(&info.0) {
                Ok(_) => CheckResult::Works,
                Err(error) => CheckResult::Fails(error.to_string()),
            },
            Err(error) => {
                CheckResult::Fails(format!("it needs INFO (add the ACL rule `+info`): {error}"))
            }
        }
    }

    pub(super) fn is_durable(&self) -> CheckResult {
        let (Ok(info), Some(persistence)) = (&self.info, &self.facts.persistence) else {
            return CheckResult::Unknown("INFO doesn't say (the ACL rule is `+info`)".into());
        };
        let fsync = match persistence {
            Persistence::AppendOnlyFile(policy) => policy.as_deref(),
            Persistence::NoAppendOnlyFile => None,
        };
        match (&info.durability_risks(fsync)[..], fsync) {
            ([], Some(_)) => CheckResult::Works,
            ([], None) => CheckResult::Unknown(
                "`appendfsync` can't be read (the ACL rule is `+config|get`)".into(),
            ),
            (risks, _) => CheckResult::Fails(format!(
                "the server can lose the helpers' data: {}",
                risks.join("; ")
            )),
        }
    }
}
