//! The actions that send a command.

use super::Driver;
use crate::{
    model::{
        entry::{Held, ModelEntry, TagLife},
        scenario::{Dependence, Guard},
        server::{Operation, Response},
        transitions::{Input, TagReading},
        world::Place,
    },
    protocol::{Action, Claim, Event, Part, Purpose, Settlement, Token},
};

impl Driver<'_> {
    /// `None` if there is nothing to do yet, or no reply to lose.
    pub(super) fn act(&mut self, place: Place, is_lost: bool) -> Option<()> {
        let (caller, key) = place;
        if !self.call(caller).has_started {
            self.start(caller);
            // Its query is a step of its own.
            if self.purpose_of(caller) == Purpose::Fill {
                return (!is_lost).then_some(());
            }
        }
        // Nobody sees a load end before its store, so that is one step. Others can see a put's commit.
        if let Action::RunBody(lease) = self.action(place) {
            let end = self.end_with_value(place, is_lost)?;
            self.end_body(caller, end);
            let has_read_tag = lease.is_some() && self.scenario.dependence == Dependence::ValueTag;
            if has_read_tag || lease.is_none() || self.is_put(caller) {
                self.plan(caller);
                return (has_read_tag || !is_lost).then_some(());
            }
        }
        match self.action(place) {
            Action::Wait(token, _) => return self.wait(place, token, is_lost),
            // An eviction is sent until it arrives, and the promise holds from then.
            Action::Share | Action::Evict if is_lost => return None,
            Action::Share => return self.share(place),
            Action::Evict => {
                if !self.scenario.lacks(Guard::UnstoredPutEvicts) {
                    self.world.keys[key] = Held::Nothing;
                }
                self.note_removal();
                self.finish(caller);
                return Some(());
            }
            // A tag that is made late is like one that the next caller makes.
            Action::Read | Action::MakeTags | Action::Check(_) if is_lost => {
                self.tell(place, Event::Unreachable);
            }
            Action::Read => self.read(place),
            Action::MakeTags => {
                let life = self.scenario.has_tag(key).then(|| self.world.tag.ensure());
                self.feed(place, Input::Tags(self.tag_reading(place, life)));
            }
            Action::Check(_) => self.check_dependencies(place),
            Action::Acquire(claim) => self.acquire(place, claim, is_lost),
            Action::Settle(token, settlement) => self.settle(place, token, settlement, is_lost),
            action => unreachable!("{action:?} is never due"),
        }
        self.slot(place).is_due = false;
        self.plan(caller);
        Some(())
    }

    fn read(&mut self, place: Place) {
        let mut held = self.world.keys[place.1];
        if let (Held::Entry(entry), true) = (&mut held, self.scenario.lacks(Guard::StampIsChecked))
        {
            entry.tag = self.world.tag.current;
        }
        let is_timed = std::mem::replace(&mut self.call(place.0).reads_clock, true);
        self.learn(place, held, is_timed);
    }

    fn learn(&mut self, place: Place, held: Held, is_timed: bool) {
        let tags = self.tag_reading(place, self.world.tag.current);
        self.slot(place).entry = held.entry();
        self.feed(
            place,
            Input::Read {
                held,
                tags,
                is_timed,
            },
        );
    }

    fn acquire(&mut self, place: Place, claim: Claim, is_lost: bool) {
        let (token, tag) = (self.new_token(place, claim), self.stamped_tag(place));
        let progress = self.slot(place).progress;
        let seen = self.transitions.progress(progress).seen().try_into().ok();
        let kept = self.kept(place);
        let kept = kept.filter(|_| matches!(claim, Claim::Replace | Claim::Beside(_)));
        let lease = ModelEntry::lease(token, tag, self.scenario.callers[place.0].deploy, kept);
        let response = self.send(place, Operation::Acquire { claim, seen, lease }, is_lost);
        let event = match (claim, response) {
            (Claim::Swap, Some(Response::Found(held))) => {
                self.slot(place).entry = held.entry();
                held.entry()
                    .map_or(Event::Granted(token), |old| Event::Swapped(token, old.kind))
            }
            (_, Some(Response::Found(held))) => return self.learn(place, held, false),
            (Claim::CreateOrRead | Claim::Swap, Some(Response::Nil))
            | (_, Some(Response::Ok | Response::Number(1 | 2))) => Event::Granted(token),
            (_, None) if self.scenario.lacks(Guard::UnansweredIsNotGranted) => {
                Event::Granted(token)
            }
            (_, None | Some(Response::Error)) => Event::Unreachable,
            (_, Some(_)) => Event::Refused,
        };
        // A refused token has left no trace, and using it again keeps worlds alike.
        self.slot(place).tokens_used += u8::from(event != Event::Refused);
        self.tell(place, event);
    }

    fn new_token(&mut self, place @ (caller, key): Place, claim: Claim) -> Token {
        let used = usize::from(self.slot(place).tokens_used);
        assert!(used < 8, "the tokens of two callers would be the same");
        let number = caller * 8 + used;
        // No token's short name is another's plus a few powers of two.
        let fresh = Token::new((key * 32 + number + 1) as u64 * 0x0101_0101, 1);
        let fresh = match claim {
            // Each takeover adds another power of two, so no two sums are the same.
            Claim::TakeOver(_) => Token::new((1 << number) - 1, 1),
            _ => fresh,
        };
        claim.token(fresh, key - self.keys_of(caller).start)
    }

    fn settle(&mut self, place: Place, token: Token, settlement: Settlement, is_lost: bool) {
        let entry = self.slot(place).entry;
        let restore =
            |part| Operation::Restore(token, entry.and_then(|e| e.part(part)).expect("a value"));
        let operation = match settlement {
            Settlement::Store => Operation::Store {
                value: self
                    .loaded_value(place, Some(token))
                    .expect("a value to store"),
                older: self.kept(place),
            },
            Settlement::RestoreKept(part) => restore(part),
            Settlement::RestoreReplaced => restore(Part::Newer),
            Settlement::Discard => Operation::Discard(token),
            Settlement::Release | Settlement::ReleaseAndPause => Operation::Release {
                token,
                pauses: settlement == Settlement::ReleaseAndPause,
            },
        };
        let took_effect = self.send(place, operation, is_lost) == Some(Response::Number(1));
        if is_lost && settlement == Settlement::Store {
            self.keep_for_later(place.1, Operation::Discard(token));
        }
        if let (Operation::Store { value, .. }, true) = (operation, took_effect) {
            self.give_to_page(place.0, value.version, Some(value));
        }
        let id = self.slot(place).progress;
        let (progress, rules) = (self.transitions.progress(id), self.transitions.rules(id));
        self.land(place, progress.outcome(rules, took_effect));
        self.tell(place, Event::Settled(took_effect));
    }

    fn send(&mut self, (_, key): Place, operation: Operation, is_lost: bool) -> Option<Response> {
        if is_lost {
            self.keep_for_later(key, operation);
            return None;
        }
        Some(operation.run(&mut self.world.keys[key], self.scenario.missing))
    }

    fn keep_for_later(&mut self, key: usize, operation: Operation) {
        let room = self.world.late.iter_mut().find(|late| late.is_none());
        *room.expect("room for a late command") = Some((key, operation));
    }

    fn tag_reading(&self, (_, key): Place, life: Option<TagLife>) -> TagReading {
        match life {
            _ if !self.scenario.has_tag(key) => TagReading::Untagged,
            Some(life) => TagReading::Live(life),
            None => TagReading::Absent,
        }
    }

    /// The tag's life in the stamp that this key's lease and value get.
    pub(super) fn stamped_tag(&mut self, place: Place) -> Option<TagLife> {
        let progress = self.slot(place).progress;
        let last_byte = self.transitions.progress(progress).stamp().last().copied();
        last_byte.filter(|_| self.scenario.has_tag(place.1))
    }
}
