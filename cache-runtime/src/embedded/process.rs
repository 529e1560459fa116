//! Finding the server program, and tying its life to ours.

use std::{
    env,
    ffi::OsString,
    fs,
    io::{self, BufRead, BufReader},
    os::unix::process::CommandExt,
    path::{self, Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

const START_LIMIT: Duration = Duration::from_mins(1);

pub(super) struct Launch<'a> {
    pub(super) port: u16,
    pub(super) data_dir: Option<&'a Path>,
    pub(super) config: &'a [OsString],
    pub(super) sentinel_file: Option<&'a Path>,
}

#[derive(Debug)]
pub(super) struct Process {
    /// Runs `supervise.sh`.
    supervisor: Child,
    pid: u32,
    folder: TempDir,
}

impl Process {
    pub(super) fn start(launch: &Launch<'_>) -> io::Result<Self> {
        let program = program()?;
        let folder = tempfile::Builder::new()
            .prefix("embedded-redis-")
            .tempdir()?;
        let data_dir = path::absolute(launch.data_dir.unwrap_or(folder.path()))?;
        fs::create_dir_all(&data_dir)?;
        let log = fs::File::create(folder.path().join("log"))?;
        // `INFO` shows this name, by which the helpers know a server that is only for tests and demos.
        let empty_config = folder.path().join("cache-runtime-embedded.conf");
        fs::write(&empty_config, "")?;
        // Data that is to be kept gets an orderly shutdown.
        let signal = launch.data_dir.map_or("KILL", |_| "TERM");
        let supervisor = Command::new("/bin/sh")
            .args(["-c", include_str!("supervise.sh"), "embedded-redis", signal])
            .args([folder.path(), &program])
            .arg(launch.sentinel_file.unwrap_or(&empty_config))
            .args(["--bind", "127.0.0.1", "--port", &launch.port.to_string()])
            .args(["--save", "", "--dir"])
            .arg(data_dir)
            .args(launch.config)
            .args(launch.sentinel_file.map(|_| "--sentinel"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            // Ctrl-C then reaches only the owner, which may still need the server to finish its work.
            .process_group(0)
            .spawn()?;
        let mut process = Self {
            supervisor,
            pid: 0,
            folder,
        };
        process.pid = process.announced_pid()?;
        process.wait_until_ready()?;
        Ok(process)
    }

    pub(super) fn pid(&self) -> u32 {
        self.pid
    }

    fn announced_pid(&mut self) -> io::Result<u32> {
        let mut line = String::new();
        if let Some(output) = self.supervisor.stdout.take() {
            BufReader::new(output).read_line(&mut line)?;
        }
        line.trim().parse().map_err(io::Error::other)
    }

    /// Reads the log instead of trying the port, where some other program might answer.
    fn wait_until_ready(&self) -> io::Result<()> {
        let deadline = Instant::now() + START_LIMIT;
        loop {
            let exited = self.folder.path().join("exited").exists();
            let log = fs::read(self.folder.path().join("log"))?;
            let log = String::from_utf8_lossy(&log);
            if log.contains("Address already in use") {
                return Err(io::ErrorKind::AddrInUse.into());
            }
            if exited || Instant::now() > deadline {
                return Err(io::Error::other(format!("its log says:\n{}", log.trim())));
            }
            if log.contains("Ready to accept connections") || log.contains("Sentinel ID is") {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the supervisor's input first, which is its signal to stop the server.
        _ = self.supervisor.wait();
    }
}

fn program() -> io::Result<PathBuf> {
    if let Some(chosen) = env::var_os("REDIS_SERVER").filter(|name| !name.is_empty()) {
        return which::which(&chosen).map_err(|_| {
            io::Error::other(format!(
                "REDIS_SERVER is {}, which is not a program",
                chosen.display()
            ))
        });
    }
    let private = env::home_dir()
        .unwrap_or_default()
        .join(".cache/cache-runtime/bin/redis-server");
    [Path::new("redis-server"), Path::new("valkey-server"), &private]
        .into_iter()
        .find_map(|candidate| which::which(candidate).ok())
        .ok_or_else(|| {
            io::Error::other(
                "neither redis-server nor valkey-server is on PATH; install one \
                 (scripts/get-redis in this library's repository does), or set REDIS_SERVER to its path",
            )
        })
}
