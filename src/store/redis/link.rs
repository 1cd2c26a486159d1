//! The requests' end of the connection to one master.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::task::{Context, Poll};

use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use crate::clock::Micros;
use crate::limit::{Charges, Op, Verb, Verdicts};
use crate::store::StoreError;

/// Far more than there can be requests in flight.
const MAX_QUEUED: usize = 1 << 22;

pub(super) type Answer = Result<Verdicts, StoreError>;

#[derive(Debug)]
pub(super) struct Link {
    queue: mpsc::Sender<Job>,
    pub status: Arc<Status>,
}

/// What the link's task has learned.
#[derive(Debug)]
pub(super) struct Status {
    pub up: AtomicBool,
    pub gateways: AtomicU64,
    /// Of Redis's clock over ours, in microseconds.
    pub lead: AtomicI64,
}

/// An op, and whoever waits for its answer. One that nobody waits for is a chore.
#[derive(Debug)]
pub(super) struct Job {
    pub op: Op,
    reply: Option<oneshot::Sender<Answer>>,
}

/// The answer to an op that is already on its way. The op runs whether or not this is awaited.
#[derive(Debug)]
pub struct Ticket(oneshot::Receiver<Answer>);

impl Link {
    pub fn new(gateways: u64) -> (Self, mpsc::Receiver<Job>) {
        let (queue, jobs) = mpsc::channel(MAX_QUEUED);
        let status = Status { up: false.into(), gateways: gateways.into(), lead: 0.into() };
        (Self { queue, status: Arc::new(status) }, jobs)
    }

    /// While Redis is away, the answer is there at once.
    pub fn submit(&self, op: Op) -> Ticket {
        let (reply, ticket) = Ticket::new();
        let job = Job { op, reply: Some(reply) };
        let sent = match self.status.is_up() {
            true => self.queue.try_send(job).map_err(TrySendError::into_inner),
            false => Err(job),
        };
        sent.unwrap_or_else(|job| job.finish(Err(StoreError::NotSent)));
        ticket
    }

    pub fn enqueue(&self, op: Op) {
        let _ = self.queue.try_send(Job { op, reply: None });
    }

    /// Ops run in order, so an empty one is answered after all before it.
    pub async fn flush(&self) {
        let _ = self.submit(Op::new(Verb::Peek, Charges::new())).await;
    }
}

impl Status {
    pub fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    pub fn gateways(&self) -> u64 {
        self.gateways.load(Relaxed)
    }

    pub fn time_at(&self, local: Micros) -> Micros {
        Micros(local.0.saturating_add_signed(self.lead.load(Relaxed)))
    }
}

impl Job {
    pub fn is_chore(&self) -> bool {
        self.reply.is_none()
    }

    pub fn finish(self, answer: Answer) {
        // The client may have hung up.
        let _ = self.reply.map(|reply| reply.send(answer));
    }
}

impl Ticket {
    pub(super) fn new() -> (oneshot::Sender<Answer>, Self) {
        let (reply, answer) = oneshot::channel();
        (reply, Self(answer))
    }
}

impl Future for Ticket {
    type Output = Answer;

    /// The sender is only ever lost with the runtime.
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        Pin::new(&mut self.0).poll(cx).map(|answer| answer.unwrap_or(Err(StoreError::NotSent)))
    }
}
