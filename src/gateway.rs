//! The engine and the current snapshot.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::clock::Clock;
use crate::config::Config;
use crate::engine::Engine;
use crate::identity::Trust;
use crate::policy::Policy;
use crate::store::StartError;
use crate::upstream::Upstream;

/// What all requests share. A process has one.
pub struct Gateway {
    engine: Engine,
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
    /// Returns once the first try to reach the store has ended. It needs a tokio runtime.
    pub async fn start(config: Config, clock: Clock) -> Result<Arc<Self>, StartError> {
        let engine = Engine::start(&config.store, clock).await?;
        let upstreams = config.upstreams.into_iter().map(Upstream::new).collect();
        let snapshot = Snapshot { policy: config.policy, trust: config.trust, upstreams };
        Ok(Arc::new(Self { engine, snapshot: ArcSwap::from_pointee(snapshot) }))
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }
}
