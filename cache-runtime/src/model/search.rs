//! A breadth-first search of a scenario's worlds, so a counter-example is as short as any.

use std::{
    collections::VecDeque,
    fmt::{self, Write},
};

use super::{
    driver::{Driver, Violation},
    scenario::Scenario,
    transitions::Transitions,
    visited::Visited,
    world::Step,
};
use crate::protocol::Action;

/// A search that found no violation.
pub(super) struct Searched {
    pub(super) worlds: usize,
    pub(super) actions: Vec<Action>,
}

pub(super) struct CounterExample {
    pub(super) violation: Violation,
    /// One line for each step.
    pub(super) trace: Vec<String>,
}

impl fmt::Display for CounterExample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} after:\n  {}",
            self.violation,
            self.trace.join("\n  ")
        )
    }
}

pub(super) fn search(scenario: &Scenario) -> Result<Searched, CounterExample> {
    let mut transitions = Transitions::new(scenario);
    let mut queue = VecDeque::from([(Driver::first_world(scenario, &mut transitions), None)]);
    let mut visited = Visited::default();
    // For each world but the first: the place here of the world before it, and the step between them.
    let mut origins: Vec<(Option<usize>, Step)> = Vec::new();
    while let Some((world, place)) = queue.pop_front() {
        let mut is_stuck = true;
        for step in world.steps(scenario, &transitions) {
            let Some((next, violation)) = Driver::take(scenario, &mut transitions, &world, step)
            else {
                continue;
            };
            is_stuck &= !step.is_certain();
            if violation.is_none()
                && (next.calls.iter().all(Option::is_none) || !visited.insert(&next))
            {
                continue;
            }
            origins.push((place, step));
            let place = Some(origins.len() - 1);
            if let Some(violation) = violation {
                return Err(replay(scenario, &origins, place, violation));
            }
            queue.push_back((next, place));
        }
        if is_stuck {
            return Err(replay(scenario, &origins, place, Violation::Deadlock));
        }
    }
    let actions = transitions.actions().collect();
    transitions.assert_classes_agree();
    Ok(Searched {
        worlds: origins.len() + 1,
        actions,
    })
}

fn replay(
    scenario: &Scenario,
    origins: &[(Option<usize>, Step)],
    mut place: Option<usize>,
    violation: Violation,
) -> CounterExample {
    let mut steps = VecDeque::new();
    while let Some((before, step)) = place.map(|place| origins[place]) {
        steps.push_front(step);
        place = before;
    }
    let mut transitions = Transitions::new(scenario);
    let mut world = Driver::first_world(scenario, &mut transitions);
    let describe = |step| {
        let mut line = match step {
            Step::Act(place) | Step::LoseReply(place) => {
                let ((caller, key), action) = (place, world.action(place, &transitions));
                format!("caller {caller}, key {key}: {}", name(action))
            }
            _ => format!("{step:?}"),
        };
        if matches!(step, Step::LoseReply(_)) {
            write!(line, ", reply lost").unwrap();
        }
        (world, _) = Driver::take(scenario, &mut transitions, &world, step).unwrap();
        line
    };
    CounterExample {
        violation,
        trace: steps.into_iter().map(describe).collect(),
    }
}

/// An action without its tokens.
pub(super) fn name(action: Action) -> String {
    use crate::protocol::Claim::{Beside, TakeOver};
    match action {
        Action::Acquire(Beside(_)) => "Acquire(Beside)".into(),
        Action::Acquire(TakeOver(_)) => "Acquire(TakeOver)".into(),
        Action::Wait(..) => "Wait".into(),
        Action::RunBody(Some(_)) => "RunBody(leased)".into(),
        Action::Settle(_, settlement) => format!("Settle({settlement:?})"),
        _ => format!("{action:?}"),
    }
}
