//! Replaces the snapshot when the policy changes. A bad policy leaves the running one in place.

use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::Mutex;
use tokio::task::{JoinError, spawn_blocking};

use super::reports::unix_seconds;
use super::{Gateway, Snapshot, StartError, prepare};
use crate::clock::Clock;
use crate::config::{Config, Errors, Listener, Origin, Stamp};

const POLL: Duration = Duration::from_millis(500);
/// A changed file must keep still for this long, so that one that is half written is not loaded.
const SETTLE: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    #[error("the policy did not come from a file")]
    NoFile,
    #[error("{0}")]
    Policy(#[from] Errors),
    #[error("a change to {} needs a restart", .0.join(" and "))]
    NeedsRestart(Vec<&'static str>),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error("the loader stopped: {0}")]
    Interrupted(#[from] JoinError),
}

/// How the reloads have gone. Times are Unix seconds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ReloadReport {
    pub succeeded: u64,
    pub failed: u64,
    /// The last reload's, if it failed.
    pub error: Option<ReloadFailure>,
    /// When the running policy was loaded.
    #[serde(skip)]
    pub loaded: u64,
    /// When the gateway started.
    #[serde(skip)]
    pub started: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReloadFailure {
    pub at: u64,
    pub text: String,
}

#[derive(Debug)]
pub(super) struct Reloading {
    origin: Option<Origin>,
    /// The files as the last load saw them, good or bad. Locked for the length of a reload.
    files: Mutex<Vec<Stamp>>,
    report: parking_lot::Mutex<ReloadReport>,
}

impl Reloading {
    pub fn new(config: &Config, clock: &Clock) -> Self {
        let now = unix_seconds(clock);
        Self {
            origin: config.origin.clone(),
            files: Mutex::new(config.files.clone()),
            report: ReloadReport { loaded: now, started: now, ..ReloadReport::default() }.into(),
        }
    }
}

impl ReloadReport {
    fn add(&mut self, outcome: &Result<(), ReloadError>, at: u64) {
        self.error = outcome.as_ref().err().map(|why| ReloadFailure { at, text: why.to_string() });
        match outcome {
            Ok(()) => (self.succeeded, self.loaded) = (self.succeeded + 1, at),
            Err(_) => self.failed += 1,
        }
    }
}

impl Gateway {
    pub fn reload_report(&self) -> ReloadReport {
        self.reloading.report.lock().clone()
    }

    /// Loads the policy file again, and logs what came of it.
    pub async fn reload(&self) -> Result<(), ReloadError> {
        let outcome = self.try_reload().await;
        self.reloading.report.lock().add(&outcome, unix_seconds(&self.clock));
        match &outcome {
            Ok(()) => tracing::info!("policy reloaded"),
            Err(error) => tracing::error!("policy not reloaded, the running one stays: {error}"),
        }
        outcome
    }

    async fn try_reload(&self) -> Result<(), ReloadError> {
        let origin = self.reloading.origin.clone().ok_or(ReloadError::NoFile)?;
        let mut files = self.reloading.files.lock().await;
        let loaded = spawn_blocking(move || origin.load()).await?;
        *files = loaded.as_ref().map_or_else(Errors::files, |config| &config.files).to_vec();
        let (mut config, running) = (loaded?, self.snapshot());
        prepare(&mut config, self.is_embedded)?;
        let fixed = fixed_keys_changed(&running, &config);
        if !fixed.is_empty() {
            return Err(ReloadError::NeedsRestart(fixed));
        }
        config.sources.start(&self.clock, Some(&running.sources)).await;
        self.engine.store().renew(&config.store);
        let snapshot = Snapshot::new(config, &self.engine, &self.clock, Some(&running));
        self.snapshot.store(Arc::new(snapshot));
        // Freeing a large policy takes a while, and no request should wait for it.
        spawn_blocking(move || drop(running));
        Ok(())
    }

    pub(super) fn watch(self: &Arc<Self>) {
        if self.reloading.origin.is_some() {
            tokio::spawn(watch(Arc::downgrade(self)));
        }
    }
}

fn fixed_keys_changed(running: &Snapshot, new: &Config) -> Vec<&'static str> {
    let addresses = |all: &[Listener]| all.iter().map(|each| each.address).collect::<Vec<_>>();
    let changes = [
        ("`listen`", addresses(&running.listen) != addresses(&new.listen)),
        ("`store`", !running.store.is_same_store(&new.store)),
        ("`admin`", running.admin != new.admin),
        ("`server.workers`", running.server.workers != new.server.workers),
    ];
    changes.into_iter().filter_map(|(key, changed)| changed.then_some(key)).collect()
}

/// Polling sees every way to replace a file: an editor's rename, a symlink swap, a network mount.
async fn watch(gateway: Weak<Gateway>) -> Option<()> {
    let look = async |files: Vec<Stamp>| {
        spawn_blocking(move || files.iter().map(Stamp::again).collect::<Vec<_>>()).await.ok()
    };
    loop {
        tokio::time::sleep(POLL).await;
        let gateway = gateway.upgrade()?;
        let loaded = gateway.reloading.files.lock().await.clone();
        let found = look(loaded.clone()).await?;
        if found == loaded {
            continue;
        }
        tokio::time::sleep(SETTLE).await;
        // A signal may have reloaded it meanwhile.
        if look(found.clone()).await? == found && *gateway.reloading.files.lock().await != found {
            let _ = gateway.reload().await;
        }
    }
}
