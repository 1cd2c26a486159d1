//! The state file: what survives a restart, where the file is, and what may go wrong with it.

mod faults;
mod format;
mod locations;
mod restarts;

use std::path::Path;

use tollgate::clock::{Clock, Micros, VirtualClock};
use tollgate::engine::Engine;
use tollgate::store::{
    EmbeddedSettings, EmbeddedStore, StartError, StateFile, Store, StoreSettings,
};

use crate::behaviour::Rig;

/// An engine that starts on `file` at this time of day.
async fn try_open(file: &Path, max_budgets: usize, time: Micros) -> Result<Rig, StartError> {
    let settings = EmbeddedSettings { max_budgets, file: StateFile::Chosen(file.into()) };
    let (settings, clock) = (StoreSettings::Embedded(settings), VirtualClock::starting_at(time));
    Ok(Rig::around(Engine::start(&settings, Clock::Virtual(clock.clone())).await?, clock))
}

async fn open(file: &Path, time: Micros) -> Rig {
    try_open(file, 100_000, time).await.unwrap()
}

fn store(rig: &Rig) -> &EmbeddedStore {
    let Store::Embedded(store) = rig.engine.store() else { panic!("not embedded") };
    store
}
