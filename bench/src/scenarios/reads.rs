//! Reads that go to Redis.

use anyhow::{Context, Result, ensure};

use super::{HOT_IDS, title};
use crate::{
    database::{self, Ids, Order, Size, count_reads, expect_reads},
    link::RoundTrips,
    load::{CROWD, Load, Sample},
    peers::{
        Peer::{self, ByHand, Cached, Fred, Ours, OursPacked, Rustis},
        by_hand, ours, with_cached,
    },
    report::{
        CPU, Column, P50, P99, RATE, Table,
        Target::{AtLeast, AtMost},
    },
    rig::{Rig, Rounds},
};

const BATCH: u64 = 100;
const COLUMNS: [Column; 4] = [RATE, P50, P99, CPU];
/// The other ways of caching a function in Redis.
const PEERS: [Peer; 4] = [ByHand, Fred, Rustis, Cached];

pub async fn hits(rig: &Rig) -> Result<Vec<Table>> {
    let contenders = [&[Ours, OursPacked][..], &PEERS].concat();
    let small = direct_hits(rig, &contenders, Size::Small, CROWD)
        .await?
        .ratio_to_highest(RATE, Ours, "the fastest peer", &PEERS, Some(AtLeast(1.5)))
        .ratio(RATE, Ours, ByHand, None)
        .ratio(RATE, Ours, Cached, None)
        .ratio(CPU, Ours, ByHand, Some(AtMost(0.7)));
    let large = direct_hits(rig, &contenders, Size::Large, CROWD)
        .await?
        .ratio(RATE, Ours, ByHand, Some(AtLeast(1.5)))
        .ratio(RATE, OursPacked, Cached, Some(AtLeast(1.3)))
        .ratio(CPU, Ours, ByHand, None);
    Ok(vec![small.charted(), large.charted(), decoding(rig).await?])
}

/// No cache of JSON can be faster than one that gets the text for nothing.
async fn decoding(rig: &Rig) -> Result<Table> {
    const HIT: &str = "hand-written hit";
    const DECODING: &str = "decoding alone";
    let (peers, ids) = (rig.peers, Ids::fresh(Size::Large, HOT_IDS));
    let json: &str = serde_json::to_string(&database::read(ids.nth(0)).await)?.leak();
    let turn = async |kind| {
        peers.warm(ByHand, ids).await?;
        let call = move |call| async move {
            match kind {
                HIT => peers
                    .read(ByHand, ids.pick(call))
                    .await?
                    .check(ids.pick(call)),
                _ => serde_json::from_str::<Order>(json)?.check(ids.nth(0)),
            }
        };
        let sample = expect_reads(|_| 0, Load::Timed(rig.turn).run(CROWD, call)).await?;
        Ok([sample.rate(), sample.cpu_per_call()])
    };
    let title = title("The limit for JSON, 10 KB", CROWD);
    let table = rig.measure(&title, Rounds::Warmed, &[HIT, DECODING], [RATE, CPU], turn);
    Ok(table.await?.ratio(RATE, DECODING, HIT, None))
}

pub async fn latency(rig: &Rig) -> Result<Vec<Table>> {
    let contenders = [&[Ours][..], &PEERS].concat();
    let mut tables = Vec::new();
    for size in [Size::Small, Size::Large] {
        let table = direct_hits(rig, &contenders, size, 1).await?;
        tables.push(
            table
                .ratio(P50, Ours, ByHand, Some(AtMost(1.1)))
                .ratio(P50, Ours, Cached, None)
                .ratio(CPU, Ours, ByHand, None),
        );
    }
    Ok(tables)
}

async fn direct_hits(rig: &Rig, contenders: &[Peer], size: Size, tasks: u64) -> Result<Table> {
    let (peers, ids) = (rig.peers, Ids::fresh(size, HOT_IDS));
    let title = title(&format!("Redis hits, {}", size.name()), tasks);
    rig.measure(&title, Rounds::Warmed, contenders, COLUMNS, async |peer| {
        peers.warm(peer, ids).await?;
        let hit = move |call| async move {
            peers
                .read(peer, ids.pick(call))
                .await?
                .check(ids.pick(call))
        };
        expect_reads(|_| 0, Load::Timed(rig.turn).run(tasks, hit))
            .await
            .map(figures)
    })
    .await
}

pub async fn delayed(rig: &Rig) -> Result<Vec<Table>> {
    let (peers, ids) = (rig.peers, Ids::fresh(Size::Small, HOT_IDS));
    rig.link.calibrate()?;
    let turn = async |peer, tasks| {
        peers.warm(peer, ids).await?;
        let hit = move |call| async move {
            let id = ids.pick(call);
            match peer {
                Ours => ours::order_in(&peers.delayed_cache, id).await.check(id),
                ByHand => by_hand::order(&peers.delayed_redis, id).await?.check(id),
                _ => with_cached::delayed_order(id).await?.check(id),
            }
        };
        let sample = expect_reads(|_| 0, Load::Timed(rig.turn).run(tasks, hit)).await?;
        // Processor time is left out, because the link's threads are in this process.
        let [rate, p50, p99, _] = figures(sample);
        Ok([rate, p50, p99])
    };

    let mut tables = Vec::new();
    for tasks in [1, CROWD] {
        let title = title("Redis hits over a 1 ms link, 300 B", tasks);
        let table = rig
            .measure(
                &title,
                Rounds::Warmed,
                &[Ours, ByHand, Cached],
                [RATE, P50, P99],
                async |peer| turn(peer, tasks).await,
            )
            .await?;
        let RoundTrips { direct, linked } = rig.link.round_trips()?;
        tables.push(
            table
                .ratio(P50, Ours, ByHand, None)
                .ratio(P99, Ours, ByHand, Some(AtMost(1.25)))
                .note(format!(
                    "The fastest PING took {linked:.2?} through the link, and {direct:.2?} without it."
                )),
        );
    }
    Ok(tables)
}

