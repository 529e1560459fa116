//! Bodies that outlast `max_wait`.

use std::{convert::Infallible, time::Duration};

use cache_runtime::{Cache, key};
use tests::{Gate, PATIENT, Redis, Runs, eventually, within};
use tokio::task::JoinHandle;

use crate::support::{HOUR, connected};

/// Each run waits at a gate of its own, and returns its number. Runs past the last gate don't wait.
#[derive(Clone)]
struct Body {
    gates: Vec<Gate>,
    runs: Runs,
}

impl Body {
    fn with_gates(count: usize) -> Self {
        Self {
            gates: (0..count).map(|_| Gate::default()).collect(),
            runs: Runs::default(),
        }
    }

    fn call(&self, cache: &Cache) -> JoinHandle<usize> {
        let (Self { gates, runs }, cache) = (self.clone(), cache.clone());
        let load = async move || {
            let number = runs.record();
            if let Some(gate) = gates.get(number - 1) {
                gate.pass().await;
            }
            Ok::<_, Infallible>(number)
        };
        tokio::spawn(async move {
            cache
                .get_or_load("slow", key!(1), HOUR, load)
                .await
                .unwrap()
        })
    }
}

async fn hasty(redis: &Redis) -> Cache {
    connected(redis.builder().max_wait(Duration::from_millis(200))).await
}

#[tokio::test]
async fn a_body_that_was_taken_over_twice_is_still_stored() {
    let (redis, body) = (Redis::start(), Body::with_gates(3));
    let cache = hasty(&redis).await;
    let mut calls = Vec::new();
    for gate in &body.gates {
        calls.push(body.call(&cache));
        gate.reached_by(1).await;
    }
    body.gates[0].open();
    assert_eq!(calls.remove(0).await.unwrap(), 1);
    assert_eq!(body.call(&redis.cache()).await.unwrap(), 1);
    assert_eq!(body.runs.count(), 3);
}

#[tokio::test]
async fn a_hung_body_is_replaced_once_for_all_its_waiters() {
    let (redis, body) = (Redis::start(), Body::with_gates(1));
    let cache = hasty(&redis).await;
    let _hung = body.call(&cache);
    body.gates[0].reached_by(1).await;
    for waiter in [(); 20].map(|()| body.call(&cache)) {
        assert_eq!(waiter.await.unwrap(), 2);
    }
    assert_eq!(body.call(&redis.cache()).await.unwrap(), 2);
    assert_eq!(body.runs.count(), 2);
}

#[tokio::test]
async fn those_who_wait_for_a_hung_body_get_the_value_that_replaces_it() {
    let (redis, body) = (Redis::start(), Body::with_gates(1));
    let patient = connected(redis.builder().max_wait(HOUR)).await;
    let _hung = body.call(&patient);
    body.gates[0].reached_by(1).await;
    let (waiter, replacing) = (body.call(&patient), body.call(&hasty(&redis).await));
    assert_eq!(replacing.await.unwrap(), 2);
    assert_eq!(within(PATIENT, waiter).await.unwrap(), 2);
    assert_eq!(body.runs.count(), 2);
}

#[tokio::test]
async fn those_who_wait_for_a_takeover_get_the_value_of_the_body_that_it_replaced() {
    let (redis, body) = (Redis::start(), Body::with_gates(2));
    let slow = body.call(&redis.cache());
    body.gates[0].reached_by(1).await;
    let cache = connected(redis.builder().max_wait(Duration::from_secs(2))).await;
    let _replacing = body.call(&cache);
    body.gates[1].reached_by(1).await;
    let (reads, waiter) = (redis.calls("mget"), body.call(&cache));
    eventually("it has read", async || redis.calls("mget") > reads).await;
    body.gates[0].open();
    assert_eq!((slow.await.unwrap(), waiter.await.unwrap()), (1, 1));
    assert_eq!(body.runs.count(), 2);
    // A waiter that ran out of time would have read again, and counted as a hit.
    assert_eq!(cache.stats().prefix("slow").waits, 1);
}
