//! What a call does between commands: choosing its next move, serving values and running its body.

use std::array;

use super::{Driver, Violation};
use crate::{
    model::{
        scenario::{Guard, MAX_CALLERS, MAX_KEYS, PART},
        transitions::ProgressId,
        world::Place,
    },
    protocol::{self, Action, BodyEnd, Event, Move, Purpose},
};

impl Driver<'_> {
    pub(super) fn start(&mut self, caller: usize) {
        self.call(caller).has_started = true;
        for key in self.keys_of(caller) {
            let source = if self.scenario.is_page(key) {
                PART
            } else {
                key
            };
            self.slot((caller, key)).oldest_allowed = self.world.finished[source];
            if self.purpose_of(caller) == Purpose::Fill {
                self.slot((caller, key)).loaded = Some(self.world.database);
            }
        }
        if self.scenario.callers[caller].purpose != Purpose::Read {
            self.allow_loads(self.scenario.loads_for_a_miss());
        }
    }

    /// Once the current move is over, goes on until some key has an action due or the call returns.
    pub(super) fn plan(&mut self, caller: usize) {
        while !self
            .keys_of(caller)
            .any(|key| self.slot((caller, key)).is_due)
        {
            let actions: [_; MAX_KEYS] = array::from_fn(|key| self.action((caller, key)));
            let (end, is_due): (_, fn(Action) -> bool) =
                match protocol::next_move(actions.iter().copied()) {
                    Move::Settle => (MAX_KEYS, |a| matches!(a, Action::Settle(..))),
                    Move::Evict => (MAX_KEYS, |a| a == Action::Evict),
                    Move::Check => (MAX_KEYS, |a| matches!(a, Action::Check(_))),
                    Move::Read => (MAX_KEYS, |a| a == Action::Read),
                    Move::MakeTags(end) => (end, |a| a == Action::MakeTags),
                    Move::Acquire(end) => (end, |a| matches!(a, Action::Acquire(_))),
                    Move::Share => (MAX_KEYS, |a| a == Action::Share),
                    Move::Wait(key) => return self.begin_wait((caller, key)),
                    Move::RunBody => return self.begin_body(caller),
                    Move::Fail | Move::Done => return self.finish(caller),
                    Move::ReloadAhead => {
                        self.detach(caller);
                        continue;
                    }
                    Move::Serve => {
                        self.serve(caller);
                        continue;
                    }
                };
            assert!(self.mark_due(caller, end, is_due), "a move with no key");
        }
    }

    /// Whether any key before `end` has such an action.
    fn mark_due(&mut self, caller: usize, end: usize, test: fn(Action) -> bool) -> bool {
        let mut has_marked = false;
        for key in 0..end {
            if test(self.action((caller, key))) {
                (self.slot((caller, key)).is_due, has_marked) = (true, true);
            }
        }
        has_marked
    }

    fn detach(&mut self, caller: usize) {
        let place = (caller, self.keys_of(caller).start);
        let progress = self.slot(place).progress;
        self.slot(place).progress = self.transitions.detached(progress);
        self.call(caller).is_detached = true;
        self.allow_loads(1);
        self.tell(place, Event::Detached);
    }

    fn begin_wait(&mut self, (caller, key): Place) {
        self.slot((caller, key)).is_due = true;
        if self.scenario.lacks(Guard::LaterKeysAreLetGo) {
            return;
        }
        for later in key + 1..self.keys_of(caller).end {
            let action = self.tell((caller, later), Event::Postponed);
            self.slot((caller, later)).is_due = matches!(action, Action::Settle(..));
        }
    }

    fn begin_body(&mut self, caller: usize) {
        self.mark_due(caller, MAX_KEYS, |a| matches!(a, Action::RunBody(_)));
        for key in self.keys_of(caller) {
            if !self.slot((caller, key)).is_due {
                continue;
            }
            self.slot((caller, key)).basis = self.first_basis(key);
            if !self.purpose_of(caller).is_read() {
                continue;
            }
            self.slot((caller, key)).loaded = Some(self.world.database);
            match &mut self.world.tally.loads_left[key] {
                0 => self.violation = Some(Violation::ExtraLoad),
                &mut u8::MAX => {}
                left => *left -= 1,
            }
        }
    }

    /// A put commits here. One that fails or is cancelled may have committed too, so it does.
    pub(super) fn end_body(&mut self, caller: usize, end: BodyEnd) {
        let is_put = self.is_put(caller) && end != BodyEnd::NothingWritten;
        self.world.database += u8::from(is_put);
        for key in self.keys_of(caller) {
            let place = (caller, key);
            if is_put {
                self.slot(place).loaded = Some(self.world.database);
            }
            if end == BodyEnd::Error {
                self.slot(place).oldest_cover = self.world.finished[key];
            }
            if let (BodyEnd::Value, Action::RunBody(_)) = (end, self.action(place)) {
                let version = self.slot(place).loaded.expect("a value");
                self.give_to_page(caller, version, None);
            }
            if self.action(place) == Action::RunBody(None) {
                self.end_shared_load(place, end);
            }
            self.tell(place, Event::BodyEnded(end));
            let slot = self.slot(place);
            (slot.is_due, slot.listens_to) = (false, None);
        }
        self.mark_due(caller, MAX_KEYS, |a| matches!(a, Action::Settle(..)));
    }

    /// A cancelled call still settles its leases, so cancelling it then is the same as doing so afterwards.
    pub(super) fn cancel(&mut self, caller: usize) -> Option<()> {
        for key in self.keys_of(caller) {
            match self.action((caller, key)) {
                Action::Settle(..) => return None,
                Action::RunBody(_) => {}
                _ => self.slot((caller, key)).progress = ProgressId::CANCELLED,
            }
        }
        self.end_body(caller, BodyEnd::Cancelled);
        self.plan(caller);
        Some(())
    }

    pub(super) fn finish(&mut self, caller: usize) {
        if self.is_put(caller) {
            for key in self.keys_of(caller) {
                let update = self.slot((caller, key)).loaded.unwrap_or(0);
                self.world.finished[key] = update.max(self.world.finished[key]);
            }
        }
        self.world.calls[caller] = None;
        for inner in 0..MAX_CALLERS {
            let is_ours = self.outer_of(inner) == Some(caller);
            self.world.calls[inner].take_if(|call| is_ours && !call.has_started);
        }
        self.allow_loads(0);
    }
}
