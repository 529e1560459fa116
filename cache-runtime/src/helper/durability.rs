//! Warning about a server that can lose what the helpers write.

use std::collections::HashMap;

use super::once::OncePerServer;
use crate::{
    Error, ErrorKind,
    transport::{Command, Connection, FromFrame, Script, ServerInfo},
};

/// Whether the ACL allows the command in `ARGV`. Trying it would leave a denial in the ACL log.
static IS_ALLOWED: Script = Script::new(concat!(
    include_str!("../transport/clock.lua"),
    "return is_allowed(unpack(ARGV)) and 1 or 0"
));

#[derive(Debug, Default)]
pub(crate) struct DurabilityCheck(OncePerServer);

impl DurabilityCheck {
    /// Looks at the server that holds `key`, in the background, and warns if it can lose data: once in
    /// the process for each address and `stake`. Call it after Redis has answered an operation.
    ///
    /// `stake` says what a loss would do, as in "serial numbers could repeat".
    pub(crate) fn start(&self, connection: &Connection, key: &[u8], stake: &'static str) {
        if self.0.is_first(connection, stake) {
            let inspection = Inspection {
                connection: connection.clone(),
                key: key.to_vec(),
                stake,
            };
            connection.spawn(inspection.run());
        }
    }
}

struct Inspection {
    connection: Connection,
    key: Vec<u8>,
    stake: &'static str,
}

impl Inspection {
    async fn run(self) {
        let risks = self.risks().await;
        if !risks.is_empty() {
            let (address, stake) = (self.connection.address(), self.stake);
            let risks = risks.join("; ");
            tracing::warn!("Redis at {address} can lose data, and then {stake}: {risks}");
        }
    }

    async fn risks(&self) -> Vec<String> {
        let Some(info) = self.ask::<String>("INFO", &[]).await else {
            return Vec::new();
        };
        let info = ServerInfo(info);
        let fsync_policy = if info.lacks_append_only_file() {
            None
        } else {
            self.fsync_policy().await
        };
        info.durability_risks(fsync_policy.as_deref())
    }

    async fn fsync_policy(&self) -> Option<String> {
        let settings = self.ask::<HashMap<String, String>>("CONFIG", &["GET", "appendfsync"]);
        settings.await?.remove("appendfsync")
    }

    /// The server's answer. If there is none, the log says what went unchecked.
    async fn ask<T: FromFrame>(&self, name: &'static str, arguments: &[&str]) -> Option<T> {
        let error = match self.call_if_allowed(name, arguments).await {
            Ok(answer) => return Some(answer),
            Err(error) => error,
        };
        let (address, stake) = (self.connection.address(), self.stake);
        let command = [&[name], arguments].concat().join(" ");
        tracing::warn!(
            %error,
            "can't check the durability of Redis at {address} without `{command}`; if it loses data, {stake}"
        );
        None
    }

    async fn call_if_allowed<T: FromFrame>(
        &self,
        name: &'static str,
        arguments: &[&str],
    ) -> Result<T, Error> {
        let is_allowed = IS_ALLOWED.on(&[&self.key]).arg((name, arguments));
        if !self.connection.call_idempotent::<bool>(is_allowed).await? {
            return Err(Error::new(ErrorKind::Refused, "the user's ACL denies it"));
        }
        let command = Command::new(name).arg(arguments).routed_by(&self.key);
        self.connection.call_idempotent(command).await
    }
}
