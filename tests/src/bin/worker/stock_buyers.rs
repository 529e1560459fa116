//! A crowd of buyers: `stock-buyers URL METHOD BUYER CLICKS`. It prints a line for each unit bought.
//!
//! A `#` in the buyer becomes the click's number. Two of the methods are well-known mistakes.

use anyhow::{Result, bail};
use cache_runtime::{
    Cache,
    stock::{Reserve, Stock},
};
use futures_util::future::try_join_all;
use redis::{AsyncCommands, AsyncConnectionConfig, aio::MultiplexedConnection};
use tests::{PATIENT, await_go};

const CONCURRENCY: usize = 50;

enum Method {
    Stock(Stock),
    ReadThenDecr(MultiplexedConnection),
    WatchMulti(MultiplexedConnection),
}

impl Method {
    async fn buy(&mut self, buyer: &str) -> Result<bool> {
        match self {
            Self::Stock(stock) => match stock.reserve(buyer, 1).await? {
                Reserve::Reserved(_) => Ok(true),
                Reserve::SoldOut | Reserve::LimitReached { .. } => Ok(false),
                other => bail!("{other:?}"),
            },
            Self::ReadThenDecr(redis) => {
                let left: i64 = redis.get("left").await?;
                if left > 0 {
                    () = redis.decr("left", 1).await?;
                }
                Ok(left > 0)
            }
            Self::WatchMulti(redis) => {
                redis::cmd("WATCH").arg("left").exec_async(redis).await?;
                if redis.get::<_, i64>("left").await? <= 0 {
                    return Ok(false);
                }
                let mut decrement = redis::pipe();
                decrement.atomic().decr("left", 1);
                let done: Option<(i64,)> = decrement.query_async(redis).await?;
                Ok(done.is_some())
            }
        }
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &[String]) -> Result<()> {
    let [url, method, buyer, clicks] = args else {
        bail!("wrong arguments");
    };
    let clicks: usize = clicks.parse()?;
    let cache = Cache::builder(url).timeout(PATIENT).build()?;
    let client = redis::Client::open(url.as_str())?;
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(PATIENT))
        .set_response_timeout(Some(PATIENT));
    let connect = || client.get_multiplexed_async_connection_with_config(&config);
    let mut lanes = Vec::new();
    for _ in 0..CONCURRENCY {
        lanes.push(match method.as_str() {
            "stock" => Method::Stock(Stock::new(&cache, "phone")),
            "read-then-decr" => Method::ReadThenDecr(connect().await?),
            "watch-multi" => Method::WatchMulti(connect().await?),
            other => bail!("no method {other}"),
        });
    }
    await_go();
    let lanes = lanes.iter_mut().enumerate().map(async |(lane, method)| {
        for click in (lane..clicks).step_by(CONCURRENCY) {
            let buyer = buyer.replace('#', &click.to_string());
            if method.buy(&buyer).await? {
                println!("{buyer}");
            }
        }
        anyhow::Ok(())
    });
    try_join_all(lanes).await?;
    Ok(())
}
