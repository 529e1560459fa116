//! Capturing `tracing` output.

use std::{
    io,
    sync::{LazyLock, Mutex},
};

use tracing_subscriber::fmt::format::FmtSpan;

static TEXT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

static SUBSCRIBER: LazyLock<()> = LazyLock::new(|| {
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG);
    let subscriber = subscriber.with_span_events(FmtSpan::CLOSE);
    subscriber.with_writer(|| Writer).init();
});

/// What the whole test process logs from now on, on any thread. A test finds its own lines by a prefix or port
/// that no other uses.
pub struct Logs {
    /// Lines before this offset are left out: a test that has ended may have had the same port.
    start: usize,
}

impl Logs {
    /// Starts capturing.
    pub fn capture() -> Self {
        LazyLock::force(&SUBSCRIBER);
        let start = TEXT.lock().unwrap().len();
        Self { start }
    }

    /// The lines that contain `text`.
    pub fn with(&self, text: &str) -> Vec<String> {
        let all = String::from_utf8_lossy(&TEXT.lock().unwrap()[self.start..]).into_owned();
        all.lines()
            .filter(|line| line.contains(text))
            .map(str::to_owned)
            .collect()
    }

    /// The warnings that contain `text`.
    pub fn warnings_with(&self, text: &str) -> Vec<String> {
        let mut lines = self.with(text);
        lines.retain(|line| line.contains(" WARN "));
        lines
    }
}

struct Writer;

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        TEXT.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
