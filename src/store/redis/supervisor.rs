//! Keeps a session with Redis: says once when it goes, tries again, and says once when it is back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use redis::Cmd;
use tokio::sync::mpsc;

use super::batcher::Batcher;
use super::fault::Fault;
use super::keys::Keys;
use super::session::Session;
use super::wire::Packer;
use super::{Job, script};
use crate::clock::Clock;
use crate::store::{RedisSettings, StartError, StoreError};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long a silent gateway still counts as one of the fleet.
const MEMBERSHIP_MILLIS: u64 = 2_500;

pub(super) struct Supervisor {
    settings: RedisSettings,
    clock: Clock,
    jobs: mpsc::Receiver<Job>,
    up: Arc<AtomicBool>,
    packer: Packer,
    heartbeat: Cmd,
}

impl Supervisor {
    pub fn new(
        settings: RedisSettings,
        clock: Clock,
        jobs: mpsc::Receiver<Job>,
        up: Arc<AtomicBool>,
    ) -> Self {
        let keys = Keys::new(&settings.prefix);
        let mut heartbeat = redis::cmd("EVAL");
        heartbeat.arg(script::HEARTBEAT).arg(1).arg(keys.gateways());
        heartbeat.arg(format!("{:016x}", fastrand::u64(..))).arg(MEMBERSHIP_MILLIS);
        Self { settings, clock, jobs, up, packer: Packer::new(keys), heartbeat }
    }

    /// Tries once, then carries on in the background until the store is dropped.
    pub async fn start(self) -> Result<(), StartError> {
        let session = match Session::open(&self.settings, self.heartbeat.clone()).await {
            Ok(session) => Some(session),
            Err(fault @ Fault::Credentials) => {
                let address = self.settings.address.to_string();
                return Err(StartError { address, cause: fault.to_string() });
            }
            Err(fault) => {
                self.report(&fault);
                None
            }
        };
        self.up.store(session.is_some(), Ordering::Relaxed);
        tokio::spawn(self.supervise(session));
        Ok(())
    }

    async fn supervise(mut self, mut first: Option<Session>) -> Option<()> {
        loop {
            let session = match first.take() {
                Some(session) => session,
                None => self.reconnect().await?,
            };
            let mut batcher = Batcher::new(session, &mut self.packer, &self.clock);
            let fault = batcher.serve(&mut self.jobs).await.err()?;
            self.up.store(false, Ordering::Relaxed);
            batcher.give_up();
            self.report(&fault);
        }
    }

    /// Turns jobs away until Redis takes a write. `None` if the store was dropped.
    async fn reconnect(&mut self) -> Option<Session> {
        let connect = async {
            loop {
                tokio::time::sleep(RETRY_PAUSE).await;
                match Session::open(&self.settings, self.heartbeat.clone()).await {
                    Ok(session) => return session,
                    Err(fault) => tracing::debug!("Redis at {} {fault}", self.settings.address),
                }
            }
        };
        let turn_away = async {
            while let Some(job) = self.jobs.recv().await {
                job.finish(Err(StoreError::NotSent));
            }
        };
        let session = tokio::select! {
            session = connect => session,
            () = turn_away => return None,
        };
        self.up.store(true, Ordering::Relaxed);
        tracing::info!("Redis at {} is back", self.settings.address);
        Some(session)
    }

    fn report(&self, fault: &Fault) {
        let address = &self.settings.address;
        tracing::warn!("Redis at {address} is away, so limits follow on_store_error: it {fault}");
    }
}
