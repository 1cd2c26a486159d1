//! `tollgate test`.

use super::Failure;

#[derive(clap::Args)]
pub(super) struct TestArgs {}

pub(super) fn run(_: TestArgs) -> Result<(), Failure> {
    Err(Failure::Other("not built".into()))
}
