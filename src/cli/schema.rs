//! `tollgate schema`.

use super::{Failure, print};
use crate::config;

#[derive(clap::Args)]
pub(super) struct SchemaArgs {}

pub(super) fn run(_: SchemaArgs) -> Result<(), Failure> {
    Ok(print(&format!("{:#}\n", config::schema()))?)
}
