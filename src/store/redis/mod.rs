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

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use self::supervisor::Supervisor;
use super::{RedisSettings, StartError, StoreError};
use crate::clock::Clock;
use crate::limit::{Charges, Op, Verb, Verdicts};

/// Far more than there can be requests in flight.
const MAX_QUEUED: usize = 1 << 22;

type Answer = Result<Verdicts, StoreError>;

#[derive(Debug)]
pub struct RedisStore {
    queue: mpsc::Sender<Job>,
    up: Arc<AtomicBool>,
}

/// An op, and whoever waits for its answer.
#[derive(Debug)]
struct Job {
    op: Op,
    reply: Option<oneshot::Sender<Answer>>,
}

impl Job {
    fn finish(self, answer: Answer) {
        // The client may have hung up.
        let _ = self.reply.map(|reply| reply.send(answer));
    }
}

/// The answer to an op that is already on its way. The op runs whether or not this is awaited.
#[derive(Debug)]
pub struct Ticket(oneshot::Receiver<Answer>);

impl Future for Ticket {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        Pin::new(&mut self.0).poll(cx).map(|answer| answer.unwrap_or(Err(StoreError::Unknown)))
    }
}

impl RedisStore {
    pub async fn open(settings: &RedisSettings, clock: Clock) -> Result<Self, StartError> {
        let (queue, jobs) = mpsc::channel(MAX_QUEUED);
        let up = Arc::new(AtomicBool::new(false));
        Supervisor::new(settings.clone(), clock, jobs, up.clone()).start().await?;
        Ok(Self { queue, up })
    }

    pub fn submit(&self, op: Op) -> Ticket {
        let (reply, answer) = oneshot::channel();
        let job = Job { op, reply: Some(reply) };
        match job.op.charges.is_empty() {
            true => job.finish(Ok(Verdicts::new())),
            false => self.send(job),
        }
        Ticket(answer)
    }

    pub fn enqueue(&self, op: Op) {
        self.send(Job { op, reply: None });
    }

    /// Ops run in order, so an empty one is answered after all before it.
    pub async fn flush(&self) {
        let (reply, answer) = oneshot::channel();
        self.send(Job { op: Op::new(Verb::Peek, Charges::new()), reply: Some(reply) });
        let _ = answer.await;
    }

    pub fn is_up(&self) -> bool {
        self.up.load(Ordering::Relaxed)
    }

    fn send(&self, job: Job) {
        let unsent = match self.is_up() {
            true => self.queue.try_send(job).map_err(TrySendError::into_inner),
            false => Err(job),
        };
        unsent.unwrap_or_else(|job| job.finish(Err(StoreError::NotSent)));
    }
}
