//! The real step function, with its states numbered and its answers remembered.
//!
//! A key has few states, and the search meets each very often. Numbers make a world cheap to copy and hash.

use std::hash::{Hash, Hasher};

use foldhash::HashMap;

use super::{
    entry::{Held, ModelEntry, NOW, TagLife, tag_token},
    scenario::Scenario,
};
use crate::protocol::{
    Action, Content, Entry, Event, KeyReading, Progress, Purpose, Rules, TagsRead,
};

#[derive(Clone, Copy)]
pub(super) struct ProgressId {
    state: usize,
    /// The same for states with the same [summary](Progress::summary).
    class: usize,
}

impl ProgressId {
    /// For a key that a cancelled call has dropped. It is done, whatever happens.
    pub(super) const CANCELLED: Self = Self {
        state: usize::MAX,
        class: usize::MAX,
    };

    fn is_cancelled(self) -> bool {
        self.state == Self::CANCELLED.state
    }
}

/// Of the worlds that differ only within classes, one is searched.
impl Hash for ProgressId {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_usize(self.class);
    }
}

/// An [`Event`] that borrows nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Input {
    Read {
        held: Held,
        tags: TagReading,
        is_timed: bool,
    },
    Tags(TagReading),
    Loaded(ModelEntry),
    Plain(Event<'static>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum TagReading {
    Untagged,
    Absent,
    Live(TagLife),
}

pub(super) struct Transitions {
    has_lone_keys: bool,
    /// Only then does a summary hold.
    is_plain: bool,
    states: Vec<(Rules, Progress)>,
    ids: HashMap<(Rules, Progress), ProgressId>,
    classes: HashMap<(Rules, Progress), usize>,
    /// For each state, the inputs that it has had and where they led.
    known: Vec<HashMap<Input, ProgressId>>,
}

impl Transitions {
    pub(super) fn new(scenario: &Scenario) -> Self {
        Self {
            has_lone_keys: scenario.callers.iter().all(|caller| caller.keys.len() == 1),
            is_plain: scenario.is_plain(),
            states: Vec::new(),
            ids: HashMap::default(),
            classes: HashMap::default(),
            known: Vec::new(),
        }
    }

    pub(super) fn id(&mut self, rules: Rules, progress: Progress) -> ProgressId {
        *self.ids.entry((rules, progress)).or_insert_with_key(|new| {
            let summary = if self.is_plain {
                new.1.summary(self.has_lone_keys)
            } else {
                new.1.clone()
            };
            let state = self.states.len();
            self.states.push(new.clone());
            self.known.push(HashMap::default());
            ProgressId {
                state,
                class: *self.classes.entry((rules, summary)).or_insert(state),
            }
        })
    }

    pub(super) fn progress(&self, id: ProgressId) -> &Progress {
        &self.states[id.state].1
    }

    pub(super) fn rules(&self, id: ProgressId) -> &Rules {
        &self.states[id.state].0
    }

    /// The same state, in a call that has turned into a reload.
    pub(super) fn detached(&mut self, id: ProgressId) -> ProgressId {
        let (mut rules, progress) = self.states[id.state].clone();
        rules.purpose = Purpose::ReloadAhead;
        self.id(rules, progress)
    }

    pub(super) fn action(&self, id: ProgressId) -> Action {
        if id.is_cancelled() {
            Action::Done
        } else {
            self.progress(id).action()
        }
    }

    /// Every action that some key has come to.
    pub(super) fn actions(&self) -> impl Iterator<Item = Action> {
        self.states.iter().map(|(_, progress)| progress.action())
    }

    pub(super) fn step(&mut self, id: ProgressId, input: Input) -> ProgressId {
        if id.is_cancelled() {
            return id;
        }
        if let Some(next) = self.known[id.state].get(&input) {
            return *next;
        }
        let (rules, mut progress) = self.states[id.state].clone();
        input.give_to(&mut progress, &rules);
        let next = self.id(rules, progress);
        self.known[id.state].insert(input, next);
        next
    }

    /// Gives each state all the inputs that its class has had. If one led to another class, the summary
    /// would be leaving out something that matters, and the search would have skipped worlds wrongly.
    pub(super) fn assert_classes_agree(&mut self) {
        let ids: Vec<_> = self.ids.values().copied().collect();
        let mut by_class = HashMap::<_, HashMap<_, _>>::default();
        for id in &ids {
            by_class
                .entry(id.class)
                .or_default()
                .extend(self.known[id.state].clone());
        }
        for id in ids {
            for (input, next) in &by_class[&id.class] {
                let found = self.step(id, *input);
                let [from, found_state, expected] = [id, found, *next].map(|id| self.progress(id));
                assert!(
                    found.class == next.class,
                    "{from:?} led to {found_state:?}, not to {expected:?}"
                );
            }
        }
    }
}

impl Input {
    fn give_to(self, progress: &mut Progress, rules: &Rules) {
        let tokens = |tags| match tags {
            TagReading::Untagged => Some(vec![]),
            TagReading::Absent => None,
            TagReading::Live(life) => Some(vec![tag_token(life)]),
        };
        match self {
            Self::Read {
                held,
                tags,
                is_timed,
            } => {
                let (bytes, tags) = (held.bytes(), tokens(tags));
                let reading = KeyReading {
                    content: Content::of(bytes.as_deref()),
                    tags: tags
                        .as_deref()
                        .map_or(TagsRead::Incomplete, TagsRead::WithEntry),
                    now: is_timed.then_some(NOW),
                    era: None,
                    is_trusted: true,
                };
                progress.step(rules, Event::Read(&reading))
            }
            Self::Loaded(entry) => {
                let bytes = entry.bytes();
                progress.step(rules, Event::Loaded(&Entry::parse(&bytes).unwrap()))
            }
            Self::Tags(tags) => {
                let tags = tokens(tags);
                progress.step(
                    rules,
                    tags.as_deref().map_or(Event::Unreachable, Event::Tags),
                )
            }
            Self::Plain(event) => progress.step(rules, event),
        };
    }
}
