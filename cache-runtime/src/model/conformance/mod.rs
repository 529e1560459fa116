//! The model's server and a real Redis, given the same random commands, answer alike and hold the same.

mod key;
mod real;

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use self::{
    key::{MAKERS, ModelKey},
    real::RealServer,
};
use super::{
    entry::Held,
    search::name,
    server::{ModelTag, Operation, Response},
};
use crate::protocol::Action;

const SEEDS: u64 = 10;
const ROUNDS: usize = 150;
const KEYS: usize = 8;

/// Every answer that each command can give.
const ANSWERS: [&str; 26] = [
    "Acquire(Beside): Number(0)",
    "Acquire(Beside): Number(1)",
    "Acquire(Beside): Number(2)",
    "Acquire(Create): Nil",
    "Acquire(Create): Ok",
    "Acquire(CreateOrRead): Error",
    "Acquire(CreateOrRead): Found",
    "Acquire(CreateOrRead): Nil",
    "Acquire(Replace): Number(0)",
    "Acquire(Replace): Number(1)",
    "Acquire(Replace): Number(2)",
    "Acquire(Swap): Error",
    "Acquire(Swap): Found",
    "Acquire(Swap): Nil",
    "Acquire(TakeOver): Number(0)",
    "Acquire(TakeOver): Number(1)",
    "Discard: Number(0)",
    "Pause: Number(0)",
    "Pause: Number(1)",
    "Release: Number(0)",
    "Release: Number(1)",
    "Renew: Number(0)",
    "Renew: Number(1)",
    "Restore: Number(0)",
    "Store: Number(0)",
    "Store: Number(1)",
];

#[tokio::test]
async fn entries_change_as_in_the_model() {
    let (real, mut answers) = (RealServer::start().await, BTreeSet::new());
    let mut has_stored_by_set = false;
    for seed in 0..SEEDS {
        let rng = &mut StdRng::seed_from_u64(seed);
        let new_key = |number| ModelKey::new(format!("seed {seed}, key {number}"));
        let mut keys: Vec<_> = (0..KEYS).map(new_key).collect();
        for _ in 0..ROUNDS {
            answers.extend(run_commands(&real, &mut keys, rng).await);
            for key in &mut keys {
                has_stored_by_set |= try_set(&real, key, rng).await;
                disturb(&real, key, rng).await;
            }
        }
    }
    assert_eq!(Vec::from_iter(answers), ANSWERS);
    assert_eq!(has_stored_by_set, real.has_comparing_set());
}

/// Sends commands for all the keys together, and gives the kinds of answer that came.
async fn run_commands(real: &RealServer, keys: &mut [ModelKey], rng: &mut StdRng) -> Vec<String> {
    let (mut operations, mut expected) = (Vec::new(), Vec::new());
    // Two kinds only, so that most script calls serve several callers.
    let makers = [(); 2].map(|()| *MAKERS.choose(rng).unwrap());
    for (number, key) in keys.iter_mut().enumerate() {
        let (make, seen) = (makers[number * 2 / KEYS], key.reading(rng));
        // Two callers who read the same may be served by one script call too.
        for _ in 0..=u8::from(rng.random_ratio(1, 4)) {
            let operation = make(seen, rng);
            operations.push((number, operation));
            expected.push((key.held, key.run(operation)));
        }
    }
    let named: Vec<_> = operations
        .iter()
        .map(|(n, operation)| (&keys[*n].name[..], *operation))
        .collect();
    let responses = real.run(&named).await;
    let mut answers = Vec::new();
    for (place, (number, operation)) in operations.into_iter().enumerate() {
        let (key, (before, response)) = (&keys[number], expected[place]);
        let context = format!("{}: {operation:?} on {before:?}", key.name.escape_ascii());
        assert_eq!(responses[place], response, "{context}");
        assert_eq!(real.held(&key.name).await, key.held, "{context}");
        answers.push(describe(operation, response));
    }
    answers
}

/// Sometimes stores by `SET … IFEQ`. That does either what the model's store does, or nothing, so the model needn't have it.
async fn try_set(real: &RealServer, key: &mut ModelKey, rng: &mut StdRng) -> bool {
    let seen = key.reading(rng);
    let operation = key::store(seen, rng);
    let (Some(lease), Operation::Store { value, older }, true) =
        (seen.lease(), operation, rng.random_ratio(1, 6))
    else {
        return false;
    };
    let context = format!("{}: a SET on {:?}", key.name.escape_ascii(), key.held);
    let is_stored = real.store_by_set(&key.name, lease, (value, older)).await;
    if is_stored {
        assert_eq!(key.run(operation), Response::Number(1), "{context}");
    }
    assert_eq!(real.held(&key.name).await, key.held, "{context}");
    is_stored
}

/// Sometimes lets time pass, or lets another program at the key. No script reads an older value's times,
/// so time stands still for an entry that has one.
async fn disturb(real: &RealServer, key: &mut ModelKey, rng: &mut StdRng) {
    if rng.random_ratio(1, 12) {
        key.held = *[Held::Nothing, Held::Foreign, Held::OtherType]
            .choose(rng)
            .unwrap();
        real.overwrite(&key.name, key.held).await;
    }
    while let Held::Entry(before) = key.held
        && before.older.is_none()
        && rng.random_ratio(1, 3)
    {
        key.tick();
        real.tick(&key.name).await;
        let context = format!("{}: a tick after {before:?}", key.name.escape_ascii());
        assert_eq!(real.held(&key.name).await, key.held, "{context}");
    }
}

fn describe(operation: Operation, response: Response) -> String {
    let command = match operation {
        Operation::Acquire { claim, .. } => &name(Action::Acquire(claim)),
        Operation::Renew(_) => "Renew",
        Operation::Store { .. } => "Store",
        Operation::Release { pauses: true, .. } => "Pause",
        Operation::Release { .. } => "Release",
        Operation::Discard(_) => "Discard",
        Operation::Restore(..) => "Restore",
    };
    match response {
        Response::Found(_) => format!("{command}: Found"),
        _ => format!("{command}: {response:?}"),
    }
}

#[tokio::test]
async fn a_tag_keeps_its_token_for_one_life_as_in_the_model() {
    let (real, rng) = (RealServer::start().await, &mut StdRng::seed_from_u64(0));
    let (mut model, mut tokens) = (ModelTag::default(), Vec::new());
    for _ in 0..ROUNDS {
        if rng.random() {
            real.overwrite(b"tag", Held::Nothing).await;
            model.current = None;
        }
        if rng.random() {
            real.extend_tag(b"tag").await;
        }
        let token = real.ensure_tag(b"tag").await;
        if !tokens.contains(&token) {
            tokens.push(token);
        }
        assert_eq!(
            (tokens.last(), tokens.len()),
            (Some(&token), model.ensure().into())
        );
    }
}
