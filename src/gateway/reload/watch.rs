//! Reloads the policy when one of its files changes.
//!
//! Polling sees every way to replace a file: an editor's rename, a symlink swap, a network mount.

use std::path::PathBuf;
use std::sync::Weak;
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;

use super::log::{Line, Throttle};
use super::whole::{BRIEF, find_unfinished};
use super::{Gateway, Loaded, files_of};
use crate::config::{Origin, Stamp};

const POLL: Duration = Duration::from_millis(250);
/// After files have been changing for this long, they are no longer expected to keep still.
const OVERDUE: Duration = Duration::from_millis(750);
/// A change that has waited for this long is worth a warning.
const LATE: Duration = Duration::from_secs(2);

enum Found {
    NoChange,
    /// A file is being written. Finding that out took a load of this length.
    Unfinished(PathBuf, Duration),
    Whole(Box<Loaded>),
}

pub(super) async fn watch(gateway: Weak<Gateway>, origin: Origin) -> Option<()> {
    let (mut log, mut pause) = (Throttle::new(), POLL);
    // Since when every look has found a change, and since when one has been waiting.
    let (mut changing, mut waiting) = (None::<Instant>, None::<Instant>);
    loop {
        tokio::time::sleep(pause).await;
        log.summarize();
        let gateway = gateway.upgrade()?;
        let mut files = gateway.reloading.files.lock().await;
        let is_overdue = changing.get_or_insert_with(Instant::now).elapsed() >= OVERDUE;
        let (origin, before) = (origin.clone(), files.clone());
        match spawn_blocking(move || look(&origin, &before, is_overdue)).await {
            Ok(Found::NoChange) => (changing, waiting, pause) = (None, None, POLL),
            Ok(Found::Unfinished(path, load_time)) => {
                if waiting.get_or_insert_with(Instant::now).elapsed() >= LATE {
                    log.write(Line::Waiting(path));
                    waiting = None;
                }
                // Loads that are thrown away take half of a core at most.
                pause = load_time;
            }
            Ok(Found::Whole(loaded)) => {
                let outcome = gateway.apply(*loaded, &mut files).await;
                gateway.record(&outcome).into_iter().for_each(|line| log.write(line));
                (waiting, pause) = (None, POLL);
            }
            Err(stopped) => {
                gateway.record(&Err(stopped.into())).into_iter().for_each(|line| log.write(line));
                pause = POLL;
            }
        }
    }
}

fn look(origin: &Origin, before: &[Stamp], is_overdue: bool) -> Found {
    let changed = |old: &Stamp| Some(old.again()).filter(|new| new != old);
    let changed: Vec<_> = before.iter().filter_map(changed).collect();
    if changed.is_empty() {
        return Found::NoChange;
    }
    // Spares a load where a writer is plainly at work, unless it only adds to the file.
    std::thread::sleep(BRIEF);
    let is_appended_to = |file: &Stamp| {
        is_overdue && before.iter().any(|old| old.path() == file.path() && file.has_grown_from(old))
    };
    if let Some(file) = changed.iter().find(|file| file.was_written_to() && !is_appended_to(file)) {
        return Found::Unfinished(file.path().into(), Duration::ZERO);
    }
    drop(changed);
    let start = Instant::now();
    let loaded = origin.load();
    let load_time = start.elapsed();
    let Some(file) = find_unfinished(files_of(&loaded), before, is_overdue) else {
        return Found::Whole(loaded.into());
    };
    files_of(&loaded).iter().for_each(Stamp::close);
    Found::Unfinished(file.path().into(), load_time)
}
