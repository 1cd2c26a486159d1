//! The log, which goes to stderr.
//!
//! A short command waits for stderr, and so prints everything. A gateway opens [`LOG`], and from
//! then on a reader that stalls costs only lines.

use std::io::{self, IsTerminal as _, Write};

use tracing_subscriber::EnvFilter;

use crate::metrics::LOG;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum LogFormat {
    /// Text on a terminal, JSON elsewhere
    Auto,
    /// Lines for people
    Text,
    /// One JSON object a line
    Json,
}

/// `usual` is the filter where `RUST_LOG` gives none.
pub(super) fn start(format: LogFormat, usual: &str) {
    let terminal = io::stderr().is_terminal();
    let asked = std::env::var(EnvFilter::DEFAULT_ENV).ok().filter(|filter| !filter.is_empty());
    let filter = EnvFilter::new(asked.as_deref().unwrap_or(usual));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(|| Stderr)
        .with_target(false)
        // It would report a closed stderr on stderr, and panic.
        .log_internal_errors(false);
    match (format, terminal) {
        (LogFormat::Text, true) | (LogFormat::Auto, true) => log.init(),
        (LogFormat::Text, false) => log.with_ansi(false).init(),
        (LogFormat::Json, _) | (LogFormat::Auto, false) => log.json().flatten_event(true).init(),
    }
}

/// Ends the log, with the reason why the command failed if it did.
pub(super) fn finish(failure: Option<&str>) {
    if let Some(text) = failure {
        let _ = Stderr.write_all(format!("{}\n", text.trim_end()).as_bytes());
    }
    LOG.flush();
}

/// Each write is whole lines.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        match LOG.is_open() {
            true => LOG.push(lines),
            false => io::stderr().write_all(lines)?,
        }
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