pub async fn misses(rig: &Rig) -> Result<Vec<Table>> {
    // Redis is emptied before each turn, so the calls can count on from one id.
    let (peers, ids) = (rig.peers, Ids::fresh(Size::Small, 1));
    let title = title("Distinct misses, 300 B", CROWD);
    let table = rig
        .measure(
            &title,
            Rounds::Warmed,
            &[&[Ours][..], &PEERS].concat(),
            COLUMNS,
            async |peer| {
                rig.empty_caches().await?;
                let miss = move |call| async move {
                    peers.read(peer, ids.nth(call)).await?.check(ids.nth(call))
                };
                let sample = expect_reads(
                    |sample: &Sample| sample.calls,
                    Load::Timed(rig.turn).run(CROWD, miss),
                )
                .await?;
                let stored: u64 = rig.ask(&["DBSIZE"]).await?;
                ensure!(
                    stored == sample.calls,
                    "{} misses stored {stored} entries",
                    sample.calls
                );
                Ok(figures(sample))
            },
        )
        .await?;
    let table = table
        .ratio(RATE, Ours, ByHand, Some(AtLeast(0.9)))
        .ratio(RATE, Ours, Cached, None);
    Ok(vec![table.charted()])
}

pub async fn dependencies(rig: &Rig) -> Result<Vec<Table>> {
    const PLAIN: &str = "plain";
    const TAGGED: &str = "one tag";
    const DEPENDENT: &str = "three dependencies";
    let ids = Ids::fresh(Size::Small, HOT_IDS);
    let turn = async |kind| {
        let read = move |id| async move {
            match kind {
                TAGGED => ours::tagged_order(id).await.check(id),
                DEPENDENT => ours::dependent_order(id).await.check(id),
                _ => ours::order(id).await.check(id),
            }
        };
        // A load that meets a new dependency isn't stored.
        let warm = || Load::Calls(ids.count).run(CROWD, move |call| read(ids.nth(call)));
        while count_reads(warm()).await?.1 > 0 {}
        let hits = Load::Timed(rig.turn).run(CROWD, move |call| read(ids.pick(call)));
        expect_reads(|_| 0, hits).await.map(figures)
    };
    let title = title("Redis hits with dependencies, 300 B", CROWD);
    let table = rig
        .measure(
            &title,
            Rounds::Warmed,
            &[PLAIN, TAGGED, DEPENDENT],
            COLUMNS,
            turn,
        )
        .await?;
    let table = table.ratio(RATE, TAGGED, PLAIN, Some(AtLeast(0.85)));
    Ok(vec![table.ratio(
        RATE,
        DEPENDENT,
        PLAIN,
        Some(AtLeast(0.5)),
    )])
}

pub async fn batch(rig: &Rig) -> Result<Vec<Table>> {
    let (peers, ids) = (rig.peers, Ids::fresh(Size::Small, HOT_IDS));
    let read = move |peer, call: u64| async move {
        let wanted: Vec<_> = (0..BATCH)
            .map(|n| ids.nth((call * BATCH + n) % ids.count))
            .collect();
        let orders = match peer {
            Ours => ours::orders(&wanted).await,
            Fred => by_hand::orders(&peers.fred, &wanted).await?,
            Rustis => by_hand::orders(&peers.rustis, &wanted).await?,
            _ => by_hand::orders(&peers.redis, &wanted).await?,
        };
        wanted
            .iter()
            .try_for_each(|id| orders.get(id).context("a batch lacks an order")?.check(*id))
    };
    let mut tables = Vec::new();
    for tasks in [1, CROWD] {
        let title = title("Batches of 100 hits, 300 B", tasks);
        let table = rig
            .measure(
                &title,
                Rounds::Warmed,
                &[Ours, ByHand, Fred, Rustis],
                COLUMNS,
                async |peer| {
                    let read = move |call| read(peer, call);
                    Load::Calls(ids.count / BATCH).run(1, read).await?;
                    expect_reads(|_| 0, Load::Timed(rig.turn).run(tasks, read))
                        .await
                        .map(figures)
                },
            )
            .await?;
        tables.push(table.ratio(RATE, Ours, ByHand, Some(AtLeast(1.1))));
    }
    Ok(tables)
}

/// One for each of `COLUMNS`.
fn figures(sample: Sample) -> [f64; 4] {
    let (rate, cpu) = (sample.rate(), sample.cpu_per_call());
    let [p50, p99] = sample.latencies.p50_and_p99();
    [rate, p50, p99, cpu]
}
