//! Refusing to count on a server that can lose writes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Error, ErrorKind, helper::once::OncePerServer, transport::Connection};

/// What a helper risks on such a server.
pub(crate) struct Stake {
    /// As in "serial numbers could repeat".
    pub(crate) loss: &'static str,
    /// The way that is safe on any server.
    pub(crate) way_out: &'static str,
}

/// Kept in a helper's handle. Once it has let an operation through it stays open, so that a backup that attaches as a
/// replica doesn't stop a running program.
#[derive(Debug, Default)]
pub(crate) struct DurabilityGate {
    is_open: AtomicBool,
    warning: OncePerServer,
}

impl DurabilityGate {
    /// Looks at the server that holds `key`. The embedded server only gets a warning.
    pub(crate) async fn pass(
        &self,
        connection: &Connection,
        key: &[u8],
        stake: &Stake,
    ) -> Result<(), Error> {
        if self.is_open.load(Relaxed) {
            return Ok(());
        }
        let finding = super::finding(connection, key).await?;
        if !finding.risks.is_empty() {
            let (address, risks, loss) =
                (connection.address(), finding.risks.join("; "), stake.loss);
            let problem = format!("Redis at {address} can lose data, and then {loss}: {risks}");
            if !finding.is_embedded {
                let ways = format!(
                    "{}, make the server durable, or call `accept_data_loss()`",
                    stake.way_out
                );
                return Err(Error::new(
                    ErrorKind::NotDurable,
                    format!("{problem}. To go on, {ways}"),
                ));
            }
            if self.warning.is_first(connection, loss) {
                tracing::warn!("{problem}");
            }
        }
        self.is_open.store(true, Relaxed);
        Ok(())
    }
}
