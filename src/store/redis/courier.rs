//! Carries operators' orders to Redis, and the fleet's back, on a connection of its own.

use std::sync::Arc;
use std::time::Duration;

use redis::Cmd;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::connection::{Connection, Dialer};
use super::fault::Fault;
use super::keys::Keys;
use super::locator::Locator;
use super::script;
use crate::clock::{Micros, Span};
use crate::store::overrides::{MAX_OVERRIDES, Table};
use crate::store::{Address, Order, OrderError, Overrides, RedisSettings};

const POLL: Duration = Duration::from_millis(200);
const MAX_QUEUED: usize = 256;
/// Beyond the bound on overrides, so that a full list does not stand in the way of a reset.
const ROOM_FOR_RESETS: usize = 50_000;

type Errand = (Order, Option<Span>, oneshot::Sender<Result<(), OrderError>>);
/// Redis's time, epoch, version, floor, and (version, end, record) for each record.
type Page = (u64, u64, u64, u64, Vec<(u64, u64, Vec<u8>)>);

#[derive(Debug)]
pub(super) struct Courier(mpsc::Sender<Errand>);

struct Round {
    locator: Locator,
    link: Option<(Address, Connection)>,
    copy: Follower,
    has_warned: bool,
}

/// How far this process's copy has followed Redis.
struct Follower {
    overrides: Arc<Overrides>,
    keys: [String; 3],
    /// Another master may have lost writes, and then made others.
    master: Option<Address>,
    epoch: u64,
    version: u64,
}

impl Courier {
    /// Returns once the overrides are loaded, or the first try has failed.
    pub async fn start(
        settings: &RedisSettings,
        dialer: Arc<Dialer>,
        into: Arc<Overrides>,
    ) -> Self {
        let keys = Keys::new(&settings.prefix, 0, settings.shards());
        let names = ["overrides", "overrides:versions", "overrides:ends"];
        let copy = Follower {
            overrides: into,
            keys: names.map(|name| keys.own(name)),
            master: None,
            epoch: 0,
            version: 0,
        };
        let locator = Locator::new(settings, dialer, keys.slot);
        let mut round = Round { locator, link: None, copy, has_warned: false };
        let _ = round.refresh().await;
        let (sender, errands) = mpsc::channel(MAX_QUEUED);
        tokio::spawn(round.run(errands));
        Self(sender)
    }

    /// Once this returns, the order is in Redis and in this gateway's copy.
    pub async fn deliver(&self, order: Order, lasts: Option<Span>) -> Result<(), OrderError> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send((order, lasts, reply)).await;
        answer.await.unwrap_or_else(|_| Err(OrderError::NotMade("is away".into())))
    }
}

