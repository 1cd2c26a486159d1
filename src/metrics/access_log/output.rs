//! Where the access log goes. A file is followed by its name, so that it can be rotated.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::os::unix::fs::{FileTypeExt as _, MetadataExt as _, OpenOptionsExt as _};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogTarget {
    Stdout,
    File(PathBuf),
}

impl LogTarget {
    /// Tries to open it, unless it is a pipe: that would wait for a reader, and closing end it.
    pub fn check(&self) -> io::Result<()> {
        let is_pipe = |path| fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo());
        match self {
            Self::File(path) if !is_pipe(path) => open(path).map(drop),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for LogTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdout => f.write_str("stdout"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

pub(super) struct Output {
    pub target: LogTarget,
    file: Option<File>,
    /// Whether a write has failed, perhaps in the middle of a line.
    is_torn: bool,
}

impl Output {
    pub fn new(target: LogTarget) -> Self {
        Self { target, file: None, is_torn: false }
    }

    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let LogTarget::File(path) = &self.target else {
            return io::stdout().write_all(lines);
        };
        let file = match self.file.take().filter(|file| is_at(file, path)) {
            Some(file) => file,
            None => open(path)?,
        };
        let file = self.file.insert(file);
        if std::mem::replace(&mut self.is_torn, true) {
            file.write_all(b"\n")?;
        }
        file.write_all(lines)?;
        self.is_torn = false;
        Ok(())
    }
}

/// Appending also goes on from the start of a file that was truncated.
fn open(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o640).open(path)
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    fs::metadata(path).map(identity).ok() == file.metadata().map(identity).ok()
}
