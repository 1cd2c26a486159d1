//! `tollgate client`: looks at and acts on one client, through a gateway's admin API.

#[derive(clap::Args)]
pub(super) struct ClientArgs {}
