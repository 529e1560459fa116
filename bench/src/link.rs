//! A relay on loopback that adds 1 ms to each round trip. It runs on threads, because tokio's timer
//! counts whole milliseconds.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

const ADDED: Duration = Duration::from_millis(1);
const PINGS: usize = 101;

pub struct Link {
    port: u16,
    server_port: u16,
    /// How long bytes are held in each direction.
    hold_micros: Arc<AtomicU64>,
}

/// The median time of a `PING`.
pub struct RoundTrips {
    pub direct: Duration,
    pub linked: Duration,
}

impl Link {
    pub fn open(server_port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let link = Self {
            port: listener.local_addr()?.port(),
            server_port,
            hold_micros: Arc::default(),
        };
        let hold = Arc::clone(&link.hold_micros);
        thread::spawn(move || {
            for client in listener.incoming() {
                match client.and_then(|client| join(&client, server_port, &hold)) {
                    Ok(()) => {}
                    // The run is over: its server has stopped, and a client is dialling again.
                    Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => return,
                    Err(error) => eprintln!("the delayed link dropped a connection: {error}"),
                }
            }
        });
        Ok(link)
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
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
            linked: round_trip(self.port)?,
        })
    }
}

fn connect(port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn round_trip(port: u16) -> Result<Duration> {
    let mut stream = connect(port)?;
    let mut times = [Duration::ZERO; PINGS];
    for time in &mut times {
        let (start, mut reply) = (Instant::now(), [0; 7]);
        stream.write_all(b"PING\r\n")?;
        stream.read_exact(&mut reply)?;
        *time = start.elapsed();
        ensure!(&reply == b"+PONG\r\n", "PING got {}", reply.escape_ascii());
    }
    times.sort_unstable();
    Ok(times[PINGS / 2])
}

fn join(client: &TcpStream, server_port: u16, hold_micros: &Arc<AtomicU64>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let server = connect(server_port)?;
    for (from, to) in [(client, &server), (&server, client)] {
        relay(from.try_clone()?, to.try_clone()?, Arc::clone(hold_micros));
    }
    Ok(())
}

/// Reading goes on while earlier bytes are held, so this adds delay without limiting the rate.
fn relay(mut from: TcpStream, mut to: TcpStream, hold_micros: Arc<AtomicU64>) {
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
