//! Logging in, and finding out what kind of server is behind an address.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::dialled::{Answers, Dialled, dial_limit};
use crate::{
    error::{Error, ErrorKind},
    transport::{
        address::{Address, Role},
        era::{Era, History, Strictness},
        failure,
        login::Login,
        profile::{Dialect, Storing},
        wire::{Command, Frame, Script},
    },
};

/// A script and not `PING`: a server whose writes are paused answers that, and would then time out every miss.
static PROBE: Script = Script::new(include_str!("probe.lua"));

/// What a connection is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::transport) enum Errand {
    /// Questions about the topology.
    Discovery,
    Traffic(Strictness),
}

/// What a server has said about itself.
pub(in crate::transport) struct Greeting {
    pub dialect: Dialect,
    pub is_replica: bool,
    pub history: History,
    pub storing: Storing,
    /// When the login ends, if its provider said.
    pub expiry: Option<Instant>,
    /// Why the server can't serve the cache, though it answers.
    pub defect: Option<Error>,
}

pub(in crate::transport) struct Handshake<'a> {
    address: &'a Address,
    timeout: Duration,
    errand: Errand,
    answers: &'a Answers,
    login: Option<Login>,
}

impl<'a> Handshake<'a> {
    pub fn new(
        address: &'a Address,
        timeout: Duration,
        errand: Errand,
        answers: &'a Answers,
    ) -> Self {
        Self {
            address,
            timeout,
            errand,
            answers,
            login: None,
        }
    }

    /// Connects in the richest dialect that the server takes.
    pub async fn negotiate(mut self) -> Result<(Dialled, Greeting), Error> {
        match self.speak(Dialect::Resp3).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.speak(Dialect::Resp2).await
            }
            Err(error) if failure::is_hang_up(&error) && self.address.role == Role::Standalone => {
                self.after_hang_up().await
            }
            result => result,
        }
    }

    /// A proxy such as twemproxy hangs up on `HELLO`, but so does a server that is stopping, or a link that is cut.
    /// It is the proxy if one socket takes plain commands and closes on `HELLO`, while another stays open.
    async fn after_hang_up(&mut self) -> Result<(Dialled, Greeting), Error> {
        let (mut kept, greeting) = self.speak(Dialect::ClosingProxy).await?;
        let (mut trial, _) = self.speak(Dialect::ClosingProxy).await?;
        match trial.ask(&[Command::new("HELLO").arg(2)]).await {
            Err(error) if failure::is_hang_up(&error) => {
                kept.ask(&[self.probe(1)]).await?;
                Ok((kept, greeting))
            }
            _ => self.speak(Dialect::Resp3).await,
        }
    }

    /// Connects in one dialect. As a rule, all the checks take one round trip.
    pub async fn speak(&mut self, mut dialect: Dialect) -> Result<(Dialled, Greeting), Error> {
        let (address, limit) = (self.address, dial_limit(self.timeout));
        let mut dialled = Dialled::connect(address, limit, self.answers).await?;
        // Only now, so that a provider isn't asked again and again while the server is down.
        if self.login.is_none() {
            self.login = address.login().await?;
        }
        let login = self.login.as_ref();

        let hello = || {
            let hello = Command::new("HELLO").arg(3);
            hello.arg(login.map(Login::hello_arguments))
        };
        let hello = matches!(dialect, Dialect::Resp3 | Dialect::Resp3Proxy).then(hello);
        let auth = login.filter(|_| hello.is_none()).map(Login::command);
        let database = address.database;
        let select = (database != 0).then(|| Command::new("SELECT").arg(database));
        // Without a key where that is possible, because the user may not be allowed the cache's keys.
        let probe = (self.errand != Errand::Discovery)
            .then(|| self.probe(usize::from(dialect == Dialect::ClosingProxy)));
        let strictness = match self.errand {
            Errand::Discovery => Strictness::Off,
            Errand::Traffic(strictness) => strictness,
        };
        let era = (strictness != Strictness::Off && dialect == Dialect::Resp3).then(Era::question);
        // A server that can't save refuses this, and all writes, but runs the probe.
        let ping = (self.errand != Errand::Discovery).then(|| Command::new("PING"));
        let [hello, auth, select, probe, ping, mut era] = dialled
            .ask_some([hello, auth, select, probe, ping, era])
            .await?;

        let hello = hello.map(|reply| self.read_hello(reply)).transpose()?;
        if hello.as_ref().is_some_and(Hello::is_proxy) {
            (dialect, era) = (Dialect::Resp3Proxy, None);
        }
        for reply in [auth, select].into_iter().flatten() {
            failure::admitted(address, reply)?;
        }
        let missing = match probe {
            Some(reply) => self.read_probe(reply, &mut dialled).await?,
            None => Vec::new(),
        };
        let [server, version] = ["server", "version"].map(|name| hello.as_ref()?.field(name));
        let mut defect =
            (!missing.is_empty()).then(|| failure::lacking(address, version, &missing));
        // A command that is missing or denied is no failure. But a refusal that passes, such as `BUSY`, mustn't leave
        // the socket without its era.
        let unless_passing = |reply: Frame| match reply.refusal() {
            Some(("ERR" | "NOPERM" | "unsupported", _)) => Ok(reply),
            _ => failure::admitted(address, reply),
        };
        ping.map(unless_passing).transpose()?;
        let era = Era::read(era.map(unless_passing).transpose()?);
        let history = History::new(strictness, &era);
        if history == History::Missing {
            defect = defect.or(era.err());
        }
        address.note_answer();
        let greeting = Greeting {
            dialect,
            history,
            storing: Storing::of(server.unwrap_or_default(), version.unwrap_or_default()),
            is_replica: hello.as_ref().is_some_and(Hello::is_replica),
            expiry: login.and_then(|login| login.expiry),
            defect,
        };
        Ok((dialled, greeting))
    }

    /// The error is `Unsupported` if the server may work without `HELLO`.
    fn read_hello(&self, reply: Frame) -> Result<Hello, Error> {
        let is_unsupported = match reply.refusal() {
            Some(("ERR", details)) => !details.contains("max number of clients"),
            Some(("NOPERM" | "NOPROTO" | "unsupported", _)) => true,
            // The password was in the command, so this server wants it in an `AUTH`.
            Some(("NOAUTH", _)) => self.login.is_some(),
            _ => false,
        };
        let unsupported = || {
            let message = format!("Redis at {} refuses HELLO or RESP3", self.address);
            Error::new(ErrorKind::Unsupported, message)
        };
        if is_unsupported {
            return Err(unsupported());
        }
        let hello = Hello::read(failure::admitted(self.address, reply)?)?;
        hello.check_role(self.address)?;
        match hello.0.get("proto") {
            Some(Frame::Number(2)) => Err(unsupported()),
            _ => Ok(hello),
        }
    }

    fn probe(&self, keys: usize) -> Command {
        let key = &self.address.probe_key[..];
        PROBE.on(&[key][..keys]).arg(key)
    }

    /// The commands that the server lacks.
    async fn read_probe(
        &self,
        mut reply: Frame,
        dialled: &mut Dialled,
    ) -> Result<Vec<String>, Error> {
        // Some services refuse a script that has no key.
        if matches!(
            reply.refusal(),
            Some(("ERR" | "CROSSSLOT" | "wrong" | "invalid", _))
        ) {
            let mut replies = dialled.ask(&[self.probe(1)]).await?;
            reply = replies.pop().ok_or_else(failure::missing_reply)?;
            if matches!(reply.refusal(), Some(("MOVED" | "ASK", _))) {
                return Ok(Vec::new());
            }
        }
        failure::parse(failure::admitted(self.address, reply)?)
    }
}

