//! What a file looked like when it was read, so that a change to it can be noticed.

use std::fs::{self, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A larger file is not read twice a second. Its size, times and inode stand for its contents.
const MAX_COMPARED: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    path: PathBuf,
    /// `None` for what is missing, unreadable or no file at all.
    look: Option<u64>,
}

impl Stamp {
    /// Taken before the file is read, so that a change in between counts as a later one.
    pub fn of(path: &Path) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let look = fs::metadata(path).ok().filter(Metadata::is_file).and_then(|file| {
            Some(match file.len() {
                ..=MAX_COMPARED => hasher.hash_one(fs::read(path).ok()?),
                size => hasher.hash_one((size, file.ino(), file.ctime(), file.ctime_nsec())),
            })
        });
        Self { path: path.into(), look }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same path as it is now, wherever its symbolic links lead by then.
    pub fn again(&self) -> Self {
        Self::of(&self.path)
    }
}
