//! Many calls, each in a task of its own.

use std::time::Duration;

use tokio::task::JoinSet;

/// Runs each call in a task of its own.
pub async fn at_once<F>(count: usize, call: impl FnMut(usize) -> F) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let tasks: JoinSet<_> = (0..count).map(call).collect();
    tasks.join_all().await
}

/// Starts each call in a task of its own, a pause after the last began.
pub async fn steadily<F>(
    count: usize,
    pause: Duration,
    mut call: impl FnMut(usize) -> F,
) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut tasks = JoinSet::new();
    for number in 0..count {
        tasks.spawn(call(number));
        tokio::time::sleep(pause).await;
    }
    tasks.join_all().await
}
