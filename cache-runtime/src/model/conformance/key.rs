//! One key of the model, and random operations that are likely to matter to it.

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use super::real::{FRESH_TICKS, LEASE_TICKS, PAUSE_TICKS, STALE_TICKS};
use crate::{
    model::{
        entry::{Age, Deploy, Held, ModelBasis, ModelEntry, ModelValue, Timer},
        server::{Operation, Response},
    },
    protocol::{Claim, Token},
};

/// Makes an operation from an earlier reading of a key.
pub(super) type Maker = fn(Held, &mut StdRng) -> Operation;

pub(super) const MAKERS: [Maker; 13] = [
    |read, rng| acquire(Claim::Create, read, rng),
    |read, rng| acquire(Claim::CreateOrRead, read, rng),
    |read, rng| acquire(Claim::Swap, read, rng),
    |read, rng| acquire(Claim::Replace, read, rng),
    beside,
    beside,
    |read, rng| acquire(Claim::TakeOver(token_in(read, rng)), read, rng),
    |read, rng| Operation::Renew(token_in(read, rng)),
    store,
    store,
    |read, rng| Operation::Release {
        token: token_in(read, rng),
        pauses: rng.random(),
    },
    |read, rng| Operation::Discard(token_in(read, rng)),
    |read, rng| Operation::Restore(token_in(read, rng), value(Token(rng.random()), rng)),
];

fn acquire(claim: Claim, read: Held, rng: &mut StdRng) -> Operation {
    let token = claim.token(Token(rng.random()), 0);
    let may_keep = matches!(claim, Claim::Replace | Claim::Beside(_)) && read.entry().is_some();
    let (own, kept) = (value(token, rng), older(rng).filter(|_| may_keep));
    Operation::Acquire {
        claim,
        seen: read.start(),
        lease: ModelEntry::lease(token, own.tag, own.deploy, kept),
    }
}

/// The protocol asks for this only after reading a value.
fn beside(read: Held, rng: &mut StdRng) -> Operation {
    acquire(
        read.version().map_or(Claim::Replace, |_| {
            Claim::Beside(token_in(read, rng).short_name())
        }),
        read,
        rng,
    )
}

pub(super) fn store(read: Held, rng: &mut StdRng) -> Operation {
    Operation::Store {
        value: value(token_in(read, rng), rng),
        older: older(rng),
    }
}

fn older(rng: &mut StdRng) -> Option<ModelValue> {
    rng.random_ratio(1, 5)
        .then(|| value(Token(rng.random()), rng))
}

fn value(token: Token, rng: &mut StdRng) -> ModelValue {
    let age = if rng.random_ratio(1, 4) {
        Age::FreshOnly
    } else {
        Age::Fresh
    };
    ModelValue {
        token,
        tag: rng.random::<bool>().then(|| rng.random()),
        deploy: Deploy {
            version: rng.random(),
            shape: rng.random(),
        },
        basis: ModelBasis {
            part: rng.random::<bool>().then(|| Token(rng.random())),
            tag: rng.random::<bool>().then(|| rng.random()),
        },
        version: rng.random(),
        age,
    }
}

fn token_in(read: Held, rng: &mut StdRng) -> Token {
    read.entry()
        .map_or_else(|| Token(rng.random()), |entry| entry.token)
}

pub(super) struct ModelKey {
    pub(super) name: Vec<u8>,
    pub(super) held: Held,
    /// What it held before each of the latest operations.
    earlier: [Held; 4],
    /// Until the entry stops being busy, fresh and usable.
    ticks_left: [u32; 3],
}

impl ModelKey {
    pub(super) fn new(name: String) -> Self {
        Self {
            name: name.into(),
            held: Held::Nothing,
            earlier: [Held::Nothing; 4],
            ticks_left: [0; 3],
        }
    }

    /// What a caller may have read: mostly what the key holds now.
    pub(super) fn reading(&self, rng: &mut StdRng) -> Held {
        if rng.random_ratio(2, 3) {
            self.held
        } else {
            *self.earlier.choose(rng).unwrap()
        }
    }

    pub(super) fn run(&mut self, operation: Operation) -> Response {
        let before = self.held;
        self.earlier.rotate_right(1);
        self.earlier[0] = before;
        let response = operation.run(&mut self.held, None);
        if self.held != before || response == Response::Number(1) {
            match operation {
                Operation::Acquire { .. } | Operation::Renew(_) => self.ticks_left[0] = LEASE_TICKS,
                Operation::Release { .. } => self.ticks_left[0] = PAUSE_TICKS,
                Operation::Store { value, .. } | Operation::Restore(_, value) => {
                    let stale = if value.age == Age::Fresh {
                        STALE_TICKS
                    } else {
                        0
                    };
                    self.ticks_left = [0, FRESH_TICKS, FRESH_TICKS + stale];
                }
                Operation::Discard(_) => {}
            }
        }
        response
    }

    pub(super) fn tick(&mut self) {
        let timers = [Timer::Busy, Timer::Fresh, Timer::Usable];
        for (timer, left) in timers.into_iter().zip(&mut self.ticks_left) {
            *left = left.saturating_sub(1);
            if *left == 0 {
                self.held = self.held.after(timer).unwrap_or(self.held);
            }
        }
    }
}
