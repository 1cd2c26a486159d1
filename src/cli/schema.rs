//! `tollgate schema`.

use super::Failure;

#[derive(clap::Args)]
pub(super) struct SchemaArgs {}

pub(super) fn run(_: SchemaArgs) -> Result<(), Failure> {
    Err(Failure::Other("not built".into()))
}
