//! The task that keeps a server connected, and says whether it is away.

use std::{
    convert::Infallible,
    future,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::{runtime::Handle, sync::watch, task::JoinSet, time};

use super::{
    lanes::{self, Link},
    pipes::Pipes,
    session::Session,
    state::ConnectionState,
};
use crate::{
    error::Error,
    transport::{
        address::{Address, Role},
        dial::{Answers, Greeting, Hello},
        era::{Era, History, Strictness},
        failure,
        pipe::{Ending, Intake},
        profile::{Dialect, Profile},
        target::Target,
        tracking::Carrier,
        wire::Command,
    },
};

/// A connection that closes sooner than this is not replaced at once, or a server that drops every
/// client would be dialled in a tight loop.
const SHORT_LIVED: Duration = Duration::from_millis(10);

/// How often a primary is asked whether it still is one.
const ROLE_CHECK: Duration = Duration::from_millis(400);

/// How often a server is asked for its era.
const ERA_CHECK: Duration = Duration::from_secs(1);

/// How often the address is dialled again while its server is unfit. For a replica the pause doubles.
const UNFIT_REDIAL: Duration = Duration::from_millis(200);
const REPLICA_REDIAL: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(Duration::from_secs(10))
    .without_max_times();

pub(super) struct Supervisor {
    target: Target,
    pipes: Arc<Pipes>,
    state: watch::Sender<ConnectionState>,
    /// Where the last session led, and whether that was a replica.
    last_server: Option<(Option<SocketAddr>, bool)>,
    has_had_primary: bool,
}

/// How well a server that answers can serve the cache.
enum Fitness {
    Fit,
    /// The address has only ever led to a replica, which the user may have meant.
    Replica,
    /// It is no longer the primary. Evictions don't reach it, so its entries aren't trusted.
    Demoted,
    /// It lacks something. Commands are still sent, because evictions and helpers may work.
    Defective(Error),
}

impl Fitness {
    fn rank(&self) -> u8 {
        match self {
            Self::Demoted => 0,
            Self::Defective(_) => 1,
            Self::Replica => 2,
            Self::Fit => 3,
        }
    }
}

enum SessionEnd {
    Lost(Ending),
    /// The address now leads to a fitter server.
    Replaced(Box<Session>),
}

impl Supervisor {
    pub fn new(target: Target, pipes: Arc<Pipes>, state: watch::Sender<ConnectionState>) -> Self {
        Self {
            target,
            pipes,
            state,
            last_server: None,
            has_had_primary: false,
        }
    }

    pub async fn run(mut self) {
        let mut session = self.connect().await;
        loop {
            let (began, address) = (Instant::now(), session.address.clone());
            // Dropped after the pipes are closed, so that no lane is left without its watchdog.
            let mut others = JoinSet::new();
            let fitness = self.begin(&session);
            match self.serve(session, fitness, &mut others).await {
                SessionEnd::Replaced(next) => {
                    self.close_pipes(&failure::closed(&address));
                    session = *next;
                    continue;
                }
                // Servers and proxies close connections routinely, so callers wait for the next one.
                SessionEnd::Lost(Ending::Closed(error)) if began.elapsed() > SHORT_LIVED => {
                    self.state.send_replace(ConnectionState::Connecting);
                    self.close_pipes(&error);
                }
                SessionEnd::Lost(Ending::Closed(error) | Ending::Silent(error)) => {
                    self.declare_outage(error.clone());
                    self.close_pipes(&error);
                    time::sleep(SHORT_LIVED).await;
                }
            }
            drop(others);
            session = self.connect().await;
        }
    }

    async fn connect(&self) -> Session {
        let is_outage = matches!(*self.state.borrow(), ConnectionState::Disconnected(_));
        let report = |error| self.declare_outage(error);
        Session::establish(&self.target, self.pipes.settings, is_outage, report).await
    }

    /// Gets the pipes ready for a new session, before anything is sent on it.
    fn begin(&mut self, session: &Session) -> Fitness {
        let (pipes, fitness) = (&self.pipes, self.fitness_of(session));
        let Greeting {
            dialect,
            history,
            storing,
            ..
        } = session.greeting;
        if history == History::Ignored
            && pipes.settings.strictness != Strictness::Off
            && self.last_server.is_none()
        {
            tracing::info!(address = %self.target, "the server doesn't tell its history, so a restart or failover can bring back an evicted value");
        }
        let profile = Profile::new(dialect, self.target.grouping, history, storing);
        pipes.profile.change(|_| profile);
        pipes.clock.forget();
        pipes.sessions.fetch_add(1, SeqCst);
        let server = (session.socket.0.peer(), session.greeting.is_replica);
        if self
            .last_server
            .replace(server)
            .is_some_and(|last| last != server)
        {
            pipes.trust.suspend();
        }
        if !matches!(fitness, Fitness::Demoted) {
            pipes.trust.resume();
        }
        self.has_had_primary |= !session.greeting.is_replica;
        fitness
    }

    fn fitness_of(&self, session: &Session) -> Fitness {
        let is_replica = session.greeting.is_replica && session.address.role == Role::Standalone;
        match &session.greeting.defect {
            _ if is_replica && self.has_had_primary => Fitness::Demoted,
            Some(defect) => Fitness::Defective(defect.clone()),
            None if is_replica => Fitness::Replica,
            None => Fitness::Fit,
        }
    }

    async fn serve(
        &self,
        session: Session,
        fitness: Fitness,
        others: &mut JoinSet<Option<Error>>,
    ) -> SessionEnd {
        let Session {
            address,
            mut target,
            socket,
            greeting,
        } = session;
        let (pipes, here) = (&self.pipes, Handle::current());
        let mut new_pipes = pipes.allow_more();
        self.publish_fitness(&fitness, &address);
        let link = Link {
            address: &address,
            socket,
            expiry: greeting.expiry,
        };
        let carrier = Some(Carrier::Main);
        let mut main = pin!(lanes::serve(pipes, &pipes.main, link, &here, carrier));
        let mut replacement = pin!(self.replacement(fitness, &address, greeting.dialect));
        let mut eras = pin!(self.follow_era());
        loop {
            tokio::select! {
                biased;
                // What a demoted primary acknowledges is lost.
                () = target.moved() => {
                    return SessionEnd::Lost(Ending::Closed(failure::demoted(&address)));
                }
                ending = &mut main => return SessionEnd::Lost(ending),
                next = &mut replacement => return SessionEnd::Replaced(Box::new(next)),
                never = &mut eras => match never {},
                Some(new) = new_pipes.recv() => {
                    let (pipes, address) = (Arc::clone(pipes), address.clone());
                    others.spawn(lanes::keep(pipes, address, greeting.is_replica, new));
                }
                Some(ended) = others.join_next() => {
                    if let Ok(Some(silence)) = ended {
                        return SessionEnd::Lost(Ending::Silent(silence));
                    }
                }
            }
        }
    }

    /// Dials the address beside the session, whenever its server isn't fit, until it leads to a fitter one.
    ///
    /// After a failover a name leads to the new primary, but open sockets stay on the old one.
    async fn replacement(
        &self,
        mut fitness: Fitness,
        address: &Address,
        dialect: Dialect,
    ) -> Session {
        if matches!(fitness, Fitness::Fit) {
            self.demotion(address, dialect).await;
            fitness = Fitness::Demoted;
            self.publish_fitness(&fitness, address);
        }
        let mut pauses = REPLICA_REDIAL.build();
        loop {
            time::sleep(match fitness {
                Fitness::Replica => pauses.next().unwrap_or_default(),
                _ => UNFIT_REDIAL,
            })
            .await;
            let (target, settings) = (self.target.clone(), self.pipes.settings);
            if let Ok(next) = Session::dial(target, settings, Answers::default()).await
                && self.fitness_of(&next).rank() > fitness.rank()
            {
                return next;
            }
            self.publish_fitness(&fitness, address);
        }
    }

    /// Waits until a lone primary has become a replica. Sentinels and clusters announce that themselves.
    async fn demotion(&self, address: &Address, dialect: Dialect) {
        if address.role != Role::Standalone {
            return future::pending().await;
        }
        let is_replica = async || {
            // Unlike `ROLE` and `INFO`, no ACL can deny it.
            let reply = self.pipes.main.call_ahead(Command::new("HELLO").arg(3));
            (reply.await.and_then(Hello::read)).is_ok_and(|hello| hello.is_replica())
        };
        let says_so = async {
            time::sleep(ROLE_CHECK).await;
            while !is_replica().await {
                time::sleep(ROLE_CHECK).await;
            }
        };
        // Some servers tell it only by refusing a write.
        tokio::select! {
            () = says_so, if dialect == Dialect::Resp3 => {}
            () = self.pipes.trust.read_only.notified() => {}
        }
    }

    /// A server can take another's data while its sockets stay open, as between two failovers.
    async fn follow_era(&self) -> Infallible {
        let pipes = &self.pipes;
        while let History::Known(known) = pipes.profile.get().history {
            time::sleep(ERA_CHECK).await;
            let reply = pipes.main.call_ahead(Era::question()).await;
            if let Ok(era) = Era::read(reply.ok()) {
                let history = History::Known(era);
                pipes
                    .profile
                    .change(|profile| Profile { history, ..profile });
                if era.own != known.own {
                    pipes.tracker.invalidate_all();
                }
            }
        }
        future::pending().await
    }

    fn close_pipes(&self, error: &Error) {
        let others = self.pipes.allow_none();
        self.pipes.main.detach(error, None);
        for pipe in others {
            lanes::close(&self.pipes, &pipe, error);
        }
    }

    fn publish_fitness(&self, fitness: &Fitness, address: &Address) {
        // Whoever sees `Connected` finds the pipe open.
        self.pipes.main.set_intake(Intake::Open, None);
        match fitness {
            Fitness::Fit | Fitness::Replica => {
                let before = self.state.send_replace(ConnectionState::Connected);
                if matches!(before, ConnectionState::Disconnected(_)) {
                    tracing::info!(address = %self.target, "Redis is back");
                }
            }
            Fitness::Demoted => {
                self.pipes.trust.suspend();
                self.pipes.tracker.invalidate_all();
                self.publish_failure(&failure::no_longer_primary(address));
            }
            Fitness::Defective(defect) => self.publish_failure(defect),
        }
    }

    /// From now on requests fail at once.
    fn declare_outage(&self, error: Error) {
        if self.last_server.is_some() {
            self.pipes.trust.suspend();
        }
        // Whoever is refused sees `Disconnected`.
        self.publish_failure(&error);
        self.pipes.main.set_intake(Intake::Refused(error), None);
    }

    /// Published for every attempt, because `settled` counts them. Logged only when the kind of cause changes.
    fn publish_failure(&self, error: &Error) {
        let state = ConnectionState::Disconnected(error.clone());
        match self.state.send_replace(state) {
            ConnectionState::Disconnected(before) if before.kind() == error.kind() => {}
            _ => tracing::warn!(%error, "Redis is away; calls run uncached"),
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let error = failure::stopped();
        let main = &self.pipes.main;
        main.set_intake(Intake::Refused(error.clone()), None);
        self.close_pipes(&error);
    }
}
