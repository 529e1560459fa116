//! Plays another role, and lets SIGINT end it: `interruptible ROLE ARGUMENTS…`.
//!
//! A shell script starts its background jobs with SIGINT ignored, and their children inherit that. `exec` leaves an
//! ignored signal ignored, but gives a handled one its default action. So this handles SIGINT and then calls `exec`.

use std::{env, os::unix::process::CommandExt, process::Command};

use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &[String]) -> anyhow::Result<()> {
    let _handled = signal(SignalKind::interrupt())?;
    Err(Command::new(env::current_exe()?).args(args).exec().into())
}
