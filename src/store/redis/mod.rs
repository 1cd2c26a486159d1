//! Budgets in Redis, shared by a fleet.
//!
//! Requests queue their ops for one task, which sends all that are waiting as one script call.

mod batcher;
mod fault;
mod keys;
mod script;
mod session;
mod supervisor;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{mpsc, oneshot};

use self::supervisor::Supervisor;
use super::{RedisSettings, StartError, StoreError};
use crate::clock::Clock;
use crate::limit::{Charges, Op, Verb, Verdicts};

/// Far more than there can be connections. Beyond it, requests wait for room.
const MAX_QUEUED: usize = 1 << 20;

#[derive(Debug)]
pub struct RedisStore {
    queue: mpsc::Sender<Job>,
    up: Arc<AtomicBool>,
}

/// An op, and whoever waits for its result.
#[derive(Debug)]
struct Job {
    op: Op,
    reply: oneshot::Sender<Result<Verdicts, StoreError>>,
}

impl Job {
    fn finish(self, result: Result<Verdicts, StoreError>) {
        // The client may have hung up.
        let _ = self.reply.send(result);
    }
}

impl RedisStore {
    pub async fn open(settings: &RedisSettings, clock: Clock) -> Result<Self, StartError> {
        let (queue, jobs) = mpsc::channel(MAX_QUEUED);
        let up = Arc::new(AtomicBool::new(false));
        Supervisor::new(settings.clone(), clock, jobs, up.clone()).start().await?;
        Ok(Self { queue, up })
    }

    pub async fn run(&self, op: &Op) -> Result<Verdicts, StoreError> {
        if op.charges.is_empty() {
            return Ok(Verdicts::new());
        }
        self.send(op).await
    }

    /// Ops run in order, so an empty one is answered after all before it.
    pub async fn flush(&self) {
        let _ = self.send(&Op::new(Verb::Peek, Charges::new())).await;
    }

    async fn send(&self, op: &Op) -> Result<Verdicts, StoreError> {
        if !self.is_up() {
            return Err(StoreError::NotSent);
        }
        let (reply, result) = oneshot::channel();
        let job = Job { op: op.clone(), reply };
        self.queue.send(job).await.map_err(|_| StoreError::NotSent)?;
        result.await.unwrap_or(Err(StoreError::Unknown))
    }

    pub fn is_up(&self) -> bool {
        self.up.load(Ordering::Relaxed)
    }
}
