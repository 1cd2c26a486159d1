//! `tollgate replay`.

use super::Failure;

#[derive(clap::Args)]
pub(super) struct ReplayArgs {}

pub(super) fn run(_: ReplayArgs) -> Result<(), Failure> {
    Err(Failure::Other("not built".into()))
}
