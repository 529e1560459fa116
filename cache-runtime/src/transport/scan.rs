//! Finding every key under a stem on one server, a page at a time.

use super::{failure, info, pipe::CHUNK, server::RemoteServer, wire::Command};
use crate::error::{Error, ErrorKind};

/// How far a scan has got.
///
/// A position means nothing to another process, as after a restart or a failover. So a scan goes on only
/// over the same connection, or if the server gives the same `run_id`.
#[derive(Default)]
pub(super) struct Cursor {
    position: u64,
    /// The connection that the last page was asked for on.
    session: u64,
    run_id: Option<String>,
    is_info_denied: bool,
    is_done: bool,
}

impl Cursor {
    /// Hands each page of keys to `act`. A page counts as done only when that has succeeded.
    pub(super) async fn scan<F: Future<Output = Result<(), Error>>>(
        &mut self,
        server: &RemoteServer,
        stem: &[u8],
        act: &impl Fn(Vec<Vec<u8>>) -> F,
    ) -> Result<(), Error> {
        let pattern = [stem, b"*"].concat();
        while !self.is_done {
            let session = server.sessions();
            let (next, keys, run_id) = self.page(server, &pattern).await?;
            let is_same_process =
                server.sessions() == self.session || (run_id.is_some() && run_id == self.run_id);
            if self.position != 0 && !is_same_process {
                *self = Self::default();
                continue;
            }
            act(keys).await?;
            (self.position, self.is_done) = (next, next == 0);
            (self.session, self.run_id) = (session, run_id);
        }
        Ok(())
    }

    /// The next position, the keys, and the server's `run_id`.
    async fn page(
        &mut self,
        server: &RemoteServer,
        pattern: &[u8],
    ) -> Result<(u64, Vec<Vec<u8>>, Option<String>), Error> {
        let scan = Command::new("SCAN").arg(self.position);
        let mut commands = vec![scan.arg(("MATCH", pattern, "COUNT", CHUNK))];
        if self.position != 0 && !self.is_info_denied {
            // In the same request, so that the same process answers both.
            commands.push(Command::new("INFO").arg("server"));
        }
        let mut replies = server.run(commands).await.into_iter();
        let (next, keys) = failure::parse_only(replies.next()).map_err(explain)?;
        let about = failure::parse_only::<String>(replies);
        self.is_info_denied |= about
            .as_ref()
            .is_err_and(|e| e.kind() == ErrorKind::Refused);
        let run_id = info::field(&about.unwrap_or_default(), "run_id").map(str::to_owned);
        Ok((next, keys, run_id))
    }
}

/// A server or proxy that has no `SCAN` never will, unlike one that is away or denies it to this user.
fn explain(error: Error) -> Error {
    let text = error.to_string().to_lowercase();
    let signs = ["unknown command", "unsupported", "not supported"];
    let is_unknown = error.kind() == ErrorKind::Refused && signs.iter().any(|s| text.contains(s));
    if !is_unknown && error.kind() != ErrorKind::Unsupported {
        return error;
    }
    let message = format!("this needs SCAN; in place of clearing a prefix, evict a tag: {error}");
    Error::new(ErrorKind::Unsupported, message).caused_by(error)
}
