//! Following the primary that the sentinels name.
//!
//! Every sentinel is asked, and not just the first that answers: one that is cut off names the old
//! primary, and only the one that leads a failover knows of it before the replica is promoted.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use redis::{ProtocolVersion, PushInfo, aio::SendError};
use tokio::{
    sync::{Notify, watch},
    time,
};

use super::{
    address::Address, failure, handshake, io_thread::IoThread, target::Whereabouts,
    topology::Service,
};
use crate::{Error, ErrorKind};

/// How often a sentinel is asked when it announces nothing.
const POLL: Duration = Duration::from_millis(500);

const EVENTS: [&str; 3] = ["+elected-leader", "+promoted-slave", "+switch-master"];

/// How long the first choice waits for the slower sentinels, which may know better.
const GRACE: Duration = Duration::from_millis(100);

/// How long a lost sentinel's last word outranks older news. Not for ever, because a rebuilt group
/// starts its epochs again.
const MEMORY: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Opinion {
    primary: Address,
    /// Rises with each failover.
    epoch: u64,
    /// This sentinel is promoting a replica, so what the primary takes now will be lost.
    is_promoting: bool,
    heard: Instant,
}

/// What is known from one sentinel.
#[derive(Clone, Default)]
struct Report {
    opinion: Option<Opinion>,
    /// Why the last attempt to ask it failed, if it did.
    failure: Option<Error>,
}

/// Starts asking the sentinels.
pub(super) fn follow(
    thread: &IoThread,
    service: &Service,
    timeout: Duration,
) -> watch::Receiver<Whereabouts> {
    let (reports, heard) = watch::channel(vec![Report::default(); service.sentinels.len()]);
    for (index, sentinel) in service.sentinels.iter().enumerate() {
        let informant = Informant {
            service: service.clone(),
            sentinel: sentinel.clone(),
            limit: handshake::connect_timeout(timeout),
            reports: reports.clone(),
            index,
        };
        thread.spawn(informant.run());
    }
    let (verdicts, whereabouts) = watch::channel(None);
    thread.spawn(arbitrate(heard, verdicts));
    whereabouts
}

async fn arbitrate(mut heard: watch::Receiver<Vec<Report>>, verdicts: watch::Sender<Whereabouts>) {
    let is_in = |report: &Report| report.opinion.is_some() || report.failure.is_some();
    _ = time::timeout(GRACE, heard.wait_for(|reports| reports.iter().all(is_in))).await;
    loop {
        let verdict = verdict(&heard.borrow_and_update());
        verdicts.send_if_modified(|current| {
            let is_news = match (&*current, &verdict) {
                (_, None) => false,
                (Some(Ok(old)), Some(Ok(new))) => old != new,
                _ => true,
            };
            if is_news {
                if let Some(Ok(primary)) = &verdict {
                    tracing::info!(%primary, "the sentinels name a primary");
                }
                *current = verdict;
            }
            is_news
        });
        if heard.changed().await.is_err() {
            return;
        }
    }
}

/// The opinion of the highest epoch. While no sentinel answers, their last word stands.
fn verdict(reports: &[Report]) -> Whereabouts {
    let opinions = || {
        let reports = reports.iter();
        reports.filter_map(|report| Some((report.opinion.as_ref()?, report.failure.is_none())))
    };
    let Some(latest) = opinions().map(|(opinion, _)| opinion.heard).max() else {
        let failures = reports.iter().map(|report| report.failure.as_ref());
        let failures: Vec<_> = failures.collect::<Option<_>>()?;
        return Some(Err(failure::most_telling(failures.into_iter().cloned())));
    };
    let (best, answers) = opinions()
        .filter(|(opinion, _)| opinion.heard + MEMORY > latest)
        .max_by_key(|(opinion, answers)| (opinion.epoch, *answers, opinion.is_promoting))?;
    Some(if answers && best.is_promoting {
        Err(failure::demoted(&best.primary))
    } else {
        Ok(best.primary.clone())
    })
}

/// Keeps one sentinel's report up to date.
struct Informant {
    service: Service,
    sentinel: Address,
    limit: Duration,
    reports: watch::Sender<Vec<Report>>,
    index: usize,
}

impl Informant {
    async fn run(self) {
        loop {
            let Err(error) = self.listen().await;
            self.reports.send_modify(|reports| {
                let report = &mut reports[self.index];
                if report.failure.replace(error.clone()).is_none() {
                    tracing::warn!(%error, "a sentinel can't be asked for the primary");
                }
            });
            time::sleep(POLL / 2).await;
        }
    }

    async fn listen(&self) -> Result<Infallible, Error> {
        let news = Arc::new(Notify::new());
        let pushed = Arc::clone(&news);
        let config = handshake::config().set_push_sender(move |_: PushInfo| {
            pushed.notify_one();
            Ok::<_, SendError>(())
        });
        let dial = handshake::dial(&self.sentinel, ProtocolVersion::RESP3, &config);
        let mut socket = self.in_time(dial).await??;
        // The polls do without it, if the user may not subscribe.
        _ = self.in_time(socket.subscribe(&EVENTS)).await?;

        // In this order, a failover between the two can't give the old address the new epoch.
        let mut questions = redis::pipe();
        for question in ["MASTER", "GET-MASTER-ADDR-BY-NAME"] {
            questions
                .cmd("SENTINEL")
                .arg((question, &self.service.name));
        }
        loop {
            let replies = self.in_time(socket.send_packed_commands(&questions, 0, 2));
            let replies = replies
                .await?
                .map_err(|_| failure::closed(&self.sentinel))?;
            let report = Report {
                opinion: Some(self.opinion(replies)?),
                failure: None,
            };
            self.reports.send_modify(|all| all[self.index] = report);
            _ = time::timeout(POLL, news.notified()).await;
        }
    }

    fn opinion(&self, replies: Vec<redis::Value>) -> Result<Opinion, Error> {
        let [details, address] = replies.try_into().map_err(|_| failure::missing_reply())?;
        let details = failure::accepted(details).map_err(|error| self.explain(error))?;
        let details: HashMap<String, String> = failure::parse(details)?;
        let (host, port): (String, u16) = failure::parse(failure::accepted(address)?)?;
        let epoch = details.get("config-epoch").and_then(|e| e.parse().ok());
        // Before these steps it hasn't won the election, and after them it names the new primary.
        let step = details.get("failover-state").map(String::as_str);
        Ok(Opinion {
            primary: self.service.primary.at(&host, port),
            epoch: epoch.unwrap_or(0),
            is_promoting: matches!(
                step,
                Some("select_slave" | "send_slaveof_noone" | "wait_promotion")
            ),
            heard: Instant::now(),
        })
    }

    fn explain(&self, refusal: Error) -> Error {
        let (sentinel, name) = (&self.sentinel, &self.service.name);
        let text = refusal.to_string();
        if text.contains("No such master") {
            let message = format!(
                "the sentinel at {sentinel} knows no service {name:?}: \
                 end the URL with the name in its `sentinel monitor` line"
            );
            Error::new(ErrorKind::InvalidUrl, message)
        } else if text.contains("unknown command") {
            let fix = "is no sentinel: list the sentinels in the URL, or start it with redis://";
            failure::wrong_scheme(sentinel, fix)
        } else {
            refusal
        }
    }

    async fn in_time<T>(&self, future: impl Future<Output = T>) -> Result<T, Error> {
        let output = time::timeout(self.limit, future).await;
        output.map_err(|_| failure::unanswered(&self.sentinel, self.limit))
    }
}
