//! Moves keys from their places under one number of shards to their places under another.
//!
//! A key is copied, and deleted once the copy is confirmed. A copy replaces whatever is in its way,
//! so making it twice doubles nothing.

use std::collections::BTreeMap;

use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use redis::Value;

use super::{Moved, ReshardError};
use crate::store::redis::fault::Fault;
use crate::store::redis::inference::is_a_set;
use crate::store::redis::keys::{Keys, Name, Role, shard_of};
use crate::store::redis::masters::{Masters, Scan};
use crate::store::redis::record::{Record, Stored};

/// How many masters are emptied at once.
const WORKERS: usize = 4;
/// How many keys are in memory at once for each of them. A string has 2 KB at most, and a
/// `sliding_log` a few hundred.
const STRINGS_AT_ONCE: usize = 1_000;
const SETS_AT_ONCE: usize = 50;

struct Mover {
    from: Vec<Keys>,
    to: Vec<Keys>,
    home: Keys,
    /// What the record says for as long as this run is in charge.
    moving: Record,
}

pub(super) async fn move_all(
    masters: &Masters<'_>,
    from: u16,
    to: u16,
    moving: Record,
) -> Result<Moved, ReshardError> {
    let prefix = &masters.settings.prefix;
    let [from, to] = [from, to].map(|shards| Keys::of_all(prefix, shards));
    let mover = Mover { from, to, home: Record::home(prefix), moving };
    let each = stream::iter(masters.scans()).map(|scan| mover.move_from(masters.duplicate(), scan));
    let add = async |all: Moved, one: Moved| {
        Ok(Moved {
            budgets: all.budgets + one.budgets,
            overrides: all.overrides || one.overrides,
            stale: all.stale + one.stale,
        })
    };
    each.buffer_unordered(WORKERS).try_fold(Moved::default(), add).await
}

/// Tries each command on a scratch key, so that a lack shows before gateways are shut out.
pub(super) async fn check_commands(masters: &mut Masters<'_>, home: &Keys) -> Result<(), Fault> {
    for mut scan in masters.scans() {
        masters.next_page(&mut scan).await?;
    }
    let (redis, key) = (masters.of(home.slot).await?, home.own("probe:reshard"));
    redis.ask::<()>(redis::cmd("SET").arg(&key).arg("").arg("EX").arg(60).take()).await?;
    redis.ask::<()>(redis::cmd("PTTL").arg(&key).take()).await?;
    let value: Vec<u8> = redis.ask(redis::cmd("DUMP").arg(&key).take()).await?;
    redis.ask::<()>(restore(&key, 60_000, &value)).await?;
    redis.ask(redis::cmd("DEL").arg(&key).take()).await
}

fn restore(key: &str, millis: i64, value: &[u8]) -> redis::Cmd {
    redis::cmd("RESTORE").arg(key).arg(millis).arg(value).arg("REPLACE").take()
}

impl Mover {
    async fn move_from(
        &self,
        mut masters: Masters<'_>,
        mut scan: Scan,
    ) -> Result<Moved, ReshardError> {
        let mut moved = Moved::default();
        while let Some(names) = masters.next_page(&mut scan).await? {
            let (mut strings, mut sets, mut overrides) = (Vec::new(), Vec::new(), Vec::new());
            for name in &names {
                let (client, batch) = match name.role() {
                    Role::Budget { shape, client } if is_a_set(shape) => (Some(client), &mut sets),
                    Role::Budget { client, .. } => (Some(client), &mut strings),
                    Role::Own(own) if own.starts_with("overrides") => (None, &mut overrides),
                    // The rest is about gateways, and expires.
                    _ => continue,
                };
                let [from, to] = [&self.from, &self.to].map(|all| {
                    &all[usize::from(client.map_or(0, |client| shard_of(client, all.len() as u16)))]
                });
                match (to.holds(name), from.holds(name)) {
                    (true, _) => {}
                    (false, true) => batch.push((name, to)),
                    (false, false) => moved.stale += 1,
                }
            }
            for batch in strings.chunks(STRINGS_AT_ONCE).chain(sets.chunks(SETS_AT_ONCE)) {
                moved.budgets += self.move_batch(&mut masters, batch).await?;
            }
            moved.overrides |= self.move_batch(&mut masters, &overrides).await? > 0;
        }
        Ok(moved)
    }

    /// Returns how many of the keys had not expired.
    async fn move_batch(
        &self,
        masters: &mut Masters<'_>,
        batch: &[(&Name, &Keys)],
    ) -> Result<u64, ReshardError> {
        let on = |name: &Name, command| (name.slot, redis::cmd(command).arg(name.as_str()).take());
        let reads = batch.iter().flat_map(|(name, _)| [on(name, "DUMP"), on(name, "PTTL")]);
        let replies = masters.run_all(reads.collect()).await?;
        let (mut copies, mut deletions) = (Vec::new(), BTreeMap::new());
        for ((name, to), reply) in batch.iter().zip(replies.as_chunks::<2>().0) {
            // `PTTL` says -1 for a key that never expires, and `RESTORE` wants 0 for that.
            if let [Value::BulkString(value), Value::Int(millis @ (-1 | 1..))] = reply {
                copies.push((to.slot, restore(&to.rename(name), (*millis).max(0), value)));
                deletions.entry(name.slot).or_insert_with(|| redis::cmd("DEL")).arg(name.as_str());
            }
        }
        let count = copies.len() as u64;
        if count > 0 {
            let stored = Stored::read(masters.of(self.home.slot).await?, &self.home).await?;
            if stored.record() != Some(self.moving) {
                return Err(ReshardError::Superseded);
            }
            masters.run_all(copies).await?;
            masters.run_all(deletions.into_iter().collect()).await?;
        }
        Ok(count)
    }
}
