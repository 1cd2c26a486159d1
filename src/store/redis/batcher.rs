//! Batches without a timer: one call decides all that are waiting, and those that arrive
//! meanwhile form the next. A lone request waits for nothing.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::fault::Fault;
use super::session::{Heartbeat, Session};
use super::wire::{Packer, Reply, Timing};
use super::{Job, script};
use crate::clock::Clock;
use crate::store::StoreError;

/// Charges in one call, which holds Redis for about a millisecond.
const FULL_BATCH: usize = 200;
const MAX_IN_FLIGHT: usize = 32;
const MAX_TURNS: usize = 4;
/// A Redis nearby is best sent one large batch at a time. One further away gets another in flight
/// for each stretch of this length, so that no request sits out a whole round trip.
const STRETCH: Duration = Duration::from_micros(400);
const HEARTBEAT: Duration = Duration::from_millis(500);

enum Answer {
    Batch(Result<Vec<u8>, Fault>),
    Heartbeat(Result<Heartbeat, Fault>),
}

pub(super) struct Batcher<'a> {
    session: Session,
    packer: &'a mut Packer,
    clock: &'a Clock,
    waiting: VecDeque<Job>,
    /// When each call was sent, and for whom. Redis answers in order.
    sent: VecDeque<(Instant, Vec<Job>)>,
    answers: FuturesOrdered<BoxFuture<'static, Answer>>,
    script_lost: bool,
}

impl<'a> Batcher<'a> {
    pub fn new(session: Session, packer: &'a mut Packer, clock: &'a Clock) -> Self {
        Self {
            session,
            packer,
            clock,
            waiting: VecDeque::new(),
            sent: VecDeque::new(),
            answers: FuturesOrdered::new(),
            script_lost: false,
        }
    }

    /// Serves until the store is dropped or Redis fails.
    pub async fn serve(&mut self, jobs: &mut mpsc::Receiver<Job>) -> Result<(), Fault> {
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Some(answer) = self.answers.next() => self.receive(answer)?,
                _ = heartbeat.tick(), if self.sent.len() < MAX_IN_FLIGHT => {
                    self.sent.push_back((Instant::now(), Vec::new()));
                    self.answers.push_back(self.session.beat().map(Answer::Heartbeat).boxed());
                }
                job = jobs.recv(), if self.has_room() => {
                    let Some(job) = job else { return Ok(()) };
                    self.waiting.push_back(job);
                    self.gather(jobs).await;
                }
            }
            self.send_waiting(jobs);
        }
    }

    /// Fails every job that is not answered yet.
    pub fn give_up(self) {
        for job in self.sent.into_iter().flat_map(|(_, jobs)| jobs) {
            job.finish(Err(StoreError::Unknown));
        }
        for job in self.waiting {
            job.finish(Err(StoreError::NotSent));
        }
    }

    fn has_room(&self) -> bool {
        let stretches = self.session.distance.as_micros() / STRETCH.as_micros();
        (self.sent.len() as u128) < stretches.clamp(1, MAX_IN_FLIGHT as u128)
    }

    fn send_waiting(&mut self, jobs: &mut mpsc::Receiver<Job>) {
        while !self.waiting.is_empty() && self.sent.len() < MAX_IN_FLIGHT {
            self.take_queued(jobs);
            self.send_batch();
        }
    }

    /// Lets the requests that have already reached this machine join in. Each turn of the runtime
    /// reads its sockets once more, and the first that brings nobody ends this.
    async fn gather(&mut self, jobs: &mut mpsc::Receiver<Job>) {
        for _ in 0..MAX_TURNS {
            tokio::task::yield_now().await;
            if self.take_queued(jobs) == 0 {
                break;
            }
        }
    }

    /// Takes up to one job more than a batch holds, which shows that another batch is due.
    fn take_queued(&mut self, jobs: &mut mpsc::Receiver<Job>) -> usize {
        let before = self.waiting.len();
        let room = (FULL_BATCH + 1).saturating_sub(before);
        self.waiting.extend(std::iter::from_fn(|| jobs.try_recv().ok()).take(room));
        self.waiting.len() - before
    }

    fn send_batch(&mut self) {
        let sent = Instant::now();
        self.packer.start(match self.clock {
            Clock::System => self.session.timing(sent),
            Clock::Virtual(clock) => Timing::Virtual { now: clock.now() },
        });
        let mut batch = Vec::with_capacity(self.waiting.len().min(FULL_BATCH));
        let mut charges = 0;
        while charges < FULL_BATCH
            && let Some(job) = self.waiting.pop_front_if(|job| self.packer.accepts(&job.op))
        {
            self.packer.push(&job.op);
            charges += job.op.charges.len();
            batch.push(job);
        }
        let command = match std::mem::take(&mut self.script_lost) {
            true => self.packer.command("EVAL", script::BATCH),
            false => self.packer.command("EVALSHA", &self.session.script_digest),
        };
        self.sent.push_back((sent, batch));
        self.answers.push_back(self.session.call(command).map(Answer::Batch).boxed());
    }

    fn receive(&mut self, answer: Answer) -> Result<(), Fault> {
        let Some((sent, batch)) = self.sent.pop_front() else { return Ok(()) };
        match answer {
            Answer::Heartbeat(beat) => self.session.heard(beat?, sent),
            Answer::Batch(Ok(bytes)) => {
                let mut reply = Reply::read(&bytes).ok_or(Fault::Garbled)?;
                self.session.answered(reply.now, sent);
                if !reply.ran {
                    // It came back in time, so the deadline was wrong: Redis's clock has jumped.
                    self.send_again(batch);
                    return Ok(());
                }
                for job in batch {
                    let verdicts = reply.next_for(&job.op).ok_or(Fault::Garbled)?;
                    job.finish(Ok(verdicts));
                }
            }
            Answer::Batch(Err(fault)) if fault.lost_the_script() => {
                self.script_lost = true;
                self.send_again(batch);
            }
            Answer::Batch(Err(fault)) => {
                batch.into_iter().for_each(|job| job.finish(Err(fault.fate())));
                return Err(fault);
            }
        }
        Ok(())
    }

    /// Only for a batch that Redis says it did not run.
    fn send_again(&mut self, batch: Vec<Job>) {
        batch.into_iter().rev().for_each(|job| self.waiting.push_front(job));
    }
}
