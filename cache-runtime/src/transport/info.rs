//! What a server says about itself in `INFO`.

/// The value of one line in a reply to `INFO`.
pub(super) fn field<'a>(reply: &'a str, name: &str) -> Option<&'a str> {
    let value = |line: &'a str| line.strip_prefix(name)?.strip_prefix(':');
    reply.lines().find_map(value)
}

/// A whole reply.
#[cfg(any(
    feature = "admin",
    feature = "codes",
    feature = "serial",
    feature = "stock"
))]
pub(crate) struct ServerInfo(pub(crate) String);

#[cfg(any(
    feature = "admin",
    feature = "codes",
    feature = "serial",
    feature = "stock"
))]
impl ServerInfo {
    pub(crate) fn field(&self, name: &str) -> Option<&str> {
        field(&self.0, name)
    }

    pub(crate) fn lacks_append_only_file(&self) -> bool {
        self.field("aof_enabled") == Some("0")
    }

    /// Whether `embedded::Server` started it.
    pub(crate) fn is_embedded(&self) -> bool {
        self.field("config_file")
            .is_some_and(|path| path.ends_with("/cache-runtime-embedded.conf"))
    }

    /// How the server can lose data, each with its fix. `INFO` doesn't show `appendfsync`, so the caller gives that.
    pub(crate) fn durability_risks(&self, fsync_policy: Option<&str>) -> Vec<String> {
        let mut risks = Vec::new();
        if self.lacks_append_only_file() {
            risks.push("it keeps no append-only file (set `appendonly yes`)".to_owned());
        } else if let Some(policy) = fsync_policy.filter(|policy| *policy != "always") {
            risks.push(format!(
                "`appendfsync {policy}` loses the last writes in a crash (set `appendfsync always`)"
            ));
        }
        if let Some(policy) = self.field("maxmemory_policy")
            && policy != "noeviction"
            && self.field("maxmemory") != Some("0")
        {
            risks.push(format!(
                "`maxmemory-policy {policy}` drops keys when memory is full (set `noeviction`)"
            ));
        }
        if self
            .field("connected_slaves")
            .is_some_and(|count| count != "0")
        {
            risks.push(
                "a failover to its replica loses the last writes (no setting prevents that)"
                    .to_owned(),
            );
        }
        risks
    }
}
