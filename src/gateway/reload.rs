//! Replaces the snapshot when the policy changes. A bad policy leaves the running one in place.

mod changes;
mod clients;
mod log;
mod stores;
mod watch;
mod whole;

use std::sync::Arc;

use serde::Serialize;
use tokio::sync::Mutex;
use tokio::task::{JoinError, spawn_blocking};

use self::changes::{Change, Version};
use self::log::Line;
use super::reports::unix_seconds;
use super::{Gateway, Snapshot, StartError, prepare};
use crate::clock::Clock;
use crate::config::{Config, Errors, Origin, Stamp};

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

type Loaded = Result<Config, Errors>;
/// What a reload does to usage, or why it failed.
type Outcome = Result<Vec<Change>, ReloadError>;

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
        config.files.iter().for_each(Stamp::close);
        Self {
            origin: config.origin.clone(),
            files: Mutex::new(config.files.clone()),
            report: ReloadReport { loaded: now, started: now, ..ReloadReport::default() }.into(),
        }
    }
}

impl ReloadReport {
    fn add(&mut self, outcome: &Outcome, at: u64) {
        self.error = outcome.as_ref().err().map(|why| ReloadFailure { at, text: why.to_string() });
        match outcome {
            Ok(_) => (self.succeeded, self.loaded) = (self.succeeded + 1, at),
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
        self.record(&outcome).iter().for_each(Line::write);
        outcome.map(drop)
    }

    async fn try_reload(&self) -> Outcome {
        let origin = self.reloading.origin.clone().ok_or(ReloadError::NoFile)?;
        let mut files = self.reloading.files.lock().await;
        let loaded = spawn_blocking(move || origin.load()).await?;
        self.apply(loaded, &mut files).await
    }

    async fn apply(&self, loaded: Loaded, files: &mut Vec<Stamp>) -> Outcome {
        *files = files_of(&loaded).to_vec();
        files.iter().for_each(Stamp::close);
        let (mut config, running) = (loaded?, self.snapshot());
        prepare(&mut config, self.is_embedded)?;
        let (old, new) = (Version::from(&*running), Version::from(&config));
        let fixed = changes::needing_restart(old, new);
        if !fixed.is_empty() {
            return Err(ReloadError::NeedsRestart(fixed));
        }
        let changes = changes::to_usage(old, new);
        config.sources.start(&self.clock, Some(&running.sources)).await;
        self.engine.store().renew(&config.store);
        let snapshot = Snapshot::new(config, &self.engine, &self.clock, Some(&running));
        self.snapshot.store(Arc::new(snapshot));
        // Freeing a large policy takes a while, and no request should wait for it.
        spawn_blocking(move || drop(running));
        Ok(changes)
    }

    /// Counts a reload, and returns what the log should say of it.
    fn record(&self, outcome: &Outcome) -> Vec<Line> {
        self.reloading.report.lock().add(outcome, unix_seconds(&self.clock));
        match outcome {
            Ok(changes) => {
                changes.iter().cloned().map(Line::Change).chain([Line::Reloaded]).collect()
            }
            Err(error) => vec![Line::Failed(error.to_string())],
        }
    }

    pub(super) fn watch(self: &Arc<Self>) {
        if let Some(origin) = self.reloading.origin.clone() {
            tokio::spawn(watch::watch(Arc::downgrade(self), origin));
        }
    }
}

fn files_of(loaded: &Loaded) -> &[Stamp] {
    loaded.as_ref().map_or_else(Errors::files, |config| &config.files)
}
