//! `tollgate explain`.

use super::Failure;

#[derive(clap::Args)]
pub(super) struct ExplainArgs {}

pub(super) fn run(_: ExplainArgs) -> Result<(), Failure> {
    Err(Failure::Other("not built".into()))
}
