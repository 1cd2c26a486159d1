//! Turns long-lived budgets into records for the state file, and back. Stored format.
//!
//! A shard is locked for a few hundred budgets at a time, so that no request waits long.

use bytes::{Buf as _, BufMut as _};
use parking_lot::{Mutex, MutexGuard};

use super::MemoryStore;
use super::shard::{Entry, Saving, Shard};
use crate::clock::Now;
use crate::limit::{Budget, Offset};

/// A chunk ends soon after this many bytes, and so fits one of redb's 64 KiB pages.
const CHUNK: usize = 60_000;
/// The most budgets, and about the most bytes, that are written under one hold of a lock.
const HOLD: (usize, usize) = (256, 32_768);

/// Records, packed into the values of the file's table.
#[derive(Debug, Default)]
pub(in crate::store) struct Chunks {
    pub all: Vec<Vec<u8>>,
    pub bytes: usize,
    offset: Offset,
}

/// How far a rewrite of all budgets has come.
#[derive(Debug, Default)]
pub(in crate::store) struct Cursor {
    shard: usize,
    /// How many of its entries are left. It goes from the newest to the oldest, since a sweep only
    /// moves entries towards the oldest, and so none is missed.
    left: Option<usize>,
}

impl Chunks {
    pub fn new(offset: Offset) -> Self {
        Self { offset, ..Self::default() }
    }

    /// Without an entry, the record says that the budget is gone.
    fn push(&mut self, id: u128, entry: Option<&Entry>, whole: bool) {
        if self.all.last().is_none_or(|chunk| chunk.len() >= CHUNK) {
            self.all.push(Vec::with_capacity(CHUNK + 2_048));
        }
        let Some(out) = self.all.last_mut() else { return };
        let before = out.len();
        out.put_u128_le(id);
        out.put_u32_le(entry.map_or(0, |entry| entry.limit));
        out.put_u64_le(entry.map_or(0, |entry| self.offset.to_file(entry.created)));
        entry.map_or(&Budget::default(), |entry| &entry.budget).write(whole, self.offset, out);
        self.bytes += out.len() - before;
    }

    /// Runs `step` under the shard's lock until it returns false, and lets requests in between.
    fn fill(&mut self, shard: &Mutex<Shard>, mut step: impl FnMut(&mut Self, &mut Shard) -> bool) {
        let (mut shard, mut held) = (shard.lock(), (0, self.bytes));
        while step(self, &mut shard) {
            held.0 += 1;
            if held.0 >= HOLD.0 || self.bytes - held.1 >= HOLD.1 {
                MutexGuard::bump(&mut shard);
                held = (0, self.bytes);
            }
        }
    }
}

impl Entry {
    fn is_worth_saving(&self, now: Now) -> bool {
        self.saving != Saving::Never && self.budget.is_live(now) && self.budget.can_be_saved()
    }
}

impl MemoryStore {
    /// From now on, changes to new long-lived budgets are noted for [`Self::take_changes`].
    pub(in crate::store) fn note_changes(&self) {
        self.shards.iter().for_each(|shard| shard.lock().saves = true);
    }

    pub(in crate::store) fn has_changes(&self) -> bool {
        let has_any = |shard: &Shard| !shard.changed.is_empty() || !shard.removed.is_empty();
        self.shards.iter().any(|shard| has_any(&shard.lock()))
    }

    /// Adds a record for each budget that has changed since the last call.
    pub(in crate::store) fn take_changes(&self, chunks: &mut Chunks) {
        let now = self.clock.read();
        for shard in &self.shards {
            let (removed, changed) = {
                let mut shard = shard.lock();
                (std::mem::take(&mut shard.removed), std::mem::take(&mut shard.changed))
            };
            let removed = removed.into_iter().map(|id| (id, true));
            let mut ids = removed.chain(changed.into_iter().map(|id| (id, false)));
            chunks.fill(shard, |chunks, shard| {
                let Some((id, mut is_in_file)) = ids.next() else { return false };
                if let Some(entry) = shard.entries.get_mut(&id) {
                    if entry.saving != Saving::Changed {
                        return true;
                    }
                    is_in_file |= entry.is_in_file;
                    entry.is_in_file = entry.is_worth_saving(now);
                    if entry.is_in_file {
                        chunks.push(id, Some(entry), false);
                    }
                    entry.saving = Saving::Saved;
                    entry.budget.mark_saved();
                    is_in_file &= !entry.is_in_file;
                }
                if is_in_file {
                    chunks.push(id, None, true);
                }
                true
            });
        }
    }

    /// Adds whole records from `cursor` on, about `bytes` of them. Returns whether that was all.
    pub(in crate::store) fn rewrite(
        &self,
        cursor: &mut Cursor,
        bytes: usize,
        chunks: &mut Chunks,
    ) -> bool {
        let (now, enough) = (self.clock.read(), chunks.bytes + bytes);
        while let Some(shard) = self.shards.get(cursor.shard) {
            chunks.fill(shard, |chunks, shard| {
                let left = cursor.left.unwrap_or(usize::MAX).min(shard.entries.len());
                cursor.left = Some(left.saturating_sub(1));
                if let Some((id, entry)) = shard.entries.get_index_mut(left.wrapping_sub(1))
                    && entry.is_worth_saving(now)
                {
                    chunks.push(*id, Some(entry), true);
                    entry.is_in_file = true;
                }
                left > 1 && chunks.bytes < enough
            });
            if cursor.left != Some(0) {
                return false;
            }
            *cursor = Cursor { shard: cursor.shard + 1, left: None };
        }
        true
    }

    /// Takes in a chunk's records. Returns how many there were, or `None` if one cannot be read.
    pub(in crate::store) fn restore(&mut self, mut chunk: &[u8], offset: Offset) -> Option<usize> {
        let (now, mut records) = (self.clock.read(), 0);
        while !chunk.is_empty() {
            let (id, limit) = (chunk.try_get_u128_le().ok()?, chunk.try_get_u32_le().ok()?);
            let created = offset.to_steady(chunk.try_get_u64_le().ok()?);
            let shard = self.shard_of(id);
            let entries = &mut self.shards[shard].get_mut().entries;
            let new = || Entry::new(Budget::default(), limit, created, Saving::Saved);
            let entry = entries.entry(id).or_insert_with(new);
            (entry.limit, entry.created, entry.is_in_file) = (limit, created, true);
            entry.budget.read(offset, &mut chunk)?;
            if !entry.budget.is_live(now) {
                entries.swap_remove(&id);
            }
            records += 1;
        }
        Some(records)
    }

    /// After the last chunk. If `max_budgets` has been lowered, it drops the newest budgets.
    pub(in crate::store) fn finish_restoring(&self) {
        let (now, is_over) = (self.clock.read(), self.budgets() > self.max_budgets);
        for shard in &self.shards {
            let mut shard = shard.lock();
            shard.entries.sort_by_cached_key(|_, entry| entry.created);
            if is_over && let Some(dropped) = shard.make_room(now) {
                self.report(&dropped, now);
            }
        }
    }
}
