//! Budgets in Redis, shared by a fleet.
//!
//! Every topology is "find the master of this hash tag", plus one supervised link to it. Requests
//! queue their ops on the link, which sends all that are waiting as one script call.

mod backlog;
mod batcher;
mod connection;
mod courier;
mod fault;
mod keys;
mod link;
mod locator;
mod script;
mod sentinels;
mod session;
mod shards;
mod supervisor;
mod wire;

use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};

pub use self::backlog::Receipt;
use self::connection::Dialer;
use self::courier::Courier;
use self::link::Link;
pub use self::link::Ticket;
use self::shards::Shards;
use self::supervisor::Supervisor;
use super::{Order, OrderError, Overrides, RedisSettings, StartError};
use crate::clock::{Clock, Micros, Span};
use crate::limit::{Charge, Op};

#[derive(Debug)]
pub struct RedisStore {
    shards: Shards,
    dialer: Arc<Dialer>,
    courier: Courier,
}

impl RedisStore {
    pub async fn open(
        settings: &RedisSettings,
        clock: Clock,
        overrides: &Arc<Overrides>,
    ) -> Result<Self, StartError> {
        let dialer = Arc::new(Dialer::new(settings));
        let links = (0..settings.shards())
            .map(|shard| Supervisor::start(settings, shard, Arc::clone(&dialer), clock.clone()));
        let courier = Courier::start(settings, Arc::clone(&dialer), Arc::clone(overrides));
        let (links, courier) = tokio::join!(try_join_all(links), courier);
        Ok(Self { shards: Shards::new(links?), dialer, courier })
    }

    pub async fn order(&self, order: Order, lasts: Option<Span>) -> Result<(), OrderError> {
        match self.shards.all().first().is_some_and(|link| link.status.is_up()) {
            true => self.courier.deliver(order, lasts).await,
            false => Err(OrderError::NotMade("is away".into())),
        }
    }

    pub fn submit(&self, op: Op) -> Ticket {
        self.shards.submit(op)
    }

    /// An op that nobody waits for is kept through an outage, and runs once.
    pub fn enqueue(&self, op: Op) {
        self.shards.enqueue(op);
    }

    pub async fn flush(&self) {
        join_all(self.shards.all().iter().map(Link::flush)).await;
    }

    pub fn is_up(&self) -> bool {
        self.shards.all().iter().all(|link| link.status.is_up())
    }

    /// Whether the master that holds this budget is there.
    pub fn serves(&self, charge: &Charge) -> bool {
        self.shards.of(charge).status.is_up()
    }

    /// How many gateways share this store, as last seen.
    pub fn gateways(&self) -> u64 {
        self.shards.all().iter().map(|link| link.status.gateways()).max().unwrap_or(1)
    }

    /// What the clock that decides this budget said when ours said `local`.
    pub fn time_at(&self, charge: &Charge, local: Micros) -> Micros {
        self.shards.of(charge).status.time_at(local)
    }

    pub(super) fn renew(&self, settings: &RedisSettings) {
        self.dialer.renew(settings);
    }
}
