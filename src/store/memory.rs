//! Budgets in this process's memory, up to a bound.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use hashbrown::HashMap;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use crate::clock::{Clock, Micros};
use crate::limit::{self, Budget, Charge, Ledger, Op, Part, Verdicts};

const MAX_SHARDS: usize = 64;
/// Smaller shards would fill unevenly, and drop budgets while others have room.
const MIN_SHARD_SIZE: usize = 8_192;
const FIRST_SWEEP: usize = 256;

#[derive(Debug)]
pub struct MemoryStore {
    shards: Box<[Mutex<Shard>]>,
    /// Seeded, so that nobody can aim identities at one shard.
    spread: RandomState,
    clock: Clock,
}

#[derive(Debug)]
struct Shard {
    entries: HashMap<u128, Entry>,
    capacity: usize,
    sweep_at: usize,
    turn: u64,
}

#[derive(Debug)]
struct Entry {
    budget: Budget,
    /// The shard's turn when this was last asked for.
    touched: u64,
}

impl MemoryStore {
    pub fn new(max_budgets: usize, clock: Clock) -> Self {
        let count = (max_budgets / MIN_SHARD_SIZE).clamp(1, MAX_SHARDS);
        let capacity = max_budgets.div_ceil(count).max(1);
        let shard = || Shard {
            entries: HashMap::new(),
            capacity,
            sweep_at: FIRST_SWEEP.min(capacity),
            turn: 0,
        };
        let shards = (0..count).map(|_| Mutex::new(shard())).collect();
        Self { shards, spread: RandomState::default(), clock }
    }

    pub fn run(&self, op: &Op) -> Verdicts {
        let mut wanted = SmallVec::<[usize; 4]>::new();
        for shard in op.charges.iter().map(|charge| self.shard_of(charge)) {
            // Everybody locks in the same order.
            if let Err(place) = wanted.binary_search(&shard) {
                wanted.insert(place, shard);
            }
        }
        let mut locked = Locked { store: self, shards: SmallVec::new(), now: Micros(0) };
        for &index in &wanted {
            locked.shards.push((index, self.shards[index].lock()));
        }
        // Read under the locks, so that each budget sees time move forward.
        let now = self.clock.now();
        locked.now = now;
        limit::apply(op, &mut locked, now)
    }

    /// Drops the record with this [`Charge::id`].
    pub fn forget(&self, id: u128) {
        self.shards.iter().for_each(|shard| drop(shard.lock().entries.remove(&id)));
    }

    /// How many budgets are held, expired ones included until their room is needed.
    pub fn budgets(&self) -> usize {
        self.shards.iter().map(|shard| shard.lock().entries.len()).sum()
    }

    fn shard_of(&self, charge: &Charge) -> usize {
        let hash = self.spread.hash_one(charge.id(Part::Usage)) >> 32;
        ((hash * self.shards.len() as u64) >> 32) as usize
    }
}

/// The shards of one op's charges.
struct Locked<'a> {
    store: &'a MemoryStore,
    shards: SmallVec<[(usize, MutexGuard<'a, Shard>); 4]>,
    now: Micros,
}

impl Ledger for Locked<'_> {
    fn with<T>(&mut self, charge: &Charge, part: Part, f: impl FnOnce(&mut Budget) -> T) -> T {
        let place = match self.shards.len() {
            1 => 0,
            _ => {
                let wanted = self.store.shard_of(charge);
                self.shards.partition_point(|(index, _)| *index < wanted)
            }
        };
        self.shards[place].1.with(charge.id(part), self.now, f)
    }
}

impl Shard {
    fn with<T>(&mut self, id: u128, now: Micros, f: impl FnOnce(&mut Budget) -> T) -> T {
        self.turn += 1;
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.touched = self.turn;
            return f(&mut entry.budget);
        }
        let mut budget = Budget::default();
        let result = f(&mut budget);
        if budget.expires() > now {
            if self.entries.len() >= self.sweep_at {
                self.make_room(now);
            }
            self.entries.insert(id, Entry { budget, touched: self.turn });
        }
        result
    }

    /// Frees a sixteenth at a time, so that the pass costs each new budget a constant share.
    fn make_room(&mut self, now: Micros) {
        self.entries.retain(|_, entry| entry.budget.expires() > now);
        let step = self.capacity.div_ceil(16);
        let excess = (self.entries.len() + step).saturating_sub(self.capacity);
        if excess > 0 {
            self.evict(excess, now);
        }
        self.sweep_at = (self.entries.len() * 2).max(FIRST_SWEEP).min(self.capacity);
    }

    /// Drops the longest idle, and precious ones last. The very newest go later still: in a store
    /// full of precious budgets, new clients would push each other out and never be limited.
    fn evict(&mut self, count: usize, now: Micros) {
        let mut ranks: Vec<(bool, u64, u128)> = (self.entries.iter())
            .map(|(id, entry)| (entry.budget.is_precious(now), entry.touched, *id))
            .collect();
        let newest = (self.capacity / 16).max(2);
        let older = ranks.len().saturating_sub(newest).max(count);
        if older < ranks.len() {
            ranks.select_nth_unstable_by_key(older, |(_, touched, _)| *touched);
            ranks.truncate(older);
        }
        if count < ranks.len() {
            ranks.select_nth_unstable(count);
            ranks.truncate(count);
        }
        for (_, _, id) in ranks {
            self.entries.remove(&id);
        }
    }
}
