//! `max_connections`: one count for all listeners.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::gateway::Gateway;

/// Files that are kept for the store, the logs and the policy.
const SPARE_FILES: u64 = 64;
/// A reload may have made room.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
const WARNING_PAUSE: Duration = Duration::from_secs(60);

/// Not a semaphore, since a reload changes the number.
#[derive(Debug)]
pub(super) struct Seats {
    /// The number that `auto` stands for.
    automatic: usize,
    taken: AtomicUsize,
    freed: Notify,
    warned: Mutex<Option<Instant>>,
}

/// One open connection.
#[derive(Debug)]
pub(super) struct Seat(Arc<Seats>);

impl Seats {
    pub fn new(open_files: u64) -> Arc<Self> {
        // A request in flight holds a second socket, to its upstream.
        let automatic = (open_files.saturating_sub(SPARE_FILES) / 2).max(1);
        Arc::new(Self {
            automatic: automatic.try_into().unwrap_or(usize::MAX),
            taken: AtomicUsize::new(0),
            freed: Notify::new(),
            warned: Mutex::new(None),
        })
    }

    pub async fn take(self: &Arc<Self>, gateway: &Gateway) -> Seat {
        loop {
            let max = gateway.snapshot().server.max_connections;
            let max = max.map_or(self.automatic, NonZeroUsize::get);
            let one_more = |taken| (taken < max).then_some(taken + 1);
            if self.taken.try_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok() {
                return Seat(Arc::clone(self));
            }
            self.warn(max);
            let _ = timeout(LOOK_AGAIN, self.freed.notified()).await;
        }
    }

    fn warn(&self, max: usize) {
        let mut warned = self.warned.lock();
        if warned.is_none_or(|at| at.elapsed() >= WARNING_PAUSE) {
            *warned = Some(Instant::now());
            tracing::warn!("`server.max_connections` ({max}) is reached; new connections wait");
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Ordering::Relaxed);
        self.0.freed.notify_one();
    }
}
