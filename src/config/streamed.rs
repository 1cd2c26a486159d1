//! Finds and stamps the files that are too large to be read whole, for the load on this thread.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::Stamp;

thread_local! {
    /// The policy's folder, and the files that have been located in it.
    static LOAD: RefCell<(PathBuf, Vec<Stamp>)> = RefCell::default();
}

/// Runs a load whose paths are relative to `folder`, and returns the files that it located.
pub fn within<T>(folder: &Path, load: impl FnOnce() -> T) -> (T, Vec<Stamp>) {
    LOAD.set((folder.into(), Vec::new()));
    (load(), LOAD.take().1)
}

/// The file that a policy calls `name`, which this load depends on from now on.
pub fn locate(name: &str) -> Stamp {
    LOAD.with_borrow_mut(|(folder, stamps)| {
        let stamp = Stamp::of(&folder.join(name));
        stamps.push(stamp.clone());
        stamp
    })
}
