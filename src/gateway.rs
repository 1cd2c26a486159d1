//! The engine and the current snapshot.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::identity::Trust;
use crate::policy::Policy;
use crate::upstream::Upstream;

/// What all requests share. A process has one.
pub struct Gateway {
    snapshot: ArcSwap<Snapshot>,
}

/// All that the policy file decides. A request keeps the one that it started with.
#[derive(Debug)]
pub struct Snapshot {
    pub policy: Policy,
    pub trust: Trust,
    /// By [`UpstreamId`](crate::policy::UpstreamId).
    pub upstreams: Vec<Upstream>,
}

impl Gateway {
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }
}
