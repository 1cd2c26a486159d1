//! What a file looked like when it was read, so that a change to it can be noticed.

use std::fs::{self, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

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
        Self { path: path.into(), look: look_at(path).ok() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same path as it is now, wherever its symbolic links lead by then.
    pub fn again(&self) -> Self {
        match look_at(&self.path).map_err(|error| Errno::from_io_error(&error)) {
            // Being out of file descriptors says nothing about the file.
            Err(Some(Errno::MFILE | Errno::NFILE)) => self.clone(),
            look => Self { path: self.path.clone(), look: look.ok() },
        }
    }
}

fn look_at(path: &Path) -> io::Result<u64> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let file =
        Some(fs::metadata(path)?).filter(Metadata::is_file).ok_or(io::ErrorKind::NotFound)?;
    Ok(match file.len() {
        ..=MAX_COMPARED => hasher.hash_one(fs::read(path)?),
        size => hasher.hash_one((size, file.ino(), file.ctime(), file.ctime_nsec())),
    })
}
