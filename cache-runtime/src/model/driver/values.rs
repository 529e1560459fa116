//! Serving values and making them, with their shapes and dependencies, as in `store::call`.

use super::{Driver, Violation};
use crate::{
    model::{
        entry::{Age, ModelBasis, ModelValue, NOW, Version},
        scenario::{Dependence, Guard, MAX_CALLERS, PART},
        world::Place,
    },
    protocol::{
        Action, BodyEnd, Dependency, DependencyKind, Entry, Event, Part, Purpose, Served, Standing,
        Token,
    },
};

impl Driver<'_> {
    pub(super) fn serve(&mut self, caller: usize) {
        for key in self.keys_of(caller) {
            if let Action::Serve(_) = self.action((caller, key)) {
                self.decode((caller, key));
            }
        }
    }

    pub(super) fn check_dependencies(&mut self, place: Place) {
        let (value, current) = (self.offered(place), self.world.tag.current);
        let is_current = |tag: Option<_>| tag.is_none() || tag == current;
        let has_tags = is_current(value.tag) || self.scenario.lacks(Guard::TagsAreRechecked);
        let has_others =
            is_current(value.basis.tag) && value.basis.part.is_none_or(|name| self.has_part(name));
        if !(has_tags && has_others || self.scenario.lacks(Guard::DependenciesAreChecked)) {
            self.tell(place, Event::Outdated);
            return;
        }
        let is_cover = self.tell(place, Event::Unchanged) == Action::Serve(Served::Stale);
        if is_cover && value.version < self.slot(place).oldest_cover {
            self.violation = Some(Violation::EvictedValueCoversFailure);
        }
    }

    fn has_part(&self, token: Token) -> bool {
        let (kind, key) = (DependencyKind::Entry, b"key"[..].into());
        let bytes = self.world.keys[PART].bytes().unwrap_or_default();
        let standing = Dependency { kind, key, token }.standing(&bytes, NOW, None);
        matches!(standing, Standing::HoldsUntil(_))
    }

    fn decode(&mut self, place: Place) {
        let value = self.offered(place);
        if value.deploy.shape != self.scenario.callers[place.0].deploy.shape {
            self.tell(place, Event::Undecodable);
            return;
        }
        let slot = *self.slot(place);
        if value.version < slot.oldest_allowed {
            self.violation = Some(Violation::StaleRead);
        }
        let name = match self.transitions.progress(slot.progress).offered() {
            Part::Newer if self.outer_of(place.0).is_some() => slot
                .entry
                .and_then(|entry| Entry::parse(&entry.bytes())?.head.value_name()),
            _ => Some(value.token),
        };
        self.slot(place).entry = None;
        self.give_to_page(
            place.0,
            value.version,
            name.map(|token| ModelValue { token, ..value }),
        );
        self.tell(place, Event::Accepted);
    }

    fn offered(&mut self, place: Place) -> ModelValue {
        let slot = *self.slot(place);
        let part = self.transitions.progress(slot.progress).offered();
        let value = slot.entry.and_then(|entry| entry.part(part));
        value.expect("a value to serve")
    }

    /// Another deploy's value, which stays beside this caller's.
    pub(super) fn kept(&mut self, place: Place) -> Option<ModelValue> {
        let slot = *self.slot(place);
        let part = self.transitions.progress(slot.progress).kept()?;
        slot.entry?.part(part)
    }

    pub(super) fn outer_of(&self, caller: usize) -> Option<usize> {
        let is_detached = self.world.calls[caller].is_some_and(|call| call.is_detached);
        self.scenario
            .callers
            .get(caller)?
            .outer
            .filter(|_| !is_detached)
    }

    /// What is known of a value's dependencies when its body starts.
    pub(super) fn first_basis(&self, key: usize) -> Option<ModelBasis> {
        let has_tag = self.scenario.dependence == Dependence::ValueTag;
        let tag = self.world.tag.current.filter(|_| has_tag);
        let is_known =
            !self.scenario.is_page(key) || self.scenario.lacks(Guard::UnstoredPartRefusesPage);
        is_known.then_some(ModelBasis { part: None, tag })
    }

    /// If a page's body made this call, the page gets its value. `stored` is the same value in Redis.
    pub(super) fn give_to_page(
        &mut self,
        caller: usize,
        version: Version,
        stored: Option<ModelValue>,
    ) {
        let outer = self.outer_of(caller);
        let Some(outer) = outer.filter(|outer| self.world.is_in_body(*outer, self.transitions))
        else {
            return;
        };
        let page = self.slot((outer, self.keys_of(outer).start));
        page.loaded = Some(version);
        if let Some(ModelValue { token, tag, .. }) = stored {
            let part = Some(token);
            page.basis = Some(ModelBasis { part, tag });
        }
    }

    /// How a body that gives a value counts as ending. `None` while a call inside it goes on.
    pub(super) fn end_with_value(&mut self, place: Place, is_lost: bool) -> Option<BodyEnd> {
        let is_inside = |inner| self.outer_of(inner) == Some(place.0);
        if (0..MAX_CALLERS).any(|inner| is_inside(inner) && self.world.calls[inner].is_some()) {
            return None;
        }
        let has_tag = self.scenario.dependence == Dependence::ValueTag;
        let basis = self.slot(place).basis;
        let is_outdated =
            self.purpose_of(place.0) == Purpose::Fill && self.call(place.0).has_seen_removal;
        Some(match basis {
            _ if is_outdated && !self.scenario.lacks(Guard::FillNeedsNoRemoval) => BodyEnd::Error,
            _ if self.action(place) == Action::RunBody(None) => BodyEnd::Value,
            Some(_) if !has_tag => BodyEnd::Value,
            // The server's clock shows whether the tag has the life that it had when the body started.
            Some(ModelBasis { tag: before, part }) if !is_lost => {
                let tag = Some(self.world.tag.ensure());
                self.slot(place).basis = Some(ModelBasis { part, tag });
                if tag == before || self.scenario.lacks(Guard::ValueTagIsOlderThanLoad) {
                    BodyEnd::Value
                } else {
                    BodyEnd::PerhapsEvicted
                }
            }
            _ => {
                // Its waiters may all run their own bodies.
                self.allow_loads(u8::MAX);
                BodyEnd::Unstorable
            }
        })
    }

    /// What this caller's body gave, as it is stored under this lease or shared without one.
    pub(super) fn loaded_value(
        &mut self,
        place: Place,
        lease: Option<Token>,
    ) -> Option<ModelValue> {
        let unleased = ModelValue {
            deploy: self.scenario.callers[place.0].deploy,
            ..ModelValue::of(self.slot(place).loaded?)
        };
        let Some(token) = lease else {
            return Some(unleased);
        };
        let age = if self.scenario.allows_stale {
            Age::Fresh
        } else {
            Age::FreshOnly
        };
        Some(ModelValue {
            token,
            tag: self.stamped_tag(place),
            basis: self.slot(place).basis?,
            age,
            ..unleased
        })
    }
}
