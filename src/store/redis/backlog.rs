//! What a link still owes, from one connection to the next.
//!
//! Each batch has a serial number, which the script stores as it runs. So after a lost reply the
//! next connection can tell whether that batch ran, and nothing is charged twice or not at all.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use tokio::time::Instant;

use super::link::Job;
use crate::clock::Span;
use crate::store::StoreError;

/// How long Redis keeps the last serial number.
pub(super) const RECEIPT_LIFE: Span = Span::secs(600);
/// Chores that an outage can pile up. Beyond that, the oldest are dropped.
const MAX_CHORES: usize = 100_000;

/// Says whether a call whose reply was lost has run, once Redis is back.
#[derive(Clone, Debug, Default)]
pub struct Receipt(Arc<OnceLock<bool>>);

impl PartialEq for Receipt {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Receipt {
    pub fn ran(&self) -> Option<bool> {
        self.0.get().copied()
    }
}

#[derive(Debug)]
pub(super) struct Batch {
    pub serial: u64,
    pub sent: Instant,
    pub jobs: Vec<Job>,
}

impl Batch {
    /// Tells those who wait that no verdict will come. Only chores are left.
    fn give_up(&mut self, receipt: &Receipt) {
        for job in self.jobs.extract_if(.., |job| !job.is_chore()) {
            job.finish(Err(StoreError::Unknown(receipt.clone())));
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    pub waiting: VecDeque<Job>,
    /// Redis answers in order. A heartbeat is a batch without jobs.
    pub in_flight: VecDeque<Batch>,
    pub last_serial: u64,
    /// Batches whose replies were lost.
    doubts: Vec<(Batch, Receipt)>,
}

impl Backlog {
    /// Only for jobs that Redis did not run.
    pub fn send_again(&mut self, jobs: Vec<Job>) {
        jobs.into_iter().rev().for_each(|job| self.waiting.push_front(job));
    }

    /// The connection is gone, and with it the replies to what was in flight.
    pub fn lose_replies(&mut self) {
        let lost = self.in_flight.drain(..).filter(|batch| !batch.jobs.is_empty());
        self.doubts.extend(lost.map(|batch| (batch, Receipt::default())));
    }

    /// `stored` is the serial number of the last batch that Redis has run.
    pub fn resolve_doubts(&mut self, stored: Option<u64>) {
        while let Some((mut batch, receipt)) = self.doubts.pop() {
            let may_have_expired = || Span::from(batch.sent.elapsed()) >= RECEIPT_LIFE;
            let ran = stored.map_or_else(may_have_expired, |last| batch.serial <= last);
            let _ = receipt.0.set(ran);
            match ran {
                true => batch.give_up(&receipt),
                false => self.send_again(batch.jobs),
            }
        }
    }

    /// Redis is away: nobody waits for it, and chores are kept for its return.
    pub fn turn_away_waiting(&mut self) {
        self.doubts.iter_mut().for_each(|(batch, receipt)| batch.give_up(receipt));
        for job in std::mem::take(&mut self.waiting) {
            self.turn_away(job);
        }
    }

    pub fn turn_away(&mut self, job: Job) {
        if !job.is_chore() {
            return job.finish(Err(StoreError::NotSent));
        }
        if self.waiting.len() >= MAX_CHORES {
            self.waiting.pop_front();
        }
        self.waiting.push_back(job);
    }
}
