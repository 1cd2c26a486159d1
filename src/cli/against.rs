//! `tollgate check NEW --against OLD`: what replacing one policy with another would do.

use std::path::Path;

use super::Failure;
use crate::config::{self, Config, Overrides};

pub(super) fn describe(new: &Config, old: &Path, overrides: &Overrides) -> Result<String, Failure> {
    let old = config::load(old, overrides).map_err(Failure::Policy)?;
    let changes = new.changes_from(&old);
    let mut text = format!("\nAgainst {}:\n", old.name);
    for change in &changes {
        text +=
            &format!("{}: {}\n", if change.is_warning { "warning" } else { "note" }, change.text);
    }
    if changes.is_empty() {
        text += "all usage carries over, and a reload is enough\n";
    }
    Ok(text)
}