/// The reply to `HELLO`.
pub(in crate::transport) struct Hello(HashMap<String, Frame>);

impl Hello {
    pub fn read(reply: Frame) -> Result<Self, Error> {
        failure::parse(reply).map(Self)
    }

    pub fn is_replica(&self) -> bool {
        matches!(self.field("role"), Some("replica" | "slave"))
    }

    fn is_proxy(&self) -> bool {
        self.field("server")
            .is_some_and(|name| name.contains("proxy"))
    }

    fn says(&self, field: &str, word: &str) -> bool {
        self.field(field) == Some(word)
    }

    fn field(&self, name: &str) -> Option<&str> {
        match self.0.get(name)? {
            Frame::Text(text) => str::from_utf8(text).ok(),
            _ => None,
        }
    }

    fn check_role(&self, address: &Address) -> Result<(), Error> {
        match address.role {
            Role::Standalone if self.says("mode", "cluster") => Err(failure::wrong_scheme(
                address,
                "is a cluster node: start the URL with redis+cluster:// (rediss+cluster:// for TLS), \
                 and turn on the cargo feature `cluster`",
            )),
            Role::Standalone if self.says("mode", "sentinel") => Err(failure::wrong_scheme(
                address,
                "is a sentinel: write the URL as redis+sentinel://host:port/service \
                 (rediss+sentinel:// for TLS), and turn on the cargo feature `sentinel`",
            )),
            Role::Primary if self.is_replica() => Err(failure::demoted(address)),
            _ => Ok(()),
        }
    }
}

/// Connects for questions about the topology.
#[cfg(any(feature = "cluster", feature = "sentinel"))]
pub(in crate::transport) async fn for_discovery(
    address: &Address,
    timeout: Duration,
) -> Result<(Dialled, Greeting), Error> {
    let answers = Answers::default();
    let handshake = Handshake::new(address, timeout, Errand::Discovery, &answers);
    handshake.negotiate().await
}
