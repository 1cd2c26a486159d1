//! What Redis last said of each budget, and how a local share starts from that.

use std::sync::Arc;

use quick_cache::sync::Cache;

use super::{id, remaining};
use crate::clock::{Micros, Span};
use crate::limit::{Algorithm, Charge, LEASE, Op, Outcome, Owner, Terms, Verb, Verdict};
use crate::store::MemoryStore;

/// Budgets that are used again outlast those that were seen once.
const CAPACITY: usize = 250_000;
/// A sliding window's usage is taken to be spread over this many uses.
const PIECES: u64 = 32;
const MAX_FOREIGN_SLOTS: u64 = 1_024;

#[derive(Debug)]
pub(super) struct Knowledge(Cache<u128, Known>);

#[derive(Clone, Copy, Debug)]
struct Known {
    /// By this gateway's clock.
    at: Micros,
    /// `None` under a ban, which hides the usage.
    used: Option<u64>,
    reset: Span,
}

impl Knowledge {
    pub fn new() -> Self {
        Self(Cache::new(CAPACITY))
    }

    pub fn learn(&self, charge: &Charge, verdict: &Verdict, at: Micros) {
        let used = charge.terms.rule().capacity().saturating_sub(verdict.remaining);
        let used = (verdict.outcome != Outcome::Banned).then_some(used);
        self.0.insert(id(charge), Known { at, used, reset: verdict.reset });
    }

    /// Follows a reserve that is handed back or raised.
    pub fn correct(&self, verb: Verb, charge: &Charge) {
        let change = match verb {
            Verb::Refund => u64::saturating_sub,
            Verb::Spend if !charge.is_slot() => u64::saturating_add,
            _ => return,
        };
        if let Some(known) = self.0.peek(&id(charge)) {
            let used = known.used.map(|used| change(used, charge.cost));
            self.0.insert(id(charge), Known { used, ..known });
        }
    }

    /// Once a share has been charged, it goes its own way.
    pub fn forget(&self, id: u128) {
        self.0.remove(&id);
    }

    /// Cuts `share` down to its part of what is known to remain; usage from an earlier outage is
    /// part of that. Returns what remains of the whole budget and of the share, if anything is known.
    pub fn apply(
        &self,
        charge: &Charge,
        share: &Charge,
        gateways: u64,
        local: &MemoryStore,
        now: Micros,
    ) -> Option<(u64, u64)> {
        let known = self.0.peek(&id(charge))?;
        let Some(used) = known.used_by(now, &charge.terms) else {
            self.forget(id(charge));
            let mut terms = Terms::clone(&share.terms);
            terms.ban = Some(known.at + known.reset - now);
            local.run(&Op::of(Verb::Ban, Charge { terms: Arc::new(terms), ..*share }));
            return None;
        };
        let whole = charge.terms.rule().capacity().saturating_sub(used);
        let (left, due) = (remaining(local, share)?.remaining, whole.div_ceil(gateways));
        for op in known.uses(left.saturating_sub(due), share, now) {
            local.run(&op);
        }
        Some((whole, left.min(due)))
    }
}

impl Known {
    /// What is still in use at `now`, had nobody spent anything since.
    fn used_by(&self, now: Micros, terms: &Terms) -> Option<u64> {
        let (used, rule, elapsed) = (self.used?, terms.rule(), now - self.at);
        let period = rule.rate().period;
        let part = |units: u64, left: Span, of: Span| {
            let scaled = u128::from(units) * u128::from(left.as_micros());
            u64::try_from(scaled.div_ceil(of.as_micros().max(1).into())).unwrap_or(u64::MAX)
        };
        Some(match rule.algorithm() {
            _ if used == 0 => 0,
            Algorithm::Concurrent if elapsed < LEASE => used,
            _ if elapsed < self.reset && rule.algorithm() != Algorithm::Concurrent => used,
            Algorithm::Concurrent | Algorithm::FixedWindow => 0,
            Algorithm::TokenBucket => {
                let full_in = self.reset + rule.time_for(used - 1) - elapsed;
                part(rule.rate().amount, full_in, period).min(used - 1)
            }
            // The first unit comes back at the reset and the last within a period. Between, evenly.
            Algorithm::SlidingWindow | Algorithm::SlidingLog => {
                part(used - 1, period - elapsed, period - self.reset)
            }
        })
    }

    /// Ops that use up `units` of a share, so that they come back when the real ones do.
    fn uses(&self, units: u64, share: &Charge, now: Micros) -> Vec<Op> {
        let period = share.terms.rule().rate().period;
        let op = |verb, cost| Op::of(verb, Charge { cost, ..share.clone() });
        let first = (self.at + self.reset).max(now + Span::micros(1)) - period;
        match share.terms.rule().algorithm() {
            _ if units == 0 => Vec::new(),
            Algorithm::Concurrent => (0..units.min(MAX_FOREIGN_SLOTS))
                .map(|_| op(Verb::Spend, 1).by(Owner(fastrand::u64(..))))
                .collect(),
            Algorithm::TokenBucket => vec![op(Verb::Spend, units)],
            Algorithm::FixedWindow => vec![op(Verb::Backfill, units).at(first)],
            Algorithm::SlidingWindow | Algorithm::SlidingLog => {
                let (pieces, spread) = (units.min(PIECES), (self.at - first).as_micros());
                let piece = |number: u64| {
                    let cost = units / pieces + u64::from(number < units % pieces);
                    op(Verb::Backfill, cost)
                        .at(first + Span::micros(spread / pieces * (number + 1)))
                };
                (0..pieces).map(piece).collect()
            }
        }
    }
}
