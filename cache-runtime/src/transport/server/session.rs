//! Getting a main connection to a server.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{self, Instant};

use super::pipes::ConnectionSettings;
use crate::{
    error::Error,
    transport::{
        address::Address,
        dial::{Answers, Errand, Greeting, Handshake},
        failure,
        target::Target,
        wire::{Socket, Stream},
    },
};

/// Short, so that with the grace, hits resume within two seconds of Redis's return.
const RECONNECT: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(Duration::from_millis(200))
    .with_jitter()
    .without_max_times();

/// A dial whose packets were lost stays silent after Redis is back. So in an outage, another begins
/// after this time, up to so many at once.
const OVERLAP_AFTER: Duration = Duration::from_millis(400);
const MAX_DIALS: usize = 4;

pub(super) struct Session {
    pub address: Address,
    /// Says when the address is no longer the right one.
    pub target: Target,
    pub socket: (Socket, Box<dyn Stream>),
    pub greeting: Greeting,
}

impl Session {
    pub async fn dial(
        mut target: Target,
        settings: ConnectionSettings,
        answers: Answers,
    ) -> Result<Self, Error> {
        let address = target.current().await?;
        let errand = Errand::Traffic(settings.strictness);
        let handshake = Handshake::new(&address, settings.timeout, errand, &answers);
        let (dialled, greeting) = tokio::select! {
            biased;
            () = target.moved() => return Err(failure::demoted(&address)),
            greeted = handshake.negotiate() => greeted?,
        };
        let socket = dialled.into_socket();
        let stream = socket.register();
        let stream = stream.map_err(|cause| failure::connecting(&address, cause))?;
        Ok(Self {
            address,
            target,
            socket: (socket, stream),
            greeting,
        })
    }

    /// Dials until it succeeds, and reports each failure.
    ///
    /// If there is no outage yet, one begins when a step of the dial has had no answer for the timeout. A
    /// distant server's steps together may take longer.
    pub async fn establish(
        target: &Target,
        settings: ConnectionSettings,
        mut is_outage: bool,
        report: impl Fn(Error),
    ) -> Self {
        let (answers, mut dials) = (Answers::default(), FuturesUnordered::new());
        let (mut pauses, mut next_dial) = (RECONNECT.build(), Instant::now());
        let dial = || Self::dial(target.clone(), settings, Arc::clone(&answers));
        dials.push(dial());
        next_dial += OVERLAP_AFTER;
        loop {
            let error = tokio::select! {
                biased;
                Some(result) = dials.next() => match result {
                    Ok(session) => return session,
                    Err(error) => error,
                },
                () = time::sleep_until(next_dial), if is_outage && dials.len() < MAX_DIALS => {
                    dials.push(dial());
                    next_dial = Instant::now() + OVERLAP_AFTER;
                    continue;
                }
                answer = time::timeout(settings.timeout, answers.notified()), if !is_outage => {
                    if answer.is_ok() {
                        continue;
                    }
                    target.unanswered(settings.timeout)
                }
            };
            is_outage = true;
            report(error);
            if dials.is_empty() {
                next_dial = Instant::now() + pauses.next().unwrap_or_default();
            }
        }
    }
}
