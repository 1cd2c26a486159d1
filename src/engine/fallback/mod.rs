//! Decides while Redis is away, as each limit's `on_store_error` says.
//!
//! Under `local` a gateway admits its share of what it last knew to remain, in a memory store of its
//! own, and keeps a journal of that usage for Redis's return.

mod journal;
mod known;
mod recovery;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use quick_cache::sync::Cache;

use self::journal::Journal;
use self::known::Knowledge;
use super::leases::Leases;
use super::{Decision, Refusal};
use crate::clock::{Clock, Micros};
use crate::limit::{
    Charge, Charges, LEASE, OnStoreError, Op, Part, Terms, Verb, Verdict, Verdicts,
};
use crate::store::{MemoryStore, Receipt, StoreSettings};

#[derive(Debug)]
pub(super) struct Fallback {
    known: Knowledge,
    /// Locked while a budget is brought up to what is known of it, and then charged.
    local: Mutex<MemoryStore>,
    /// By the address of the whole limit's terms, which each entry keeps alive.
    shares: Cache<usize, (Arc<Terms>, u64, Arc<Terms>)>,
    journal: Journal,
    /// Until then, the slots that this gateway holds are kept in `local` as well.
    has_slots_until: AtomicU64,
    clock: Clock,
}

impl Fallback {
    pub fn new(clock: Clock) -> Self {
        Self {
            known: Knowledge::new(),
            local: Mutex::new(MemoryStore::new(StoreSettings::DEFAULT_MAX_BUDGETS, clock.clone())),
            shares: Cache::new(4_096),
            journal: Journal::default(),
            has_slots_until: AtomicU64::new(0),
            clock,
        }
    }

    /// Notes what Redis has said, in case it is the last that it says.
    pub fn learn(&self, charges: &[Charge], verdicts: &[Verdict], asked: Micros) {
        for (charge, verdict) in charges.iter().zip(verdicts).filter(|(charge, _)| is_local(charge))
        {
            self.known.learn(charge, verdict, asked);
        }
    }

    /// Leaves in `op` the charges that were decided. `doubt` is set if Redis may have run it too.
    #[expect(clippy::result_large_err, reason = "a refusal holds a decision")]
    pub fn admit(
        &self,
        op: &mut Op,
        gateways: u64,
        leases: &Leases,
        doubt: Option<&Receipt>,
    ) -> Result<Verdicts, Refusal> {
        let denies = |charge: &Charge| match charge.terms.on_store_error {
            // Another gateway may hold the lock.
            OnStoreError::Local => charge.is_slot() && charge.terms.rule().capacity() == 1,
            OnStoreError::Allow => false,
            OnStoreError::Deny => true,
        };
        if op.charges.iter().any(|charge| charge.terms.binds() && denies(charge)) {
            return Err(Refusal::StoreAway);
        }
        if op.charges.iter().any(Charge::is_slot) {
            self.take_over_slots(leases, gateways);
        }
        let verdicts = self.decide(op, gateways);
        if !op.is_refused_by(&verdicts) {
            let taken = op.charges.iter().zip(&verdicts).filter(|(_, verdict)| verdict.allows());
            for (charge, verdict) in taken.filter(|(charge, _)| !charge.terms.hands_back()) {
                self.owe(charge, verdict.at, doubt);
            }
        }
        Ok(verdicts)
    }

    pub fn peek(&self, mut op: Op, gateways: u64) -> Decision {
        let verdicts = self.decide(&mut op, gateways);
        Decision::new(op.charges, verdicts)
    }

    /// Runs a follow-up to what was admitted here.
    pub fn follow_up(&self, op: &Op, gateways: u64) {
        let charges = op.charges.iter().map(|charge| self.share(charge, gateways)).collect();
        self.local.lock().run(&Op { charges, ..*op });
    }

    /// Keeps up with a follow-up that goes to Redis.
    pub fn overhear(&self, op: &Op, gateways: u64) {
        op.charges.iter().for_each(|charge| self.known.correct(op.verb, charge));
        if op.charges.iter().any(Charge::is_slot)
            && self.clock.now().0 < self.has_slots_until.load(Ordering::Relaxed)
        {
            self.follow_up(op, gateways);
        }
    }

    /// Notes final usage, to be charged to Redis when it is back.
    pub fn owe(&self, charge: &Charge, at: Micros, doubt: Option<&Receipt>) {
        self.journal.add(charge, at, doubt);
    }

    /// Drops all that is known of these records, which an operator has reset.
    pub fn forget(&self, ids: &[u128]) {
        for &id in ids {
            self.journal.forget(id);
            self.known.forget(id);
            self.local.lock().forget(id);
        }
    }

    fn decide(&self, op: &mut Op, gateways: u64) -> Verdicts {
        op.charges.retain(|charge| is_local(charge));
        let (local, now) = (self.local.lock(), self.clock.now());
        let fit = |charge: &Charge| {
            let share = self.share(charge, gateways);
            let untouched = self.known.apply(charge, &share, gateways, &local, now);
            // A cost above the share takes all of it, and the rest becomes a debt below.
            let cost = match untouched {
                _ if charge.cost > charge.terms.rule().capacity() => charge.cost,
                Some((whole, own)) if charge.cost <= whole && own > 0 => charge.cost.min(own),
                _ => charge.cost.min(share.terms.rule().capacity()),
            };
            Charge { cost, ..share }
        };
        let shared = Op { charges: op.charges.iter().map(fit).collect(), ..*op };
        let verdicts = local.run(&shared);
        if op.verb == Verb::Admit && !op.is_refused_by(&verdicts) {
            let all = op.charges.iter().zip(shared.charges).zip(&verdicts);
            let taken = all.filter(|((charge, _), verdict)| verdict.allows() && charge.cost > 0);
            let debts = taken.filter_map(|((charge, share), _)| {
                self.known.forget(id(charge));
                (charge.cost > share.cost)
                    .then(|| Charge { cost: charge.cost - share.cost, ..share })
            });
            local.run(&Op::new(Verb::Spend, debts.collect::<Charges>()));
        }
        verdicts
    }

    /// Slots that Redis granted to this gateway are part of its share.
    fn take_over_slots(&self, leases: &Leases, gateways: u64) {
        let now = self.clock.now();
        if self.has_slots_until.swap((now + LEASE).0, Ordering::Relaxed) <= now.0 {
            leases.for_each(Verb::Spend, |op| self.follow_up(&op, gateways));
        }
    }

    /// The same charge, on this gateway's share of the limit.
    fn share(&self, charge: &Charge, gateways: u64) -> Charge {
        let key = Arc::as_ptr(&charge.terms).addr();
        let terms = match self.shares.get(&key) {
            Some((_, among, share)) if among == gateways => share,
            _ => {
                let share = Arc::new(charge.terms.share(gateways));
                self.shares.insert(key, (Arc::clone(&charge.terms), gateways, Arc::clone(&share)));
                share
            }
        };
        Charge { terms, ..*charge }
    }
}

fn is_local(charge: &Charge) -> bool {
    charge.terms.on_store_error == OnStoreError::Local
}

/// What a budget in `local` has left.
fn remaining(local: &MemoryStore, share: &Charge) -> Option<Verdict> {
    local.run(&Op::of(Verb::Peek, Charge { cost: 0, ..share.clone() })).first().copied()
}

fn id(charge: &Charge) -> u128 {
    charge.id(Part::Usage)
}
