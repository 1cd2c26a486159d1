//! Where usage is kept: this process's memory, or Redis. Knows no HTTP.

mod embedded;
mod memory;
mod overrides;
mod redis;
mod settings;

use std::sync::Arc;

pub use self::embedded::*;
pub use self::memory::MemoryStore;
pub use self::overrides::{Entry, InForce, Kind, Order, OrderError, Overrides};
pub use self::redis::{Receipt, RedisStore, Ticket};
pub use self::settings::{Address, Login, Password, RedisSettings, StoreSettings, Topology};
use crate::clock::Clock;
use crate::limit::{Op, Verdicts};

#[derive(Debug)]
pub enum Store {
    Embedded(EmbeddedStore),
    Redis(RedisStore),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store is away")]
    NotSent,
    /// The op may have run, so it is never sent again. The receipt will tell, once the store is back.
    #[error("the store did not answer")]
    Unknown(Receipt),
}

impl StoreError {
    pub fn into_receipt(self) -> Option<Receipt> {
        match self {
            Self::NotSent => None,
            Self::Unknown(receipt) => Some(receipt),
        }
    }
}

/// A fault that waiting will not cure.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

impl Store {
    /// Returns once the first try to reach the store has ended, well or not.
    ///
    /// Redis goes by its own clock, unless `clock` is virtual. It keeps `overrides` up to date.
    pub async fn open(
        settings: &StoreSettings,
        clock: Clock,
        overrides: &Arc<Overrides>,
    ) -> Result<Self, StartError> {
        Ok(match settings {
            StoreSettings::Embedded(embedded) => {
                Self::Embedded(EmbeddedStore::open(embedded, clock, overrides).await?)
            }
            StoreSettings::Redis(redis) => {
                Self::Redis(RedisStore::open(redis, clock, overrides).await?)
            }
        })
    }

    pub async fn run(&self, op: &Op) -> Result<Verdicts, StoreError> {
        match self {
            Self::Embedded(memory) => Ok(memory.run(op)),
            Self::Redis(redis) => redis.submit(op.clone()).await,
        }
    }

    /// Runs an op that nobody waits for, ahead of any that is asked for later.
    pub fn enqueue(&self, op: Op) {
        match self {
            Self::Embedded(memory) => drop(memory.run(&op)),
            Self::Redis(redis) => redis.enqueue(op),
        }
    }

    /// Returns once every op that was queued before has run or failed.
    pub async fn flush(&self) {
        if let Self::Redis(redis) = self {
            redis.flush().await;
        }
    }

    /// Takes renewed certificates, for the connections that it opens from now on.
    pub fn renew(&self, settings: &StoreSettings) {
        if let (Self::Redis(redis), StoreSettings::Redis(settings)) = (self, settings) {
            redis.renew(settings);
        }
    }

    pub fn is_up(&self) -> bool {
        match self {
            Self::Embedded(_) => true,
            Self::Redis(redis) => redis.is_up(),
        }
    }
}
