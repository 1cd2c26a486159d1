//! What a file looked like when it was read, so that a change to it can be noticed.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use parking_lot::Mutex;
use rustix::io::Errno;

/// A larger file is not read at every look. Its size, times and inode stand for its contents.
const MAX_COMPARED: u64 = 1 << 20;
/// How much of a file's end is compared to tell whether a longer one continues it.
const TAIL: u64 = 4 << 10;
/// A file that changed this recently may be about to be replaced, so its stamp keeps it open.
const RECENT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Stamp {
    path: PathBuf,
    taken: Instant,
    /// `None` for what is missing, unreadable or no file at all.
    look: Option<Look>,
    /// The very file that was looked at, whatever its path leads to later.
    file: Arc<Mutex<Option<File>>>,
}

#[derive(Clone, Copy, Debug)]
struct Look {
    contents: u64,
    tail: u64,
    ends_a_line: bool,
    written: Written,
}

/// What every write changes, and a rename does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Written {
    size: u64,
    at: (i64, i64),
}

impl Stamp {
    /// Taken before the file is read, so that a change in between counts as a later one.
    pub fn of(path: &Path) -> Self {
        let inode = || fs::metadata(path).ok().map(|file| file.ino());
        let (before, found) = (inode(), look_at(path));
        // Looking takes a moment, and the caller will read whatever is there afterwards.
        Self::new(path, if inode() == before { found } else { look_at(path) }.ok())
    }

    fn new(path: &Path, found: Option<(Look, Option<File>)>) -> Self {
        let (look, file) = found.unzip();
        Self {
            path: path.into(),
            taken: Instant::now(),
            look,
            file: Arc::new(file.flatten().into()),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn age(&self) -> Duration {
        self.taken.elapsed()
    }

    /// The same path as it is now, wherever its symbolic links lead by then.
    pub fn again(&self) -> Self {
        match look_at(&self.path).map_err(|error| Errno::from_io_error(&error)) {
            // Being out of file descriptors says nothing about the file.
            Err(Some(Errno::MFILE | Errno::NFILE)) => self.clone(),
            found => Self::new(&self.path, found.ok()),
        }
    }

    /// Whether anything has written to the file since. Renaming another over it does not count.
    pub fn was_written_to(&self) -> bool {
        let now = match &*self.file.lock() {
            Some(file) => file.metadata(),
            None => fs::metadata(&self.path),
        };
        let now = now.ok().filter(Metadata::is_file).as_ref().map(Written::of);
        match self.look {
            Some(look) => now != Some(look.written),
            None => self.again().look.is_some(),
        }
    }

    /// Whether the file is now what `earlier` saw, with more after it.
    pub fn has_grown_from(&self, earlier: &Self) -> bool {
        let continues = |file: &File, Look { written, tail, .. }| {
            file.metadata().is_ok_and(|now| now.len() > written.size)
                && read_tail(file, written.size).is_ok_and(|bytes| hash(bytes) == tail)
        };
        earlier.look.is_some_and(|look| match &*self.file.lock() {
            Some(file) => continues(file, look),
            None => File::open(&self.path).is_ok_and(|file| continues(&file, look)),
        })
    }

    pub fn size(&self) -> u64 {
        self.look.map_or(0, |look| look.written.size)
    }

    pub fn ends_a_line(&self) -> bool {
        self.look.is_some_and(|look| look.ends_a_line)
    }

    /// Closes the file, for every copy of this stamp.
    pub fn close(&self) {
        self.file.lock().take();
    }
}

/// The same path with the same contents.
impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        let contents = |stamp: &Self| stamp.look.map(|look| look.contents);
        self.path == other.path && contents(self) == contents(other)
    }
}

impl Written {
    fn of(file: &Metadata) -> Self {
        Self { size: file.len(), at: (file.mtime(), file.mtime_nsec()) }
    }
}

fn look_at(path: &Path) -> io::Result<(Look, Option<File>)> {
    // Opening a pipe would block.
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let file = File::open(path)?;
    let about = file.metadata()?;
    let contents = match about.len() {
        size @ ..=MAX_COMPARED => hash(read(&file, 0, size)?),
        size => hash((size, about.ino(), about.ctime(), about.ctime_nsec())),
    };
    let tail = read_tail(&file, about.len())?;
    let look = Look {
        contents,
        ends_a_line: tail.ends_with(b"\n"),
        tail: hash(tail),
        written: Written::of(&about),
    };
    // By `ctime`, which a rename sets and a writer cannot set back.
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let is_recent = now.saturating_sub(about.ctime().unsigned_abs()) <= RECENT.as_secs();
    Ok((look, is_recent.then_some(file)))
}

fn read_tail(file: &File, end: u64) -> io::Result<Vec<u8>> {
    read(file, end.saturating_sub(TAIL), end)
}

fn read(file: &File, start: u64, end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (end - start) as usize];
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
