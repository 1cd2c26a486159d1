//! One connection to a master that takes writes, with our script loaded and its clock known.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis::Cmd;
use tokio::time::Instant;

use super::connection::Connection;
use super::fault::Fault;
use super::keys::Keys;
use super::link::Status;
use super::script;
use super::wire::Timing;
use crate::clock::{Clock, Micros, Span};

pub(super) const HEARTBEAT: Duration = Duration::from_millis(500);
/// How long a silent gateway still counts as one of the fleet.
const MEMBERSHIP: Duration = Duration::from_millis(2_400);

pub(super) struct Session {
    pub connection: Connection,
    pub script_digest: String,
    pub heartbeat: Cmd,
    /// The quickest answer so far: how far away Redis is, whatever the load.
    pub distance: Duration,
    /// The serial number of this link's last batch that Redis had run when this began.
    pub receipt: Option<u64>,
    opened: Instant,
    /// Redis's time as of an instant of ours. A reading has travelled, so it is never ahead.
    reading: (Micros, Instant),
    clock: Clock,
    status: Arc<Status>,
}

/// Seconds, microseconds, gateways, receipt.
pub(super) type Heartbeat = (u64, u64, u64, Option<u64>);

impl Session {
    pub async fn open(
        connection: Connection,
        keys: &Keys,
        clock: Clock,
        status: Arc<Status>,
    ) -> Result<Self, Fault> {
        let mut heartbeat = redis::cmd("EVAL");
        heartbeat.arg(script::HEARTBEAT).arg(3);
        heartbeat.arg(keys.own("gateways")).arg(keys.receipt()).arg(keys.own("probe"));
        heartbeat.arg(&keys.gateway).arg(MEMBERSHIP.as_millis() as u64);
        let opened = Instant::now();
        let mut session = Self {
            connection,
            script_digest: String::new(),
            heartbeat,
            distance: Duration::MAX,
            receipt: None,
            opened,
            reading: (Micros(0), opened),
            clock,
            status,
        };
        // The short call first: where a password is missing, Redis hangs up on a long one.
        let beat: Heartbeat = session.connection.ask(session.heartbeat.clone()).await?;
        session.receipt = beat.3;
        session.heard(beat, opened);
        let mut load = redis::cmd("SCRIPT");
        load.arg("LOAD").arg(script::BATCH);
        session.script_digest = session.connection.ask(load).await?;
        Ok(session)
    }

    /// The policy by which Redis would drop keys when it is full, if it has one and says so.
    pub async fn eviction(&mut self) -> Option<String> {
        let mut question = redis::cmd("INFO");
        question.arg("memory");
        let info: redis::InfoDict = self.connection.ask(question).await.ok()?;
        let bounded = info.get::<u64>("maxmemory")? > 0;
        info.get::<String>("maxmemory_policy").filter(|policy| bounded && policy != "noeviction")
    }

    pub fn heard(&mut self, (seconds, micros, gateways, _): Heartbeat, sent: Instant) {
        let time = Micros(micros) + Span::secs(seconds);
        self.answered(time, sent);
        if let Clock::System = self.clock {
            self.status.lead.store(time.0.wrapping_sub(self.clock.now().0).cast_signed(), Relaxed);
        }
        // Just after an outage the others may not be back yet.
        match self.opened.elapsed() < 2 * HEARTBEAT {
            true => drop(self.status.gateways.fetch_max(gateways, Relaxed)),
            false => self.status.gateways.store(gateways, Relaxed),
        }
    }

    /// Notes that a call sent at `sent` ran when Redis's clock said `time`.
    pub fn answered(&mut self, time: Micros, sent: Instant) {
        self.reading = (time, Instant::now());
        self.distance = self.distance.min(self.reading.1 - sent);
    }

    /// For a call sent at `sent`. Its deadline is when we will have given up, or a little before.
    pub fn timing(&self, sent: Instant) -> Timing {
        if let Clock::Virtual(clock) = &self.clock {
            return Timing::Virtual { now: clock.now() };
        }
        let now = self.reading.0 + (sent - self.reading.1).into();
        Timing::Redis { now, deadline: now + self.connection.timeout }
    }
}
