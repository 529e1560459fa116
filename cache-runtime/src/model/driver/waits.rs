//! Waiting for another caller's load, as in `store::flights` and `store::fallback`.

use std::time::Duration;

use super::Driver;
use crate::{
    model::{
        entry::{ModelEntry, NOW},
        scenario::Guard,
        transitions::Input,
        world::Place,
    },
    protocol::{Action, BodyEnd, Content, Event, Outcome, Token},
};

impl Driver<'_> {
    /// Joins the load if it runs in this process, and polls the key if not.
    pub(super) fn wait(&mut self, place: Place, token: Token, is_lost: bool) -> Option<()> {
        let (caller, key) = place;
        if self.slot(place).listens_to.is_some() {
            return None;
        }
        let joins_by_key = self.scenario.lacks(Guard::JoinByToken);
        let holder = self.neighbours(caller).find(|other| {
            let lease = self.world.lease((*other, key), self.transitions);
            lease.is_some_and(|lease| lease == token || joins_by_key)
        });
        if holder.is_some() {
            self.slot(place).listens_to = holder;
            return (!is_lost).then_some(());
        }
        if is_lost {
            self.fail_poll(place, token);
            return Some(());
        }
        let held = self.world.keys[key];
        let outcome = Content::of(held.bytes().as_deref()).outcome_of(token, NOW)?;
        self.learn_end(place, outcome, held.entry());
        Some(())
    }

    /// One poll serves all the waiters in a process, and each that it fails may run its body.
    fn fail_poll(&mut self, (caller, key): Place, token: Token) {
        for other in self.neighbours(caller) {
            let place = (other, key);
            let waits = matches!(self.action(place), Action::Wait(awaited, _) if awaited == token);
            if waits && self.slot(place).is_due {
                self.allow_loads((other != caller).into());
                self.learn_end(place, Outcome::Unreachable, None);
            }
        }
    }

    fn learn_end(&mut self, place: Place, outcome: Outcome, entry: Option<ModelEntry>) {
        let entry = entry.filter(|_| outcome == Outcome::Value);
        self.slot(place).entry = entry;
        let without_value = Input::Plain(Event::LoadEnded(outcome, Duration::ZERO));
        self.end_wait(place, entry.map_or(without_value, Input::Loaded));
    }

    pub(super) fn end_wait(&mut self, place: Place, input: Input) {
        let slot = self.slot(place);
        (slot.is_due, slot.listens_to) = (false, None);
        self.feed(place, input);
        self.plan(place.0);
    }

    /// Tells those who wait for this caller's load how it ended.
    pub(super) fn land(&mut self, place: Place, outcome: Outcome) {
        let value = self.loaded_value(place, self.world.lease(place, self.transitions));
        let entry = value.map(|value| value.entry(None));
        for other in self.neighbours(place.0) {
            let waiter = (other, place.1);
            if self
                .world
                .slot(waiter)
                .is_none_or(|slot| slot.listens_to != Some(place.0))
            {
                continue;
            }
            match (self.action(waiter), outcome) {
                (Action::Share, Outcome::Abandoned) => self.slot(waiter).listens_to = None,
                (Action::Share, Outcome::Failed) => {
                    self.end_wait(waiter, Input::Plain(Event::Alone));
                }
                _ => self.learn_end(waiter, outcome, entry),
            }
        }
    }

    /// With no lease to be had: follows a load that began after this call did, or leads one.
    pub(super) fn share(&mut self, place: Place) -> Option<()> {
        let caller = place.0;
        if self.slot(place).listens_to.is_some() {
            return None;
        }
        if self.keys_of(caller).len() == 1 {
            if let Some(leader) = self.call(caller).may_share {
                self.slot(place).listens_to = Some(leader);
                return Some(());
            }
            let shares_any = self.scenario.lacks(Guard::ShareOnlyLaterLoads);
            for other in self.neighbours(caller) {
                if other != caller && self.keys_of(other) == self.keys_of(caller) {
                    let call = self.call(other);
                    call.may_share = (call.has_started || shares_any).then_some(caller);
                }
            }
        }
        self.end_wait(place, Input::Plain(Event::Alone));
        Some(())
    }

    pub(super) fn end_shared_load(&mut self, place: Place, end: BodyEnd) {
        for other in self.neighbours(place.0) {
            self.call(other)
                .may_share
                .take_if(|leader| *leader == place.0);
        }
        let outcome = match end {
            BodyEnd::Value => Outcome::Value,
            BodyEnd::Cancelled => Outcome::Abandoned,
            _ => Outcome::Failed,
        };
        self.land(place, outcome);
    }
}
