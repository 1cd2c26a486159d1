//! One connection to a master that takes writes, with our script loaded and its clock known.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis::Cmd;
use tokio::time::Instant;

use super::backlog::RECEIPT_LIFE;
use super::batcher::MAX_IN_FLIGHT;
use super::connection::Connection;
use super::fault::Fault;
use super::keys::Keys;
use super::link::Status;
use super::script;
use super::wire::Timing;
use crate::clock::{Clock, Micros};

pub(super) const HEARTBEAT: Duration = Duration::from_millis(500);
/// The key that says since when Redis has served the fleet without a break.
pub(super) const UPTIME: &str = "up";

pub(super) struct Session {
    pub connection: Connection,
    pub script_digest: String,
    /// The quickest answer so far: how far away Redis is, whatever the load.
    pub distance: Duration,
    /// The replies that Redis had kept at the last [`resume`](Self::resume).
    pub receipts: Vec<Vec<u8>>,
    keys: Keys,
    opened: Instant,
    /// Redis's time as of an instant of ours. A reading has travelled, so it is behind if anything.
    reading: (Micros, Instant),
    clock: Clock,
    status: Arc<Status>,
}

/// Redis's time, and the number of gateways.
pub(super) type Heartbeat = (u64, u64);

/// The key that a batch's receipt moves to, if the next batch runs before it is acknowledged.
pub(super) fn older_receipt(keys: &Keys, serial: u64) -> String {
    format!("{}:{}", keys.receipt(), serial % MAX_IN_FLIGHT as u64)
}

impl Session {
    pub async fn open(
        connection: Connection,
        keys: &Keys,
        unacknowledged: Range<u64>,
        clock: Clock,
        status: Arc<Status>,
    ) -> Result<Self, Fault> {
        let opened = Instant::now();
        let mut session = Self {
            connection,
            script_digest: String::new(),
            distance: Duration::MAX,
            receipts: Vec::new(),
            keys: keys.clone(),
            opened,
            reading: (Micros(0), opened),
            clock,
            status,
        };
        session.resume(unacknowledged).await?;
        Ok(session)
    }

    /// Reads the receipts of these batches, and sees to it that none of them runs from now on.
    /// Redis then expects the batch after them.
    pub async fn resume(&mut self, unacknowledged: Range<u64>) -> Result<(), Fault> {
        // The heartbeat goes first, since it has ten arguments at most. If a password is missing, Redis
        // answers a longer command by closing the connection, and not with `NOAUTH`.
        let sent = Instant::now();
        let beat = self.connection.ask(self.heartbeat()).await?;
        self.heard(beat, sent);

        let older = unacknowledged.clone().map(|serial| older_receipt(&self.keys, serial));
        let keys: Vec<_> = std::iter::once(self.keys.receipt()).chain(older).collect();
        let mut read = redis::cmd("EVAL");
        read.arg(script::RECEIPTS).arg(keys.len()).arg(keys);
        read.arg(unacknowledged.end).arg(RECEIPT_LIFE.ceil_secs());
        let mut load = redis::cmd("SCRIPT");
        load.arg("LOAD").arg(script::BATCH);
        let (read, load) = (self.connection.call(read), self.connection.call(load));
        let (receipts, digest): (Vec<Option<Vec<u8>>>, _) =
            self.connection.in_time(async { tokio::try_join!(read, load) }).await?;
        (self.receipts, self.script_digest) = (receipts.into_iter().flatten().collect(), digest);
        Ok(())
    }

    pub fn heartbeat(&self) -> Cmd {
        let Self { keys, .. } = self;
        let mut command = redis::cmd("EVAL");
        command.arg(script::HEARTBEAT).arg(4);
        command.arg(keys.own("gateways")).arg(keys.receipt()).arg(keys.own("probe"));
        command.arg(keys.own(UPTIME)).arg(&keys.gateway).arg(RECEIPT_LIFE.ceil_secs());
        command
    }

    /// The policy by which Redis would drop keys when it is full, if it has one and says so.
    pub async fn eviction(&mut self) -> Option<String> {
        let mut question = redis::cmd("INFO");
        question.arg("memory");
        let info: redis::InfoDict = self.connection.ask(question).await.ok()?;
        let bounded = info.get::<u64>("maxmemory")? > 0;
        info.get::<String>("maxmemory_policy").filter(|policy| bounded && policy != "noeviction")
    }

    pub fn heard(&mut self, (time, gateways): Heartbeat, sent: Instant) {
        self.answered(Micros(time), sent);
        if let Clock::System = self.clock {
            let lead = self.reading.0.0.wrapping_sub(self.clock.steady().0);
            self.status.lead.store(lead.cast_signed(), Relaxed);
        }
        // Just after an outage the others may not be back yet.
        match self.opened.elapsed() < 2 * HEARTBEAT {
            true => drop(self.status.gateways.fetch_max(gateways, Relaxed)),
            false => self.status.gateways.store(gateways, Relaxed),
        }
    }

    /// Notes that a call sent at `sent` ran when Redis's clock said `time`.
    pub fn answered(&mut self, time: Micros, sent: Instant) {
        let now = Instant::now();
        // A reply that was held up must not set our reading back, and so the next deadline. Only a
        // reading that this reply shows to be wrong is replaced.
        let (expected, latest) = (self.time_at(now), time + (now - sent).into());
        self.reading = (if (time..=latest).contains(&expected) { expected } else { time }, now);
        self.distance = self.distance.min(now - sent);
    }

    /// For a call sent at `sent`. Its deadline is when we will have given up, or a little before.
    pub fn timing(&self, sent: Instant) -> Timing {
        if let Clock::Virtual(clock) = &self.clock {
            return Timing::Virtual { now: clock.now() };
        }
        let now = self.time_at(sent);
        Timing::Redis { now, deadline: now + self.connection.timeout }
    }

    fn time_at(&self, instant: Instant) -> Micros {
        self.reading.0 + (instant - self.reading.1).into()
    }
}
