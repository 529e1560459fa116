//! Takes one step of the search, as `store::call` would, and checks the promises on the way.

mod actions;
mod moves;
mod values;
mod waits;

use std::ops::Range;

use super::{
    entry::{Held, Timer},
    scenario::{Dependence, MAX_CALLERS, MAX_KEYS, PAGE, Scenario},
    server::{ModelTag, Operation},
    simplify::simplify,
    transitions::{Input, Transitions},
    world::{MAX_LATE, ModelCall, ModelSlot, Place, Step, Tally, World},
};
use crate::protocol::{Action, BodyEnd, Event, Purpose};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Violation {
    /// Promise 2.
    StaleRead,
    /// A failed body was covered by a value that was evicted while it ran. The call began before that
    /// eviction, so this asks more than promise 2 does.
    EvictedValueCoversFailure,
    /// Promise 3.
    ExtraLoad,
    /// Only a disturbance, such as reaching `max_wait`, could end some call.
    Deadlock,
}

pub(super) struct Driver<'a> {
    scenario: &'a Scenario,
    transitions: &'a mut Transitions,
    world: World,
    violation: Option<Violation>,
}

impl<'a> Driver<'a> {
    pub(super) fn first_world(scenario: &'a Scenario, transitions: &'a mut Transitions) -> World {
        let mut world = World {
            keys: [scenario.initial; MAX_KEYS],
            tag: ModelTag::default(),
            late: [None; MAX_LATE],
            calls: [None; MAX_CALLERS],
            database: 0,
            finished: [0; MAX_KEYS],
            tally: Tally {
                happened: 0,
                loads_left: [scenario.loads_for_a_miss(); MAX_KEYS],
            },
        };
        if scenario.dependence == Dependence::Cascade {
            world.keys[PAGE] = Held::Nothing;
        }
        if matches!(scenario.initial, Held::Entry(_)) {
            world.tag.ensure();
        }
        let mut driver = Self {
            scenario,
            transitions,
            world,
            violation: None,
        };
        for (caller, participant) in scenario.callers.iter().enumerate() {
            let rules = scenario.rules(participant);
            let mut call = ModelCall {
                reads_clock: scenario.allows_stale || scenario.reloads_ahead,
                ..ModelCall::default()
            };
            call.slots[participant.keys.clone()].fill(Some(ModelSlot {
                progress: driver.transitions.id(rules, participant.progress()),
                is_due: false,
                entry: None,
                loaded: None,
                basis: None,
                oldest_allowed: 0,
                oldest_cover: 0,
                listens_to: None,
                tokens_used: 0,
            }));
            driver.world.calls[caller] = Some(call);
            driver.plan(caller);
        }
        driver.world
    }

    /// The world after this step, or `None` if the step isn't possible.
    pub(super) fn take(
        scenario: &'a Scenario,
        transitions: &'a mut Transitions,
        world: &World,
        step: Step,
    ) -> Option<(World, Option<Violation>)> {
        let bit = match step.disturbance() {
            Some(kind) => world.unused(scenario, kind)?,
            None => 0,
        };
        let mut driver = Self {
            scenario,
            transitions,
            world: *world,
            violation: None,
        };
        if bit != 0 {
            driver.world.tally.happened |= bit;
            driver.allow_loads(scenario.loads_for_a_miss());
        }
        driver.carry_out(step)?;
        let is_removed =
            |(before, after): (&Held, Held)| *before != after && after == Held::Nothing;
        if matches!(step, Step::EvictKey(_) | Step::EvictTag)
            || world.keys.iter().zip(driver.world.keys).any(is_removed)
        {
            driver.note_removal();
        }
        simplify(&mut driver.world, scenario, driver.transitions);
        Some((driver.world, driver.violation))
    }

    fn carry_out(&mut self, step: Step) -> Option<()> {
        let world = &mut self.world;
        match step {
            Step::Act(place) => self.act(place, false)?,
            Step::LoseReply(place) => self.act(place, true)?,
            Step::Cancel(caller) => self.cancel(caller)?,
            Step::FailBody(caller) => {
                // Its waiters may all run their own bodies.
                self.allow_loads(u8::MAX);
                let is_undoable = self.scenario.callers[caller].has_unless_err;
                self.end_body(
                    caller,
                    if is_undoable {
                        BodyEnd::NothingWritten
                    } else {
                        BodyEnd::Error
                    },
                );
                self.plan(caller);
            }
            Step::TimeOut(place) => self.end_wait(place, Input::Plain(Event::WaitTimedOut)),
            Step::EvictKey(key) => {
                world.database += 1;
                (world.keys[key], world.finished[key]) = (Held::Nothing, world.database);
            }
            Step::EvictTag => {
                world.database += 1;
                (world.tag.current, world.finished) = (None, [world.database; MAX_KEYS]);
            }
            Step::Expire(key, timer) => world.keys[key] = world.keys[key].after(timer)?,
            Step::Lapse(key) => world.keys[key] = world.keys[key].after(Timer::Busy)?,
            Step::Renew(key) => {
                let token = world.keys[key].lease()?.token;
                Operation::Renew(token).run(&mut world.keys[key], None);
            }
            Step::RunLate(number) => {
                let (key, operation) = world.late[number].take()?;
                operation.run(&mut world.keys[key], self.scenario.missing);
            }
        }
        Some(())
    }

    /// `u8::MAX` stands for a limit that the callers can't exceed, so that such worlds are alike.
    fn allow_loads(&mut self, more: u8) {
        let is_loader =
            |caller: &usize| self.world.calls[*caller].is_some() && !self.is_put(*caller);
        let loaders = (0..MAX_CALLERS).filter(is_loader).count();
        for left in &mut self.world.tally.loads_left {
            *left = left.saturating_add(more);
            if usize::from(*left) >= loaders {
                *left = u8::MAX;
            }
        }
    }

    /// Redis counts every deletion, even of an absent key, and every expiry.
    fn note_removal(&mut self) {
        for (call, caller) in self.world.calls.iter_mut().zip(&self.scenario.callers) {
            if let (Some(call), Purpose::Fill) = (call, caller.purpose) {
                call.has_seen_removal |= call.has_started;
            }
        }
    }

    fn purpose_of(&self, caller: usize) -> Purpose {
        self.scenario.callers[caller].purpose
    }

    fn is_put(&self, caller: usize) -> bool {
        self.purpose_of(caller) == Purpose::Put
    }

    /// The calls in this caller's process that haven't returned, its own too.
    fn neighbours(&self, caller: usize) -> impl Iterator<Item = usize> + use<'a> {
        let (callers, is_live) = (
            &self.scenario.callers,
            self.world.calls.map(|c| c.is_some()),
        );
        (0..callers.len())
            .filter(move |n| is_live[*n] && callers[*n].process == callers[caller].process)
    }

    fn keys_of(&self, caller: usize) -> Range<usize> {
        self.scenario.callers[caller].keys.clone()
    }

    fn call(&mut self, caller: usize) -> &mut ModelCall {
        self.world.calls[caller].as_mut().unwrap()
    }

    fn slot(&mut self, (caller, key): Place) -> &mut ModelSlot {
        self.call(caller).slots[key].as_mut().unwrap()
    }

    fn action(&self, place: Place) -> Action {
        self.world.action(place, self.transitions)
    }

    fn feed(&mut self, place: Place, input: Input) -> Action {
        let before = self.slot(place).progress;
        self.slot(place).progress = self.transitions.step(before, input);
        self.action(place)
    }

    fn tell(&mut self, place: Place, event: Event<'static>) -> Action {
        self.feed(place, Input::Plain(event))
    }
}