impl Round {
    async fn run(mut self, mut errands: mpsc::Receiver<Errand>) -> Option<()> {
        loop {
            let Self { locator, link, .. } = &mut self;
            let moved = async {
                match link {
                    Some((master, _)) => locator.moved_from(master).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                errand = errands.recv() => {
                    let (order, lasts, reply) = errand?;
                    let _ = reply.send(self.write(&order, lasts).await);
                }
                () = sleep(POLL) => drop(self.refresh().await),
                () = moved => self.link = None,
            }
        }
    }

    async fn write(&mut self, order: &Order, lasts: Option<Span>) -> Result<(), OrderError> {
        // Shows that the connection is alive. If it was not, the second try is on a new one.
        if self.refresh().await.is_err() {
            self.refresh().await.map_err(|fault| OrderError::NotMade(fault.to_string()))?;
        }
        let room = if let Order::Reset(_) = order { ROOM_FOR_RESETS } else { 0 };
        let mut command = self.copy.script(if order.lifts() { "lift" } else { "put" });
        command.arg(order.id()).arg(serde_json::to_vec(order).unwrap_or_default());
        command.arg(order.kept(lasts).map_or(0, Span::as_micros)).arg(MAX_OVERRIDES + room);
        let (_, connection) = self.link.as_mut().ok_or(OrderError::NotMade("is away".into()))?;
        match connection.ask(command).await {
            Ok(true) => {
                // It is made. If this fails, a later round brings it here.
                let _ = self.refresh().await;
                Ok(())
            }
            Ok(false) => Err(OrderError::Full),
            Err(fault) => {
                self.link = None;
                let error =
                    if fault.ran_nothing() { OrderError::NotMade } else { OrderError::Unknown };
                Err(error(fault.to_string()))
            }
        }
    }

    async fn refresh(&mut self) -> Result<(), Fault> {
        let (master, mut connection) = match self.link.take() {
            Some(link) => link,
            None => self.locator.connect().await?,
        };
        let followed = self.copy.follow(&master, &mut connection).await;
        match &followed {
            Ok(()) => (self.link, self.has_warned) = (Some((master, connection)), false),
            // Of an outage, the supervisor tells.
            Err(fault @ Fault::Failed(_)) if !fault.ran_nothing() && !self.has_warned => {
                tracing::warn!("cannot read operators' bans and plans: Redis {fault}");
                self.has_warned = true;
            }
            Err(_) => {}
        }
        followed
    }
}

impl Follower {
    async fn follow(&mut self, master: &Address, redis: &mut Connection) -> Result<(), Fault> {
        let mut question = redis::cmd("HMGET");
        question.arg(&self.keys[0]).arg("epoch").arg("version");
        let (epoch, version): (Option<u64>, Option<u64>) = redis.ask(question).await?;
        let (epoch, version) = (epoch.unwrap_or(0), version.unwrap_or(0));
        let is_same = self.master.as_ref() == Some(master) && epoch == self.epoch;
        if !is_same || version < self.version {
            return self.reload(master, redis, (epoch, version)).await;
        }
        while self.version < version {
            let (now, its_epoch, latest, floor, records): Page =
                redis.ask(self.read(self.version)).await?;
            if its_epoch != epoch || floor > self.version {
                return self.reload(master, redis, (its_epoch, latest)).await;
            }
            let last = Self::last(&records).unwrap_or(version);
            let orders = self.decode(now, records);
            self.overrides.change(|table| {
                orders.into_iter().for_each(|(order, end)| table.apply(order, end))
            });
            self.version = last;
        }
        Ok(())
    }

    /// Reads everything, a page at a time. Requests see the old copy until the new one is whole.
    async fn reload(
        &mut self,
        master: &Address,
        redis: &mut Connection,
        (epoch, version): (u64, u64),
    ) -> Result<(), Fault> {
        let (mut table, mut seen) = (Table::default(), 0);
        while seen < version {
            let (now, its_epoch, .., records): Page = redis.ask(self.read(seen)).await?;
            if its_epoch != epoch {
                return Err(Fault::Moved);
            }
            seen = Self::last(&records).unwrap_or(version);
            self.decode(now, records).into_iter().for_each(|(order, end)| table.apply(order, end));
        }
        let old = self.overrides.change(|own| std::mem::replace(own, table));
        if old.len() > 0 {
            tokio::task::spawn_blocking(move || drop(old));
        }
        (self.master, self.epoch, self.version) = (Some(master.clone()), epoch, seen);
        Ok(())
    }

    fn last(records: &[(u64, u64, Vec<u8>)]) -> Option<u64> {
        records.last().map(|(version, ..)| *version)
    }

    /// The bans, plans and lifts, with their ends by Redis's clock and by ours. Resets that are
    /// news are passed on, and what a later release has written is passed over.
    fn decode(
        &self,
        now: u64,
        records: Vec<(u64, u64, Vec<u8>)>,
    ) -> Vec<(Order, Option<(Micros, Micros)>)> {
        let ours = self.overrides.clock.now();
        let decode = |(version, end, record): (u64, u64, Vec<u8>)| {
            let end = (end > 0).then(|| (Micros(end), ours + (Micros(end) - Micros(now))));
            match serde_json::from_slice(&record).ok()? {
                Order::Reset(ids) if version > self.version => self.overrides.note_reset(ids),
                order => return Some((order, end)),
            }
            None
        };
        records.into_iter().filter_map(decode).collect()
    }

    fn read(&self, after: u64) -> Cmd {
        let mut command = self.script("read");
        command.arg(after);
        command
    }

    fn script(&self, verb: &str) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(script::OVERRIDES).arg(self.keys.len()).arg(&self.keys[..]).arg(verb);
        command
    }
}
