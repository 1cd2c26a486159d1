//! The budgets under one lock.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::eviction::{Dropped, Eviction};
use crate::clock::Now;
use crate::limit::{Budget, Charge, Part};

const FIRST_SWEEP: usize = 256;

/// By [`Charge::id`], oldest first.
pub(super) type Entries = IndexMap<u128, Entry, RandomState>;

#[derive(Debug)]
pub(super) struct Shard {
    entries: Entries,
    capacity: usize,
    sweep_at: usize,
    /// Counts the ops.
    turn: u64,
    eviction: Eviction,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub budget: Budget,
    /// The shard's turn when this was last asked for.
    pub touched: u64,
    /// The [tag](crate::limit::Terms::tag) of its limit.
    pub limit: u32,
    /// Whether a second request has met it.
    pub has_returned: bool,
}

/// What one op brings to its shards, and takes away.
pub(super) struct Visit {
    pub now: Now,
    pub is_request: bool,
    pub dropped: Option<Dropped>,
}

impl Shard {
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: Entries::default(),
            capacity,
            sweep_at: FIRST_SWEEP.min(capacity),
            turn: 0,
            eviction: Eviction::new(capacity),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn next_turn(&mut self) {
        self.turn += 1;
    }

    pub fn with<T>(
        &mut self,
        charge: &Charge,
        part: Part,
        visit: &mut Visit,
        f: impl FnOnce(&mut Budget) -> T,
    ) -> T {
        let id = charge.id(part);
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.has_returned |= visit.is_request && entry.touched != self.turn;
            entry.touched = self.turn;
            return f(&mut entry.budget);
        }
        let mut budget = Budget::default();
        let result = f(&mut budget);
        if budget.is_live(visit.now) {
            self.eviction.note_arrival(&charge.terms, self.entries.len());
            if self.entries.len() >= self.sweep_at
                && let Some(mut dropped) = self.make_room(visit.now)
            {
                dropped.count += visit.dropped.as_ref().map_or(0, |earlier| earlier.count);
                visit.dropped = Some(dropped);
            }
            let limit = charge.terms.tag();
            let entry = Entry { budget, touched: self.turn, limit, has_returned: false };
            self.entries.insert(id, entry);
        }
        result
    }

    /// The next sweep removes the entry, since a removal moves all that follow it.
    pub fn forget(&mut self, id: u128) {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.budget = Budget::default();
        }
    }

    fn make_room(&mut self, now: Now) -> Option<Dropped> {
        self.entries.retain(|_, entry| entry.budget.is_live(now));
        let dropped = self.eviction.choose(&self.entries, now).map(|(ids, dropped)| {
            ids.into_iter().for_each(|id| self.forget(id));
            self.entries.retain(|_, entry| entry.budget.is_live(now));
            dropped
        });
        self.sweep_at = (self.entries.len() * 2).max(FIRST_SWEEP).min(self.capacity);
        dropped
    }
}
