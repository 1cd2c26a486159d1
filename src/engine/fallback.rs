//! Decides while Redis is away, as each limit's `on_store_error` says.

use super::{Decision, Refusal};
use crate::clock::Clock;
use crate::limit::{OnStoreError, Op};
use crate::store::{MemoryStore, StoreSettings};

#[derive(Debug)]
pub(super) struct Fallback {
    local: MemoryStore,
}

impl Fallback {
    pub fn new(clock: Clock) -> Self {
        Self { local: MemoryStore::new(StoreSettings::DEFAULT_MAX_BUDGETS, clock) }
    }

    #[expect(clippy::result_large_err, reason = "both sides hold a decision")]
    pub fn decide(&self, mut op: Op) -> Result<Decision, Refusal> {
        let mut all_terms = op.charges.iter().map(|charge| &charge.terms);
        if all_terms.any(|terms| terms.on_store_error == OnStoreError::Deny && terms.binds()) {
            return Err(Refusal::StoreAway);
        }
        op.charges.retain(|charge| charge.terms.on_store_error == OnStoreError::Local);
        let verdicts = self.local.run(&op);
        Ok(Decision::new(op.charges, verdicts))
    }
}
