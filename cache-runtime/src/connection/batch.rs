//! Commands that go to one server together.

use std::sync::Arc;

use redis::{FromRedisValue, Pipeline, Value};

use super::{Command, Script, command::spelled_out, failure, link::Link};
use crate::Error;

pub(super) struct Batch {
    pipeline: Arc<Pipeline>,
    scripts: Vec<Option<&'static Script>>,
}

impl Batch {
    pub(super) fn new(commands: impl IntoIterator<Item = Command>) -> Self {
        let commands = commands.into_iter();
        let mut pipeline = Pipeline::with_capacity(commands.size_hint().0);
        let scripts = commands.map(|c| c.add_to(&mut pipeline)).collect();
        let pipeline = Arc::new(pipeline);
        Self { pipeline, scripts }
    }

    /// One result for each command, in order. An error reply is still a `Value` here.
    ///
    /// Scripts that the server didn't know have not run, and go again in full.
    pub(super) async fn send(&self, link: &Link) -> Vec<Result<Value, Error>> {
        let mut replies = link.send(Arc::clone(&self.pipeline)).await;
        let mut again = Pipeline::new();
        let mut places = Vec::new();
        for (place, (sent, reply)) in self.pipeline.cmd_iter().zip(&replies).enumerate() {
            if matches!(reply, Ok(Value::ServerError(error)) if error.code() == "NOSCRIPT") {
                again.add_command(spelled_out(sent, self.scripts[place]));
                places.push(place);
            }
        }
        if !places.is_empty() {
            for (place, reply) in places.into_iter().zip(link.send(Arc::new(again)).await) {
                replies[place] = reply;
            }
        }
        replies
    }

    /// Like [`send`](Self::send), with error replies as errors.
    pub(super) async fn run(&self, link: &Link) -> Vec<Result<Value, Error>> {
        let replies = self.send(link).await.into_iter();
        replies.map(|r| r.and_then(failure::accepted)).collect()
    }

    /// For each command, a way to get it in a form that any server understands.
    #[cfg(feature = "cluster")]
    pub(super) fn copies(&self) -> impl Iterator<Item = impl FnOnce() -> redis::Cmd> {
        let commands = self.pipeline.cmd_iter().zip(&self.scripts);
        commands.map(|(sent, script)| move || spelled_out(sent, *script))
    }
}

/// Sends one command to this very server.
pub(super) async fn call<T: FromRedisValue>(link: &Link, command: Command) -> Result<T, Error> {
    only(Batch::new([command]).run(link).await)
}

/// Reads the reply to a lone command.
pub(super) fn only<T: FromRedisValue>(mut replies: Vec<Result<Value, Error>>) -> Result<T, Error> {
    failure::parse(replies.pop().ok_or_else(failure::missing_reply)??)
}
