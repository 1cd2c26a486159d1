//! `server`: the gateway's own bounds.

use std::num::NonZeroUsize;

use crate::config::reader::Value;

const KEYS: &[&str] = &["workers"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerSettings {
    /// `None` is `auto`: one for each CPU that the process may use.
    pub workers: Option<NonZeroUsize>,
}

pub fn read(value: Value<'_>) -> Option<ServerSettings> {
    let block = value.block(KEYS)?;
    let workers = block.get("workers").filter(|workers| !workers.is("auto"));
    let workers = workers.and_then(|workers| NonZeroUsize::new(workers.count_in(1..=1024)?));
    Some(ServerSettings { workers })
}
