//! Whether the process grows with its work, and what an entry costs Redis.

use std::{fmt, time::Duration};

use anyhow::Result;
use cache_runtime::{Cache, embedded::Server};
use serde::{Deserialize, Serialize};

use super::HOT_IDS;
use crate::{
    child::{Child, Request},
    database::{self, Ids, Size, expect_reads},
    load::{CROWD, Load, Sample, float},
    peers::{
        Peer::{ByHand, Ours},
        ours, warm_up,
    },
    report::{Column, Table, Target::AtMost, Unit},
    resident,
    rig::{Rig, Rounds},
};

const ONCE: Column = Column("resident", Unit::Bytes);
const TENFOLD: Column = Column("at ten times", Unit::Bytes);
const GROWTH: Column = Column("growth", Unit::Ratio);
const PAYLOAD: Column = Column("JSON", Unit::Bytes);
const IN_VALUE: Column = Column("more in the value", Unit::Bytes);
const IN_MEMORY: Column = Column("more in used_memory", Unit::Bytes);

/// What counts as flat, given that an allocator keeps some of what is freed.
const FLAT: f64 = 1.1;
const KEYS: u64 = 20_000;
const CALLS: u64 = 100_000;
/// Long enough for the outage to be noticed, and for the queue of evictions to fill a few times.
const OUTAGE: Duration = Duration::from_secs(3);
/// Small enough for `KEYS` to fill it.
const LOCAL_CAPACITY: usize = 4 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Growth {
    Keys,
    Calls,
    Outage,
}

impl fmt::Display for Growth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keys => write!(f, "ours, {KEYS} local keys"),
            Self::Calls => write!(f, "ours, {CALLS} hits"),
            Self::Outage => write!(f, "ours, {OUTAGE:?} of outage"),
        }
    }
}

pub async fn tables(rig: &Rig) -> Result<Vec<Table>> {
    Ok(vec![process(rig).await?, entries(rig).await?])
}

async fn process(rig: &Rig) -> Result<Table> {
    let growths = [Growth::Keys, Growth::Calls, Growth::Outage];
    let turn = async |growth| {
        let [once, tenfold]: [f64; 2] = Child::start(&rig.url)?.ask(&Request::Grow(growth)).await?;
        Ok([once, tenfold, tenfold / once])
    };
    let table = rig
        .measure(
            "The process's memory",
            Rounds::Few(1),
            &growths,
            [ONCE, TENFOLD, GROWTH],
            turn,
        )
        .await?;
    let table = growths.into_iter().fold(table, |table, growth| {
        table.bound(GROWTH, growth, AtMost(FLAT))
    });
    Ok(table.note("Each in a fresh process with 4 MiB for copies. In the outage, calls read and evict distinct keys."))
}

/// In a fresh process, with a server of its own: the resident bytes after some work, and after ten times as much.
pub async fn grow(growth: Growth) -> Result<[f64; 2]> {
    let server = Server::start()?;
    let cache = Cache::builder(server.url())
        .local_capacity(LOCAL_CAPACITY)
        .build()?;
    warm_up(&cache).await?;
    cache.install()?;
    let hot = Ids::fresh(Size::Small, HOT_IDS);
    Load::Calls(hot.count)
        .run(CROWD, move |n| read(hot.nth(n)))
        .await?;
    if let Growth::Outage = growth {
        // A frozen server is the harder case: requests can pile up behind it.
        let mut connection = redis::Client::open(server.url())?.get_connection()?;
        redis::cmd("CLIENT")
            .arg(&["PAUSE", "600000", "ALL"])
            .exec(&mut connection)?;
    }
    let mut resident = [0.0; 2];
    for (bytes, times) in resident.iter_mut().zip([1, 9]) {
        work(growth, hot, times).await?;
        *bytes = resident::now()?;
    }
    Ok(resident)
}

async fn work(growth: Growth, hot: Ids, times: u32) -> Result<Sample> {
    let each_call = |sample: &Sample| sample.calls;
    match growth {
        Growth::Keys => {
            let ids = Ids::fresh(Size::Small, KEYS * u64::from(times));
            let keep = move |n| async move {
                ours::local_order(ids.nth(n)).await.check(ids.nth(n))?;
                ours::local_order(ids.nth(n)).await.check(ids.nth(n))
            };
            expect_reads(each_call, Load::Calls(ids.count).run(CROWD, keep)).await
        }
        Growth::Calls => {
            let hits =
                Load::Calls(CALLS * u64::from(times)).run(CROWD, move |call| read(hot.pick(call)));
            expect_reads(|_| 0, hits).await
        }
        Growth::Outage => {
            let ids = Ids::fresh(Size::Small, 50_000_000);
            let read_and_evict = move |n| async move {
                ours::order(ids.nth(n)).await.check_contents(ids.nth(n))?;
                ours::update(ids.nth(n)).await;
                Ok(())
            };
            expect_reads(
                each_call,
                Load::Bursts(OUTAGE * times).run(CROWD, read_and_evict),
            )
            .await
        }
    }
}

async fn read(id: u64) -> Result<()> {
    ours::order(id).await.check(id)
}

async fn entries(rig: &Rig) -> Result<Table> {
    let (peers, ids) = (rig.peers, Ids::fresh(Size::Small, KEYS));
    let turn = async |peer| {
        rig.empty_caches().await?;
        let before: f64 = rig.info("used_memory").await?;
        expect_reads(|()| ids.count, peers.warm(peer, ids)).await?;
        let each = (rig.info::<f64>("used_memory").await? - before) / float(ids.count);

        let key: String = rig.ask(&["RANDOMKEY"]).await?;
        let id = key.rsplit(':').next().unwrap_or_default().parse()?;
        let payload = float(serde_json::to_vec(&database::read(id).await)?.len() as u64);
        Ok([
            payload,
            rig.ask::<f64>(&["STRLEN", &key]).await? - payload,
            each - payload,
        ])
    };
    let columns = [PAYLOAD, IN_VALUE, IN_MEMORY];
    rig.measure(
        "Redis's bytes for an entry",
        Rounds::Few(1),
        &[Ours, ByHand],
        columns,
        turn,
    )
    .await
}
