//! A TCP link to a real server, on which a test can lose, hold and replay traffic.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{Notify, watch},
    task::{JoinHandle, JoinSet},
};

use crate::{Gate, Redis};

/// Forwards to one server, on the test's runtime.
///
/// A rule picks the next request that contains some text, such as a command's name or a key.
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
    acceptor: JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    rules: Mutex<Vec<(Vec<u8>, Action)>>,
    requests: Mutex<Vec<Vec<u8>>>,
    silent: watch::Sender<bool>,
    cut: Notify,
}

enum Action {
    LoseReply,
    HoldRequest(Gate),
    HoldReply(Gate),
}

impl Proxy {
    /// Starts forwarding to the server.
    pub async fn to(redis: &Redis) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared = Arc::<Shared>::default();
        let acceptor = tokio::spawn(accept(listener, redis.port(), Arc::clone(&shared)));
        Self {
            port,
            shared,
            acceptor,
        }
    }

    /// The URL that leads through the proxy.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Delivers the next request with `text`, and closes the connection in place of the reply.
    pub fn lose_reply_to(&self, text: &str) {
        self.add(text, Action::LoseReply);
    }

    /// Keeps the next request with `text`, and all behind it, from the server until the gate opens.
    pub fn hold_request(&self, text: &str) -> Gate {
        let gate = Gate::default();
        self.add(text, Action::HoldRequest(gate.clone()));
        gate
    }

    /// Delivers the next request with `text`, and keeps the reply back until the gate opens.
    pub fn hold_reply_to(&self, text: &str) -> Gate {
        let gate = Gate::default();
        self.add(text, Action::HoldReply(gate.clone()));
        gate
    }

    /// Whether every rule has met its request.
    pub fn rules_are_spent(&self) -> bool {
        self.shared.rules.lock().unwrap().is_empty()
    }

    /// Stops or resumes forwarding, leaving the sockets open.
    pub fn set_silent(&self, silent: bool) {
        self.shared.silent.send_replace(silent);
    }

    /// Closes the open connections.
    pub fn cut(&self) {
        self.shared.cut.notify_waiters();
    }

    /// What clients have written that contains `text`, one item for each write that arrived.
    pub fn requests_with(&self, text: &str) -> Vec<Vec<u8>> {
        let mut requests = self.shared.requests.lock().unwrap().clone();
        requests.retain(|request| contains(request, text.as_bytes()));
        requests
    }

    fn add(&self, text: &str, action: Action) {
        self.shared
            .rules
            .lock()
            .unwrap()
            .push((text.into(), action));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.acceptor.abort();
    }
}

async fn accept(listener: TcpListener, upstream: u16, shared: Arc<Shared>) {
    let mut links = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        let shared = Arc::clone(&shared);
        links.spawn(async move {
            tokio::select! {
                _ = forward(client, upstream, &shared) => {}
                () = shared.cut.notified() => {}
            }
        });
    }
}

async fn forward(mut client: TcpStream, upstream: u16, shared: &Shared) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", upstream)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; 1 << 18], vec![0; 1 << 18]);
    let mut on_reply = None;
    loop {
        tokio::select! {
            read = client.read(&mut request) => {
                let request = received(&request, read?, shared).await?;
                shared.requests.lock().unwrap().push(request.to_vec());
                match shared.take_rule(request) {
                    Some(Action::HoldRequest(gate)) => gate.pass().await,
                    Some(action) => {
                        // Replies to earlier requests go through first, or the rule might catch one.
                        let quiet = Duration::from_millis(20);
                        while let Ok(read) = tokio::time::timeout(quiet, server.read(&mut reply)).await {
                            client.write_all(received(&reply, read?, shared).await?).await?;
                        }
                        on_reply = Some(action);
                    }
                    None => {}
                }
                server.write_all(request).await?;
            }
            read = server.read(&mut reply) => {
                let reply = received(&reply, read?, shared).await?;
                // A script that the server didn't know has not run yet.
                if !reply.starts_with(b"-NOSCRIPT") {
                    match on_reply.take() {
                        Some(Action::LoseReply) => return Ok(()),
                        Some(Action::HoldReply(gate)) => gate.pass().await,
                        _ => {}
                    }
                }
                client.write_all(reply).await?;
            }
        }
    }
}

async fn received<'a>(buffer: &'a [u8], length: usize, shared: &Shared) -> io::Result<&'a [u8]> {
    _ = shared.silent.subscribe().wait_for(|silent| !silent).await;
    match length {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(&buffer[..length]),
    }
}

impl Shared {
    fn take_rule(&self, request: &[u8]) -> Option<Action> {
        let mut rules = self.rules.lock().unwrap();
        let found = rules.iter().position(|(text, _)| contains(request, text))?;
        Some(rules.remove(found).1)
    }
}

fn contains(bytes: &[u8], text: &[u8]) -> bool {
    text.is_empty() || bytes.windows(text.len()).any(|window| window == text)
}
