//! A real server that a test can inspect and break.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use cache_runtime::{
    Cache, CacheBuilder,
    embedded::{Server, ServerBuilder},
};
use redis::FromRedisValue;
use tempfile::TempDir;

/// A timeout that a busy test machine doesn't reach by accident.
pub const PATIENT: Duration = Duration::from_secs(5);

/// Below the range that the system hands out, so no other socket takes the port during a restart.
///
/// None comes again until all have been used, because the library gives some warnings only once for an address.
fn next_port() -> u16 {
    static PORTS: LazyLock<Vec<u16>> = LazyLock::new(|| {
        let mut ports: Vec<_> = (10_000..22_000).collect();
        fastrand::shuffle(&mut ports);
        ports
    });
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    PORTS[TAKEN.fetch_add(1, SeqCst) % PORTS.len()]
}

/// A private server whose folder and port survive a restart.
pub struct Redis {
    server: Option<Server>,
    frozen: AtomicBool,
    builder: ServerBuilder,
    port: u16,
    tls_port: Option<u16>,
    scheme: &'static str,
    folder: TempDir,
}

impl Redis {
    /// Starts a server that keeps nothing on disk.
    pub fn start() -> Self {
        Self::with_config(&[])
    }

    /// Starts a server with these `redis.conf` directives. With a certificate among them it gets a
    /// second port, for TLS.
    pub fn with_config(config: &[(&str, &str)]) -> Self {
        Self::launch(Server::builder(), tempfile::tempdir().unwrap(), config)
    }

    /// Starts a server that doesn't know these commands.
    pub fn without_commands(commands: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("commands.conf");
        let lines = commands.iter().map(|c| format!("rename-command {c} \"\""));
        fs::write(&file, lines.collect::<Vec<_>>().join("\n")).unwrap();
        Self::launch(Server::builder().config("include", file), folder, &[])
    }

    /// Starts a sentinel with this `sentinel.conf`.
    pub fn sentinel(file_text: &str, config: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("sentinel.conf");
        fs::write(&file, file_text).unwrap();
        Self::launch(Server::builder().sentinel(file), folder, config)
    }

    fn launch(builder: ServerBuilder, folder: TempDir, config: &[(&str, &str)]) -> Self {
        let mut builder = builder.data_dir(folder.path());
        for (directive, value) in config {
            builder = builder.config(directive, value);
        }
        let has_tls = config.iter().any(|(name, _)| *name == "tls-cert-file");
        let mut attempts = (0..20).map(|_| {
            let tls_port = has_tls.then(next_port);
            let mut builder = builder.clone().port(next_port());
            if let Some(port) = tls_port {
                builder = builder.config("tls-port", port.to_string());
            }
            builder.start().map(|server| (server, builder, tls_port))
        });
        let first = attempts.next().unwrap();
        let (server, builder, tls_port) = first
            .or_else(|error| attempts.find_map(Result::ok).ok_or(error))
            .unwrap();
        Self {
            builder,
            port: server.port(),
            tls_port,
            scheme: if config.contains(&("cluster-enabled", "yes")) {
                "redis+cluster"
            } else {
                "redis"
            },
            server: Some(server),
            frozen: AtomicBool::new(false),
            folder,
        }
    }

    /// The port on `127.0.0.1`.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The port for TLS, if the server has a certificate.
    pub fn tls_port(&self) -> Option<u16> {
        self.tls_port
    }

    /// The server's URL.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// The servers as a URL lists them.
    pub(crate) fn hosts(servers: &[Self]) -> String {
        let hosts = servers.iter().map(|s| format!("127.0.0.1:{}", s.port));
        hosts.collect::<Vec<_>>().join(",")
    }

    /// Where the server keeps its files.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A builder with the [`PATIENT`] timeout.
    pub fn builder(&self) -> CacheBuilder {
        Cache::builder(format!("{}://127.0.0.1:{}", self.scheme, self.port)).timeout(PATIENT)
    }

    /// A new cache, which shares nothing with any other, like another process.
    pub fn cache(&self) -> Cache {
        self.builder().build().unwrap()
    }

    /// A plain client.
    pub fn client(&self) -> redis::Connection {
        redis::Client::open(self.url())
            .unwrap()
            .get_connection()
            .unwrap()
    }

    /// Runs a command as another client would.
    pub fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let send = || redis::Cmd::new().arg(words).query(&mut self.client());
        // A sentinel closes a server's connections when it changes that server's role.
        match send() {
            Err(error) if error.is_io_error() => send().unwrap(),
            reply => reply.unwrap(),
        }
    }

    /// Runs a command for its effect.
    pub fn run(&self, words: &[&str]) {
        self.query::<redis::Value>(words);
    }

    /// Every key, sorted.
    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.query(&["KEYS", "*"]);
        keys.sort();
        keys
    }

    /// One field of `INFO`.
    pub fn info(&self, field: &str) -> Option<String> {
        let info: String = self.query(&["INFO", "everything"]);
        let value = info
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.map(str::to_owned)
    }

    /// How often the server has run a command, given in lower case.
    pub fn calls(&self, command: &str) -> u64 {
        let stats = self.info(&format!("cmdstat_{command}"));
        stats.map_or(0, |stats| {
            stats.split(['=', ',']).nth(1).unwrap().parse().unwrap()
        })
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.signal("KILL");
        self.server = None;
        self.frozen.store(false, SeqCst);
    }

    /// Starts a killed server again, on the same port and files.
    pub fn restart(&mut self) {
        assert!(self.server.is_none(), "the server is still running");
        self.server = Some(self.builder.start().unwrap());
    }

    /// Stops the process, leaving its sockets open.
    pub fn freeze(&self) {
        self.frozen.store(true, SeqCst);
        self.signal("STOP");
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.signal("CONT");
        self.frozen.store(false, SeqCst);
    }

    /// Neither killed nor frozen.
    pub fn is_running(&self) -> bool {
        self.server.is_some() && !self.frozen.load(SeqCst)
    }

    /// Whether the server, which must be running, takes itself for a primary.
    pub fn is_primary(&self) -> bool {
        self.info("role").as_deref() == Some("master")
    }

    /// Whether the server, which must be running, is a replica in touch with its primary.
    pub fn is_replicating(&self) -> bool {
        self.info("master_link_status").as_deref() == Some("up")
    }

    fn signal(&self, name: &str) {
        signal(
            self.server.as_ref().expect("the server is running").pid(),
            name,
        );
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        // An orderly shutdown would wait for lagging replicas.
        if self.server.is_some() {
            self.kill();
        }
    }
}

pub(crate) fn signal(pid: u32, name: &str) {
    // The shell's own `kill`: a minimal system has no program of that name.
    let kill = format!("kill -s {name} {pid}");
    assert!(
        Command::new("/bin/sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
}
