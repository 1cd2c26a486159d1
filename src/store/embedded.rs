//! The store of a gateway that has no Redis: all of its state is in this process.

use std::sync::Arc;

use super::{MemoryStore, Order, OrderError, Overrides, StartError};
use crate::clock::{Clock, Span};
use crate::limit::{Op, Verdicts};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EmbeddedSettings {
    pub max_budgets: usize,
}

#[derive(Debug)]
pub struct EmbeddedStore {
    memory: MemoryStore,
    overrides: Arc<Overrides>,
}

impl EmbeddedStore {
    pub async fn open(
        settings: &EmbeddedSettings,
        clock: Clock,
        overrides: &Arc<Overrides>,
    ) -> Result<Self, StartError> {
        let memory = MemoryStore::new(settings.max_budgets, clock);
        Ok(Self { memory, overrides: Arc::clone(overrides) })
    }

    pub fn run(&self, op: &Op) -> Verdicts {
        self.memory.run(op)
    }

    /// Drops the records with these [`Charge::id`](crate::limit::Charge::id)s.
    pub fn forget(&self, ids: &[u128]) {
        ids.iter().for_each(|id| self.memory.forget(*id));
    }

    pub fn order(&self, order: Order, lasts: Option<Span>) -> Result<(), OrderError> {
        self.overrides.keep(order, lasts)
    }

    pub fn memory(&self) -> &MemoryStore {
        &self.memory
    }

    pub async fn stop(&self) {}
}
