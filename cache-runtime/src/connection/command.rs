//! Commands and Lua scripts, ready to send.

use std::sync::OnceLock;

use redis::{Arg, Cmd, Pipeline, ToRedisArgs};

/// A Lua script, sent by its hash.
pub(crate) struct Script {
    source: &'static str,
    hashed: OnceLock<redis::Script>,
}

impl Script {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self {
            source,
            hashed: OnceLock::new(),
        }
    }

    /// A call of the script on `keys`, which share a cluster slot.
    pub(crate) fn on(&'static self, keys: &[impl AsRef<[u8]>]) -> Command {
        let hashed = self.hashed.get_or_init(|| redis::Script::new(self.source));
        let mut call = Command::new("EVALSHA").arg(hashed.get_hash());
        call.script = Some(self);
        keys.iter().fold(call.arg(keys.len()), Command::key)
    }
}

#[derive(Clone)]
pub(crate) struct Command {
    cmd: Cmd,
    script: Option<&'static Script>,
    /// The place of the first key among the words.
    routing_key: Option<usize>,
}

/// The command in a form that needs no loaded script: `EVAL` in place of `EVALSHA`.
pub(super) fn spelled_out(sent: &Cmd, script: Option<&Script>) -> Cmd {
    let Some(script) = script else {
        return sent.clone();
    };
    let mut eval = redis::cmd("EVAL");
    eval.arg(script.source);
    for arg in sent.args_iter().skip(2) {
        if let Arg::Simple(bytes) = arg {
            eval.arg(bytes);
        }
    }
    eval
}

impl Command {
    pub(crate) fn new(name: &str) -> Self {
        let mut cmd = Cmd::with_capacity(10, 192);
        cmd.arg(name);
        Self {
            cmd,
            script: None,
            routing_key: None,
        }
    }

    /// Adds an argument that names a key. The first one decides which server gets the command.
    pub(crate) fn key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.routing_key.get_or_insert(self.cmd.args_iter().len());
        self.arg(key.as_ref())
    }

    pub(crate) fn arg(mut self, arg: impl ToRedisArgs) -> Self {
        self.cmd.arg(arg);
        self
    }

    #[cfg(feature = "cluster")]
    pub(super) fn routing_key(&self) -> Option<&[u8]> {
        match self.cmd.args_iter().nth(self.routing_key?)? {
            Arg::Simple(key) => Some(key),
            _ => None,
        }
    }

    /// Moves the command into the pipeline, and gives the script that it calls.
    pub(super) fn add_to(self, pipeline: &mut Pipeline) -> Option<&'static Script> {
        pipeline.add_command(self.cmd);
        self.script
    }
}
