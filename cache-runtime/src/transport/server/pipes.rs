//! The pipes of one server, as callers find them.

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::{
    runtime::{self, Handle},
    sync::mpsc,
};

use crate::transport::{
    clock::ServerClock,
    era::{History, Strictness},
    pipe::{Intake, Pipe, Request, Traffic},
    profile::{Dialect, Grouping, Profile, SharedProfile, Storing},
    sizes::LargeValues,
    tracking::{Carrier, Tracker, Tracking},
    trust::Trust,
    wire::Socket,
};

/// Further runtimes use the main pipe.
const MAX_LANES: usize = 256;

/// The settings of every connection to a server.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ConnectionSettings {
    pub(crate) timeout: Duration,
    /// Whether callers' runtimes get lanes.
    pub(crate) has_lanes: bool,
    /// How long after an outage entries aren't trusted.
    pub(crate) grace: Duration,
    pub(crate) strictness: Strictness,
}

pub(super) struct Pipes {
    pub main: Arc<Pipe>,
    pub tracker: Arc<Tracker>,
    pub large: Arc<LargeValues>,
    pub profile: Arc<SharedProfile>,
    pub trust: Arc<Trust>,
    pub clock: ServerClock,
    pub settings: ConnectionSettings,
    pub sessions: AtomicU64,
    /// When a heartbeat was last answered, on any pipe.
    pub heard: Mutex<Option<Instant>>,
    background: runtime::Id,
    /// The lanes and the bulk pipe, each under the id of its runtime. Read without a lock.
    others: ArcSwap<Vec<(runtime::Id, Arc<Pipe>)>>,
    /// Takes new pipes to be dialled, while the main one is connected. Held to change `others`.
    dialler: Mutex<Option<mpsc::UnboundedSender<NewPipe>>>,
}

pub(super) struct NewPipe {
    pub pipe: Arc<Pipe>,
    /// `None` for the bulk pipe.
    pub runtime: Option<Handle>,
}

impl Pipes {
    pub fn new(settings: ConnectionSettings, grouping: Grouping, background: runtime::Id) -> Self {
        let profile = Profile::new(
            Dialect::Resp3,
            grouping,
            History::Missing,
            Storing::ByScript,
        );
        Self {
            main: Arc::new(Pipe::new(Intake::Open, settings.timeout)),
            tracker: Arc::new(Tracker::new()),
            large: Arc::default(),
            profile: Arc::new(SharedProfile::new(profile)),
            trust: Arc::new(Trust::new(settings.grace)),
            clock: ServerClock::new(),
            settings,
            sessions: AtomicU64::new(0),
            heard: Mutex::default(),
            background,
            others: ArcSwap::default(),
            dialler: Mutex::default(),
        }
    }

    /// Until the runtime's lane is connected, its requests take the main pipe.
    #[inline]
    pub fn submit_to_lane(&self, request: Request) {
        match Handle::try_current() {
            Ok(runtime) if self.settings.has_lanes && runtime.id() != self.background => {
                self.submit(runtime.id(), Some(runtime), request);
            }
            _ => _ = self.main.submit(request),
        }
    }

    /// Large requests wait while the bulk pipe is dialled, because they would hold up the main one.
    pub fn submit_to_bulk(&self, request: Request) {
        self.submit(self.background, None, request);
    }

    /// `None` until a request has needed it.
    pub fn bulk(&self) -> Option<Arc<Pipe>> {
        let others = self.others.load();
        let bulk = others.iter().find(|(id, _)| *id == self.background);
        bulk.map(|(_, pipe)| Arc::clone(pipe))
    }

    #[inline]
    fn submit(&self, id: runtime::Id, runtime: Option<Handle>, request: Request) {
        let others = self.others.load();
        let declined = match others.iter().find(|(other, _)| *other == id) {
            Some((_, pipe)) => pipe.submit(request),
            None => match self.add(id, runtime) {
                Some(pipe) => pipe.submit(request),
                None => Some(request),
            },
        };
        if let Some(request) = declined {
            self.main.submit(request);
        }
    }

    #[cold]
    fn add(&self, id: runtime::Id, runtime: Option<Handle>) -> Option<Arc<Pipe>> {
        let dialler = self.dialler.lock();
        let (dialler, others) = (dialler.as_ref()?, self.others.load());
        if let Some((_, pipe)) = others.iter().find(|(other, _)| *other == id) {
            return Some(Arc::clone(pipe));
        }
        let intake = match runtime {
            Some(_) if others.len() >= MAX_LANES => return None,
            Some(_) => Intake::Elsewhere,
            None => Intake::Open,
        };
        let pipe = Arc::new(Pipe::new(intake, self.settings.timeout));
        let all = others.iter().cloned().chain([(id, Arc::clone(&pipe))]);
        self.others.store(Arc::new(all.collect()));
        _ = dialler.send(NewPipe {
            pipe: Arc::clone(&pipe),
            runtime,
        });
        Some(pipe)
    }

    /// The next caller that would have taken this pipe gets a new one.
    pub fn remove(&self, pipe: &Arc<Pipe>) {
        let _changing = self.dialler.lock();
        let mut others = Vec::clone(&self.others.load());
        others.retain(|(_, other)| !Arc::ptr_eq(other, pipe));
        self.others.store(Arc::new(others));
    }

    /// Lets callers add pipes, which arrive here.
    pub fn allow_more(&self) -> mpsc::UnboundedReceiver<NewPipe> {
        let (dialler, new_pipes) = mpsc::unbounded_channel();
        *self.dialler.lock() = Some(dialler);
        new_pipes
    }

    /// Takes away all pipes but the main one.
    pub fn allow_none(&self) -> Vec<Arc<Pipe>> {
        let mut dialler = self.dialler.lock();
        *dialler = None;
        let others = self.others.swap(Arc::default());
        others.iter().map(|(_, pipe)| Arc::clone(pipe)).collect()
    }

    pub fn traffic(&self, socket: Socket, carrier: Option<Carrier>) -> Traffic {
        let tracking = carrier.map(|c| Tracking::new(&self.tracker, c, self.profile.get().dialect));
        let (profile, trust) = (Arc::clone(&self.profile), Arc::clone(&self.trust));
        Traffic::new(socket, profile, trust, tracking, Arc::clone(&self.large))
    }
}
