//! An admitted request, and what it still owes the store: slots to free and reserves to settle.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Decision, Engine};
use crate::clock::Micros;
use crate::limit::{Charge, Charges, Op, Owner, Reserve, Verb};
use crate::store::Receipt;

/// The request may go ahead, and has been charged.
///
/// Keep it until the response has ended. Dropping it frees its slots, counts what `count` had
/// reserved and lets other reserves stand. None of that waits for the store.
#[derive(Debug)]
pub struct Permit {
    pub decision: Decision,
    debts: Option<Box<Debts>>,
}

/// Where a request was charged, and so where the rest of its business goes.
#[derive(Debug)]
pub(super) enum Place {
    Store,
    /// With the receipt of the call that went unanswered, if there was one.
    Fallback(Option<Receipt>),
}

#[derive(Debug)]
struct Debts {
    engine: Arc<Engine>,
    owner: Owner,
    place: Place,
    holds_slots: bool,
    reserves: SmallVec<[(Charge, Micros); 1]>,
}

/// What a response says about a reserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reserved {
    /// Nothing yet.
    Open,
    Stands,
    /// The request cost this much. Under `count`, 0 is a status that does not count.
    Cost(u64),
}

impl Permit {
    pub(super) fn new(
        engine: &Arc<Engine>,
        decision: Decision,
        owner: Owner,
        place: Place,
    ) -> Self {
        let held = || decision.taken().filter(|(charge, _)| charge.terms.hands_back());
        let debts = held().next().map(|_| {
            let slots: Charges = held()
                .map(|(charge, _)| charge)
                .filter(|charge| charge.is_slot())
                .cloned()
                .collect();
            let holds_slots = !slots.is_empty();
            if holds_slots {
                engine.leases.hold(owner, slots);
            }
            let reserves = (held().filter(|(charge, _)| charge.terms.reserve != Reserve::None))
                .map(|(charge, verdict)| (charge.clone(), verdict.at))
                .collect();
            Box::new(Debts { engine: Arc::clone(engine), owner, place, holds_slots, reserves })
        });
        Self { decision, debts }
    }

    pub fn holds_slots(&self) -> bool {
        self.debts.as_ref().is_some_and(|debts| debts.holds_slots)
    }

    /// The charges that await the response's word.
    pub fn reserves(&self) -> impl Iterator<Item = &Charge> {
        self.debts.iter().flat_map(|debts| &debts.reserves).map(|(charge, _)| charge)
    }

    /// Closes each reserve that `says` has an answer for.
    pub fn settle(&mut self, mut says: impl FnMut(&Charge) -> Reserved) {
        let Some(debts) = &mut self.debts else { return };
        for (charge, at) in std::mem::take(&mut debts.reserves) {
            match says(&charge) {
                Reserved::Open => debts.reserves.push((charge, at)),
                Reserved::Stands => debts.close(charge.cost, charge, at),
                Reserved::Cost(cost) => debts.close(cost, charge, at),
            }
        }
    }

    /// Hands everything back, for a request that was never forwarded.
    pub(super) fn cancel(mut self, engine: &Engine) {
        self.settle(|_| Reserved::Cost(0));
        for (charge, verdict) in
            self.decision.taken().filter(|(charge, _)| !charge.terms.hands_back())
        {
            engine.follow_up(Op::of(Verb::Refund, charge.clone()).at(verdict.at), &Place::Store);
        }
    }
}

impl Debts {
    fn close(&self, cost: u64, charge: Charge, at: Micros) {
        if let (Place::Fallback(doubt), Some((_, remote))) = (&self.place, self.engine.redis()) {
            remote.fallback.owe(&Charge { cost, ..charge.clone() }, at, doubt.as_ref());
        }
        let (verb, units) = match cost.cmp(&charge.cost) {
            std::cmp::Ordering::Less => (Verb::Refund, charge.cost - cost),
            std::cmp::Ordering::Greater => (Verb::Spend, cost - charge.cost),
            _ if charge.terms.reserve == Reserve::Count && cost > 0 => (Verb::Count, cost),
            _ => return,
        };
        self.engine.follow_up(Op::of(verb, Charge { cost: units, ..charge }).at(at), &self.place);
    }
}

impl Drop for Debts {
    fn drop(&mut self) {
        for (charge, at) in std::mem::take(&mut self.reserves) {
            self.close(charge.cost, charge, at);
        }
        if self.holds_slots
            && let Some(slots) = self.engine.leases.release(self.owner)
        {
            // Wherever they were granted, Redis may have heard of them by a renewal.
            self.engine.follow_up(Op::new(Verb::Refund, slots).by(self.owner), &Place::Store);
        }
    }
}

impl Engine {
    /// Sends an op that nobody waits for, and wakes whoever it makes room for.
    pub(super) fn follow_up(&self, op: Op, place: &Place) {
        let awaited = op.charges.iter().filter(|charge| charge.terms.wait.is_some());
        let freed: Charges = awaited.filter(|_| op.verb == Verb::Refund).cloned().collect();
        match (self.redis(), place) {
            (Some((redis, remote)), Place::Fallback(_)) => {
                remote.fallback.follow_up(&op, redis.gateways())
            }
            (Some((redis, remote)), Place::Store) => {
                remote.fallback.overhear(&op, redis.gateways());
                redis.enqueue(op);
            }
            (None, _) => self.store.enqueue(op),
        }
        freed.iter().for_each(|charge| self.queues.wake(charge));
    }
}
