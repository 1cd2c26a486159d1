//! Decides while Redis is away, as each limit's `on_store_error` says.

use super::{Decision, Refusal};
use crate::clock::Clock;
use crate::limit::{Charge, OnStoreError, Op, Verdicts};
use crate::store::{MemoryStore, StoreSettings};

#[derive(Debug)]
pub(super) struct Fallback {
    local: MemoryStore,
}

impl Fallback {
    pub fn new(clock: Clock) -> Self {
        Self { local: MemoryStore::new(StoreSettings::DEFAULT_MAX_BUDGETS, clock) }
    }

    /// Leaves in `op` the charges that were decided.
    #[expect(clippy::result_large_err, reason = "a refusal holds a decision")]
    pub fn admit(&self, op: &mut Op) -> Result<Verdicts, Refusal> {
        let denies = |charge: &Charge| match charge.terms.on_store_error {
            // Another gateway may hold the lock.
            OnStoreError::Local => charge.is_slot() && charge.terms.rule().capacity() == 1,
            OnStoreError::Allow => false,
            OnStoreError::Deny => true,
        };
        if op.charges.iter().any(|charge| charge.terms.binds() && denies(charge)) {
            return Err(Refusal::StoreAway);
        }
        Ok(self.run(op))
    }

    pub fn peek(&self, mut op: Op) -> Decision {
        let verdicts = self.run(&mut op);
        Decision::new(op.charges, verdicts)
    }

    pub fn follow_up(&self, op: &Op) {
        self.local.run(op);
    }

    fn run(&self, op: &mut Op) -> Verdicts {
        op.charges.retain(|charge| charge.terms.on_store_error == OnStoreError::Local);
        self.local.run(op)
    }
}
