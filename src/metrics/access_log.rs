//! Takes the access log's lines to their file, on a thread that no request waits for.
//!
//! Lines gather in a bounded buffer, which the thread writes whole. Those that find it full are
//! dropped and counted.

mod output;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, mem, thread};

use parking_lot::{Condvar, Mutex};

pub use self::output::LogTarget;
use self::output::Output;
use super::Pace;
use crate::clock::Clock;

/// About a second of lines at full speed.
const MAX_BUFFERED: usize = 8 << 20;
/// Lines are written when there is this much of them, or else after `PAUSE`.
const BATCH: usize = 256 << 10;
const PAUSE: Duration = Duration::from_millis(100);
/// A disk that takes longer does not hold up a shutdown.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct AccessLog {
    state: Mutex<State>,
    due: Condvar,
    written: Condvar,
    dropped: AtomicU64,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    /// What the thread is to open before it writes again.
    next_target: Option<LogTarget>,
    has_thread: bool,
    is_writing: bool,
}

impl AccessLog {
    /// Sends the lines to `target` from now on. A file that is open already is opened again.
    pub fn open(self: &Arc<Self>, target: LogTarget) {
        let mut state = self.state.lock();
        state.next_target = Some(target);
        if !state.has_thread {
            let log = Arc::downgrade(self);
            match thread::Builder::new().name("access-log".into()).spawn(move || write(&log)) {
                Ok(_) => state.has_thread = true,
                Err(error) => tracing::error!(%error, "cannot start the access log's thread"),
            }
        }
        self.due.notify_one();
    }

    /// `line` ends with its line feed.
    pub fn push(&self, line: &[u8]) {
        let mut state = self.state.lock();
        let before = state.lines.len();
        if before + line.len() > MAX_BUFFERED {
            self.dropped.fetch_add(1, Relaxed);
            return;
        }
        state.lines.extend_from_slice(line);
        if before < BATCH && state.lines.len() >= BATCH {
            drop(state);
            self.due.notify_one();
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Blocks until what was pushed has been written, or the disk has had its chance.
    pub fn flush(&self) {
        let mut state = self.state.lock();
        self.due.notify_one();
        let is_behind = |state: &mut State| state.is_writing || !state.lines.is_empty();
        self.written.wait_while_for(&mut state, is_behind, FLUSH_TIMEOUT);
    }

    /// Waits for a batch, and swaps it with the empty `lines`.
    fn next_batch(&self, lines: &mut Vec<u8>) -> Option<LogTarget> {
        let mut state = self.state.lock();
        state.is_writing = false;
        self.written.notify_all();
        if state.lines.len() < BATCH && state.next_target.is_none() {
            self.due.wait_for(&mut state, PAUSE);
        }
        state.is_writing = true;
        mem::swap(&mut state.lines, lines);
        state.next_target.take()
    }
}

impl fmt::Debug for AccessLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AccessLog").field("dropped", &self.dropped).finish_non_exhaustive()
    }
}

fn write(log: &Weak<AccessLog>) {
    let (mut output, mut lines) = (Output::new(LogTarget::Stdout), Vec::new());
    let (pace, mut reported) = (Pace::default(), 0);
    while let Some(log) = log.upgrade() {
        let target = log.next_batch(&mut lines);
        let must_open = target.map(|target| output = Output::new(target)).is_some();
        let outcome = if must_open || !lines.is_empty() { output.write(&lines) } else { Ok(()) };
        if let Err(error) = outcome {
            log.dropped.fetch_add(memchr::memchr_iter(b'\n', &lines).count() as u64, Relaxed);
            reported = log.dropped();
            pace.log(Clock::System.now(), |_| {
                tracing::error!(%error, "cannot write the access log to {}", output.target);
            });
        } else if log.dropped() > reported {
            pace.log(Clock::System.now(), |_| {
                let before = mem::replace(&mut reported, log.dropped());
                tracing::warn!(dropped = reported - before, "the access log cannot keep up");
            });
        }
        lines.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read as _;
    use std::os::fd::AsRawFd as _;

    use super::*;

    #[test]
    fn a_stuck_reader_costs_whole_lines_which_are_counted() {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let log = Arc::new(AccessLog::default());
        log.open(LogTarget::File(format!("/dev/fd/{}", writer.as_raw_fd()).into()));
        let line = [[b'x'; 1023].as_slice(), b"\n"].concat();
        let pushed = 3 * MAX_BUFFERED / line.len();
        (0..pushed).for_each(|_| log.push(&line));

        let kept = pushed - log.dropped() as usize;
        assert!(kept * line.len() <= 2 * MAX_BUFFERED);
        let mut text = vec![0; kept * line.len()];
        reader.read_exact(&mut text).unwrap();
        assert!(text.chunks(line.len()).all(|each| each == line));
    }
}
