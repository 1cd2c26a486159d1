//! Batches without a timer: one call decides all that are waiting, and those that arrive
//! meanwhile form the next. A lone request waits for nothing.

use std::future::pending;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};

use super::backlog::{Backlog, Batch};
use super::fault::Fault;
use super::link::Job;
use super::script;
use super::session::{HEARTBEAT, Heartbeat, Session};
use super::wire::{Packer, Reply};
use crate::metrics::STORE_DURATION;

/// Charges in one call, which holds Redis for about a millisecond.
const FULL_BATCH: usize = 200;
const MAX_IN_FLIGHT: usize = 32;
const MAX_TURNS: usize = 4;
/// A Redis nearby is best sent one large batch at a time. One further away gets another in flight
/// for each stretch of this length, so that no request sits out a whole round trip.
const STRETCH: Duration = Duration::from_micros(300);

enum Answer {
    Batch(Result<Vec<u8>, Fault>),
    Heartbeat(Result<Heartbeat, Fault>),
}

pub(super) struct Batcher<'a> {
    session: Session,
    packer: &'a mut Packer,
    backlog: &'a mut Backlog,
    /// One for each of the backlog's batches in flight.
    answers: FuturesOrdered<BoxFuture<'static, Answer>>,
    script_lost: bool,
    has_served: bool,
    /// Whether the last batch had a single job. The next is then not worth waiting for others.
    is_quiet: bool,
}

impl<'a> Batcher<'a> {
    pub fn new(session: Session, packer: &'a mut Packer, backlog: &'a mut Backlog) -> Self {
        let answers = FuturesOrdered::new();
        Self {
            session,
            packer,
            backlog,
            answers,
            script_lost: false,
            has_served: false,
            is_quiet: true,
        }
    }

    /// Serves until the link is dropped or Redis fails.
    pub async fn serve(&mut self, jobs: &mut mpsc::Receiver<Job>) -> Result<(), Fault> {
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let timeout = self.session.connection.timeout;
        loop {
            self.send_waiting(jobs);
            let (has_room, in_flight) = (self.has_room(), self.backlog.in_flight.len());
            let oldest = self.backlog.in_flight.front().map(|batch| batch.sent);
            let turn = self.next_turn().filter(|_| in_flight < MAX_IN_FLIGHT);
            let held_back = async {
                let Some(turn) = turn else { return pending().await };
                sleep_until(turn).await;
            };
            let answer = async {
                let Some(answer) = self.answers.next().await else { return pending().await };
                answer
            };
            let silence = async {
                let Some(sent) = oldest else { return pending().await };
                sleep_until(sent + timeout.into()).await;
                // It may be this process that was held up. The reply is then in the socket.
                for _ in 0..MAX_TURNS {
                    tokio::task::yield_now().await;
                }
            };
            tokio::select! {
                biased;
                answer = self.session.connection.drive(answer) => self.receive(answer?)?,
                () = silence => return Err(Fault::Silent(timeout)),
                _ = heartbeat.tick(), if in_flight <= MAX_IN_FLIGHT => self.send_heartbeat(),
                () = held_back => {}
                job = jobs.recv(), if has_room => {
                    let Some(job) = job else { return Ok(()) };
                    self.backlog.waiting.push_back(job);
                    if !self.is_quiet {
                        self.gather(jobs).await;
                    }
                }
            }
        }
    }

    /// Ends the session, and says whether Redis ever answered in it.
    pub fn has_served(self) -> bool {
        self.has_served
    }

    fn has_room(&self) -> bool {
        let stretches = self.session.distance.as_micros() / STRETCH.as_micros();
        (self.backlog.in_flight.len() as u128) < stretches.clamp(1, MAX_IN_FLIGHT as u128)
    }

    /// When the jobs that wait may follow those in flight. Batches that left in a clump would use up
    /// the room, and the next request would wait for the first of them to return.
    fn next_turn(&self) -> Option<Instant> {
        let Backlog { waiting, in_flight, .. } = &*self.backlog;
        let last = in_flight.back().filter(|_| !waiting.is_empty())?;
        Some(last.sent + STRETCH.max(self.session.distance / MAX_IN_FLIGHT as u32))
    }

    fn send_waiting(&mut self, jobs: &mut mpsc::Receiver<Job>) {
        let is_full = self.backlog.waiting.len() >= FULL_BATCH;
        if !is_full && self.next_turn().is_some_and(|turn| Instant::now() < turn) {
            return;
        }
        while !self.backlog.waiting.is_empty() && self.backlog.in_flight.len() < MAX_IN_FLIGHT {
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
        let waiting = &mut self.backlog.waiting;
        let before = waiting.len();
        let room = (FULL_BATCH + 1).saturating_sub(before);
        waiting.extend(std::iter::from_fn(|| jobs.try_recv().ok()).take(room));
        waiting.len() - before
    }

    fn send_batch(&mut self) {
        let Self { backlog, packer, session, .. } = self;
        backlog.last_serial += 1;
        let (serial, sent) = (backlog.last_serial, Instant::now());
        packer.start(session.timing(sent), serial);
        let mut jobs = Vec::with_capacity(backlog.waiting.len().min(FULL_BATCH));
        let mut charges = 0;
        while charges < FULL_BATCH
            && let Some(job) = backlog.waiting.pop_front_if(|job| packer.accepts(&job.op))
        {
            packer.push(&job.op);
            charges += job.op.charges.len();
            jobs.push(job);
        }
        let command = match std::mem::take(&mut self.script_lost) {
            true => packer.command("EVAL", script::BATCH),
            false => packer.command("EVALSHA", &session.script_digest),
        };
        self.is_quiet = jobs.len() == 1;
        backlog.in_flight.push_back(Batch { serial, sent, jobs });
        self.answers.push_back(session.connection.call(command).map(Answer::Batch).boxed());
    }

    fn send_heartbeat(&mut self) {
        let Session { connection, heartbeat, .. } = &self.session;
        let batch = Batch { serial: 0, sent: Instant::now(), jobs: Vec::new() };
        self.backlog.in_flight.push_back(batch);
        self.answers.push_back(connection.call(heartbeat.clone()).map(Answer::Heartbeat).boxed());
    }

    fn receive(&mut self, answer: Answer) -> Result<(), Fault> {
        let Some(batch) = self.backlog.in_flight.pop_front() else { return Ok(()) };
        match answer {
            Answer::Heartbeat(beat) => self.session.heard(beat?, batch.sent),
            Answer::Batch(Ok(bytes)) => {
                STORE_DURATION.record(batch.sent.elapsed());
                let mut reply = Reply::read(&bytes).ok_or(Fault::Garbled)?;
                self.session.answered(reply.now, batch.sent);
                if !reply.ran {
                    // We still wait for it, so its deadline was wrong: one of the clocks has jumped.
                    self.backlog.send_again(batch.jobs);
                    return Ok(());
                }
                for job in batch.jobs {
                    let verdicts = reply.next_for(&job.op).ok_or(Fault::Garbled)?;
                    job.finish(Ok(verdicts));
                }
            }
            Answer::Batch(Err(fault)) if fault.lost_the_script() => {
                self.script_lost = true;
                self.backlog.send_again(batch.jobs);
            }
            Answer::Batch(Err(fault)) => {
                match fault.ran_nothing() {
                    true => self.backlog.send_again(batch.jobs),
                    false => self.backlog.in_flight.push_front(batch),
                }
                return Err(fault);
            }
        }
        self.has_served = true;
        Ok(())
    }
}
