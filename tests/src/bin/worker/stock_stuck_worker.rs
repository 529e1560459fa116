//! A worker that prints each reservation's id and never decides: `stock-stuck-worker URL`.

use std::{convert::Infallible, future::pending, time::Duration};

use anyhow::{Context, Result};
use cache_runtime::{
    Cache,
    stock::{Decision, Reservation, Stock},
};
use tests::{PATIENT, await_go};

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &[String]) -> Result<()> {
    let url = args.first().context("no URL")?;
    let cache = Cache::builder(url).timeout(PATIENT).build()?;
    let worker = Stock::new(&cache, "phone").worker();
    let handler = |reservation: Reservation| {
        println!("{}", reservation.id());
        pending::<Result<Decision, Infallible>>()
    };
    await_go();
    let worker = worker.retry_after(Duration::from_millis(500));
    Ok(worker.run(handler, pending::<()>()).await?)
}
