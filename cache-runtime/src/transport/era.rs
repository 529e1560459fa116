//! Telling whether a server has restarted or been promoted since something was written.

use super::{failure, info, wire::Frame};
use crate::error::{Error, ErrorKind};

/// A stretch of time in which a server has lost no write: the first 32 bits of its `master_replid`,
/// which Redis makes anew at every restart and promotion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Era(pub(crate) u32);

impl Era {
    pub(super) const QUESTION: (&str, &str) = ("INFO", "replication");

    /// From the reply to the question, or `None` for what may be a proxy: its answer wouldn't cover all its servers.
    pub(super) fn read(reply: Option<Frame>) -> Result<Self, Error> {
        let Some(reply) = reply else {
            return Err(unknown(
                "this address refuses HELLO, so it may have several servers behind it",
            ));
        };
        let is_denied = matches!(reply.refusal(), Some(("ERR" | "NOPERM", _)));
        let about: String = match failure::accepted(reply) {
            Err(refusal) if is_denied => return Err(unknown(&refusal.to_string())),
            reply => failure::parse(reply?)?,
        };
        let id = info::field(&about, "master_replid");
        let era = id.and_then(|id| u32::from_str_radix(id.get(..8)?, 16).ok());
        era.map(Self)
            .ok_or_else(|| unknown("this server doesn't show it"))
    }
}

fn unknown(cause: &str) -> Error {
    let message = format!("`strict` needs `master_replid` from `INFO replication`: {cause}");
    Error::new(ErrorKind::Unsupported, message)
}
