//! What one search covers: who calls, what may disturb them, and which guard is taken out.

use std::{ops::Range, time::Duration};

use super::entry::{Age, Deploy, Held, ModelValue};
use crate::protocol::{Progress, Purpose, Rules, Sources, Token};

pub(super) const MAX_CALLERS: usize = 4;
pub(super) const MAX_KEYS: usize = 2;

/// With `cascade`, the value of one key is built from that of the other.
pub(super) const PART: usize = 0;
pub(super) const PAGE: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Disturbance {
    KeyEviction,
    TagEviction,
    /// A deadline of an entry passes, even that of a lease whose holder is alive.
    Expiry,
    /// The caller gets an error. Its command runs at once, at any later moment, or never.
    LostReply,
    Cancellation,
    /// A waiter reaches `max_wait`.
    WaitTimeout,
    BodyError,
}

/// A rule that the promises depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Guard {
    StoreChecksToken,
    JoinByToken,
    StampIsChecked,
    UnansweredIsNotGranted,
    CreateOnlyIfAbsent,
    TakeoverNeedsSlowLease,
    TagsAreRechecked,
    UnstoredPutEvicts,
    ShareOnlyLaterLoads,
    LaterKeysAreLetGo,
    KeepingNeedsUnchangedKey,
    DependenciesAreChecked,
    UnstoredPartRefusesPage,
    ValueTagIsOlderThanLoad,
    FillNeedsNoRemoval,
}

/// What values depend on, beside the tags of their keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dependence {
    None,
    ValueTag,
    Cascade,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Participant {
    pub(super) process: u8,
    pub(super) purpose: Purpose,
    pub(super) keys: Range<usize>,
    /// It asks for the lease without reading first.
    pub(super) expects_a_miss: bool,
    /// It is a put whose error says that it wrote nothing.
    pub(super) has_unless_err: bool,
    pub(super) deploy: Deploy,
    /// The caller whose body makes this call.
    pub(super) outer: Option<usize>,
}

pub(super) fn reader(process: u8) -> Participant {
    Participant {
        process,
        purpose: Purpose::Read,
        keys: 0..1,
        expects_a_miss: false,
        has_unless_err: false,
        deploy: Deploy::default(),
        outer: None,
    }
}

pub(super) fn put(process: u8) -> Participant {
    reader(process).to(Purpose::Put)
}

pub(super) fn batch(process: u8) -> Participant {
    Participant {
        keys: 0..2,
        ..reader(process)
    }
}

/// Without a [`part_for`] it, its body reads the database as if the part's call had failed.
pub(super) fn page(process: u8) -> Participant {
    Participant {
        keys: PAGE..PAGE + 1,
        ..reader(process)
    }
}

pub(super) fn part_for(page: usize, process: u8) -> Participant {
    Participant {
        outer: Some(page),
        ..reader(process)
    }
}

/// Deploys that differ from the default in their type, and in their `version`.
pub(super) const NEW_DEPLOYS: [Deploy; 2] = [
    Deploy {
        version: 0,
        shape: 1,
    },
    Deploy {
        version: 1,
        shape: 0,
    },
];

impl Participant {
    pub(super) fn of(self, deploy: Deploy) -> Self {
        Self { deploy, ..self }
    }

    pub(super) fn to(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    pub(super) fn progress(&self) -> Progress {
        if self.expects_a_miss {
            Progress::expecting_a_miss(self.deploy.encoding())
        } else {
            Progress::new(self.purpose)
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Scenario {
    pub(super) callers: Vec<Participant>,
    /// Each may happen once, at any moment.
    pub(super) disturbances: Vec<Disturbance>,
    /// How many of them may happen in one run.
    pub(super) at_most: usize,
    pub(super) is_tagged: bool,
    pub(super) allows_stale: bool,
    /// The first key has `refresh_ahead`.
    pub(super) reloads_ahead: bool,
    pub(super) dependence: Dependence,
    /// What each key holds at first.
    pub(super) initial: Held,
    pub(super) missing: Option<Guard>,
}

impl Scenario {
    /// Tagged keys that start absent.
    pub(super) fn new(callers: &[Participant], disturbances: &[Disturbance]) -> Self {
        Self {
            callers: callers.into(),
            disturbances: disturbances.into(),
            at_most: disturbances.len(),
            is_tagged: true,
            allows_stale: false,
            reloads_ahead: false,
            dependence: Dependence::None,
            initial: Held::Nothing,
            missing: None,
        }
    }

    pub(super) fn at_most(self, at_most: usize) -> Self {
        Self { at_most, ..self }
    }

    pub(super) fn untagged(self) -> Self {
        Self {
            is_tagged: false,
            ..self
        }
    }

    /// The function has a `stale` window, and its value is in that at first.
    pub(super) fn with_stale_value(self) -> Self {
        Self {
            allows_stale: true,
            ..self.holding(Age::Stale)
        }
    }

    /// The first key has a fresh value, which every hit finds due for a reload.
    pub(super) fn reloading_ahead(self) -> Self {
        Self {
            reloads_ahead: true,
            ..self.holding(Age::FreshOnly)
        }
    }

    /// The default deploy has stored a value of this age.
    pub(super) fn holding(self, age: Age) -> Self {
        let value = ModelValue {
            token: Token::new(u64::MAX, 0),
            tag: self.is_tagged.then_some(1),
            age,
            ..ModelValue::of(0)
        };
        let initial = Held::Entry(value.entry(None));
        Self { initial, ..self }
    }

    pub(super) fn with_value_tag(self) -> Self {
        Self {
            dependence: Dependence::ValueTag,
            ..self.untagged()
        }
    }

    pub(super) fn with_cascade(self) -> Self {
        let dependence = Dependence::Cascade;
        Self { dependence, ..self }
    }

    pub(super) fn is_page(&self, key: usize) -> bool {
        self.dependence == Dependence::Cascade && key == PAGE
    }

    pub(super) fn has_tag(&self, key: usize) -> bool {
        self.is_tagged && !self.is_page(key)
    }

    fn has_two_deploys(&self) -> bool {
        self.callers.iter().any(|c| c.deploy != Deploy::default())
    }

    /// Whether every value that is offered gets served, and nothing else is done with it.
    pub(super) fn is_plain(&self) -> bool {
        let may_restore = self.callers.iter().any(|c| c.has_unless_err);
        self.dependence == Dependence::None
            && !self.has_two_deploys()
            && !self.reloads_ahead
            && !may_restore
    }

    /// Each deploy loads its own value. A load is repeated if a higher version cancels it, or it meets a new value tag.
    pub(super) fn loads_for_a_miss(&self) -> u8 {
        let has_two_versions = self.callers.iter().any(|c| c.deploy.version > 0);
        let repeats = has_two_versions || self.dependence == Dependence::ValueTag;
        1 + u8::from(self.has_two_deploys()) + u8::from(repeats)
    }

    pub(super) fn rules(&self, caller: &Participant) -> Rules {
        let has_window = self.allows_stale && caller.purpose.is_read();
        let reloads_ahead = self.reloads_ahead && caller.keys == (0..1);
        Rules {
            purpose: caller.purpose,
            encoding: caller.deploy.encoding(),
            stale: Duration::from_secs(has_window.into()),
            reload_window: Duration::from_secs(reloads_ahead.into()),
            sources: Sources::NONE,
            timeout: Duration::from_millis(500),
        }
    }

    pub(super) fn lacks(&self, guard: Guard) -> bool {
        self.missing == Some(guard)
    }
}
