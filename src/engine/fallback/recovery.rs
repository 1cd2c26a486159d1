//! Charges local usage to Redis when it is back: once, without debt, and as far as it still counts.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::journal::Page;
use super::{Fallback, remaining};
use crate::engine::Engine;
use crate::limit::{Algorithm, Charge, Op, Verb};
use crate::store::RedisStore;

const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// Pages sent before waiting for Redis, so that live requests queue behind a few batches at most.
const CHUNK: usize = 200;

impl Fallback {
    /// A request must not find a budget in Redis without what this gateway has admitted from it.
    pub fn charge_back_before(&self, charges: &[Charge], redis: &RedisStore) {
        if self.journal.is_empty() {
            return;
        }
        for charge in charges.iter().filter(|charge| redis.serves(charge)) {
            self.journal.take(Some(charge), |page| self.charge_back(page, redis));
        }
    }

    pub async fn charge_back_all(&self, redis: &RedisStore) {
        while !self.journal.is_empty() && redis.is_up() {
            for _ in 0..CHUNK {
                self.journal.take(None, |page| self.charge_back(page, redis));
            }
            redis.flush().await;
        }
    }

    fn charge_back(&self, Page { charge, uses }: Page, redis: &RedisStore) {
        let share = self.share(&charge, redis.gateways());
        let Some(verdict) = remaining(&self.local.lock(), &share) else { return };
        let rule = share.terms.rule();
        // A bucket or fixed window has no uses that expire one by one, so the share says what is left.
        let mut live = match rule.algorithm() {
            Algorithm::TokenBucket | Algorithm::FixedWindow if verdict.remaining > 0 => {
                rule.capacity() - verdict.remaining
            }
            Algorithm::TokenBucket => rule.capacity().max(charge.cost),
            _ => u64::MAX,
        };
        let at_once = rule.algorithm() == Algorithm::TokenBucket;
        let mut due = Vec::new();
        for used in uses.iter().rev() {
            if used.doubt.as_ref().is_none_or(|receipt| receipt.ran() == Some(false)) && live > 0 {
                let cost = used.units.min(live);
                live -= cost;
                due.push((if at_once { verdict.at } else { used.at }, cost));
            }
        }
        for (at, cost) in due.into_iter().rev() {
            let op = Op::of(Verb::Backfill, Charge { cost, ..charge.clone() });
            let op = op.at(redis.time_at(&charge, at));
            let count = charge.terms.counts().then(|| Op { verb: Verb::Count, ..op.clone() });
            std::iter::once(op).chain(count).for_each(|op| redis.enqueue(op));
        }
    }
}

impl Engine {
    /// Runs until the engine is dropped.
    pub(in crate::engine) async fn recover(engine: Weak<Self>) -> Option<()> {
        loop {
            tokio::time::sleep(LOOK_AGAIN).await;
            let engine: Arc<Self> = engine.upgrade()?;
            let (redis, remote) = engine.redis()?;
            remote.fallback.charge_back_all(redis).await;
        }
    }
}
