//! A link that adds 1 ms to each round trip.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::relay::{Relay, connect};

const ADDED: Duration = Duration::from_millis(1);
const PINGS: usize = 101;

pub struct DelayedLink {
    relay: Relay,
    server_port: u16,
    /// How long bytes are held in each direction.
    hold_micros: Arc<AtomicU64>,
}

/// The shortest time of a `PING`. A busy moment would lengthen the median, and the link would then hold too briefly.
pub struct RoundTrips {
    pub direct: Duration,
    pub linked: Duration,
}

impl DelayedLink {
    /// Holds nothing back until it is calibrated.
    pub fn open(server_port: u16) -> Result<Self> {
        let hold_micros = Arc::<AtomicU64>::default();
        let hold = Arc::clone(&hold_micros);
        let relay = Relay::open(server_port, move |_, from, to| {
            forward(from, to, Arc::clone(&hold));
        })?;
        Ok(Self {
            relay,
            server_port,
            hold_micros,
        })
    }

    pub fn url(&self) -> String {
        self.relay.url()
    }

    /// Finds the hold that adds 1 ms, given that relaying takes time and sleeps overrun.
    pub fn calibrate(&self) -> Result<()> {
        for _ in 0..4 {
            let RoundTrips { direct, linked } = self.round_trips()?;
            let hold = Duration::from_micros(self.hold_micros.load(Relaxed));
            let corrected = (hold * 2 + direct + ADDED)
                .saturating_sub(linked)
                .min(ADDED)
                / 2;
            self.hold_micros
                .store(corrected.as_micros().try_into()?, Relaxed);
        }
        Ok(())
    }

    pub fn round_trips(&self) -> Result<RoundTrips> {
        Ok(RoundTrips {
            direct: round_trip(self.server_port)?,
            linked: round_trip(self.relay.port)?,
        })
    }
}

fn round_trip(port: u16) -> Result<Duration> {
    let mut stream = connect(port)?;
    let mut shortest = Duration::MAX;
    for _ in 0..PINGS {
        let (start, mut reply) = (Instant::now(), [0; 7]);
        stream.write_all(b"PING\r\n")?;
        stream.read_exact(&mut reply)?;
        shortest = shortest.min(start.elapsed());
        ensure!(&reply == b"+PONG\r\n", "PING got {}", reply.escape_ascii());
    }
    Ok(shortest)
}

/// Reading goes on while earlier bytes are held, so this adds delay without limiting the rate.
fn forward(mut from: TcpStream, mut to: TcpStream, hold_micros: Arc<AtomicU64>) {
    let (sender, held) = mpsc::sync_channel(1024);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let due = Instant::now() + Duration::from_micros(hold_micros.load(Relaxed));
            if sender.send((due, buffer[..length].to_vec())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        for (due, bytes) in held {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        _ = to.shutdown(Shutdown::Both);
    });
}
