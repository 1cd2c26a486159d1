//! The toolkit that sections read the policy with.
//!
//! A [`Value`] is a place in the file. Asking it for the wrong thing records a located mistake and
//! returns nothing, so a section simply carries on and one pass finds every mistake:
//!
//! ```text
//! let block = value.block(&["rate", "burst"])?;        // reports keys that are not listed
//! let rate = block.require("rate").and_then(Value::rate);
//! let burst = block.get("burst").and_then(Value::count);
//! ```

mod anchors;
mod block;
mod document;
mod errors;
mod listed;
mod outline;
mod secrets;
mod syntax;
mod tree;
mod value;
mod variables;

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

pub use block::{Block, Names, suggest};
pub use document::Document;
pub use errors::{Errors, Mistake, Place};
pub use tree::{Node, parse};
pub use value::Value;

use super::Stamp;
use crate::units::Size;

/// What one load has found so far.
#[derive(Default)]
pub struct Reader {
    /// Paths in the policy are relative to this.
    folder: PathBuf,
    mistakes: RefCell<Vec<Mistake>>,
    files: RefCell<Vec<Stamp>>,
}

impl Reader {
    pub fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.into(), ..Self::default() }
    }

    pub fn value<'a>(&'a self, name: &'a str, node: &'a Node) -> Value<'a> {
        Value { reader: self, name, node }
    }

    pub fn report(&self, mistake: Mistake) {
        self.mistakes.borrow_mut().push(mistake);
    }

    /// Reads a text file of at most `max` bytes, and remembers that this load depends on it.
    pub fn read_file(&self, path: &Path, max: Size) -> io::Result<String> {
        self.files.borrow_mut().push(Stamp::of(path));
        let mut bytes = Vec::new();
        File::open(path)?.take(max.0 + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > max.0 {
            return Err(io::Error::other(format!("it is larger than {max}")));
        }
        String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8; save it as UTF-8"))
    }

    /// The mistakes, and the files that were read.
    pub fn finish(self) -> (Vec<Mistake>, Vec<Stamp>) {
        (self.mistakes.into_inner(), self.files.into_inner())
    }
}

pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
