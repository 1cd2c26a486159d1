//! Turns a request's charges into a permit or a refusal. Knows no HTTP.

mod decision;
mod fallback;
mod remembered;

pub use self::decision::{Decision, Permit, Refusal};
use self::fallback::Fallback;
use self::remembered::Remembered;
use crate::clock::Clock;
use crate::limit::{Charges, Op, Verb};
use crate::store::{StartError, Store, StoreSettings};

/// One for a process. It outlives reloads, and with it the usage that it holds.
#[derive(Debug)]
pub struct Engine {
    store: Store,
    /// For a store that is a round trip away, and can fail.
    remote: Option<Remote>,
}

#[derive(Debug)]
struct Remote {
    remembered: Remembered,
    fallback: Fallback,
}

impl Engine {
    pub async fn start(settings: &StoreSettings, clock: Clock) -> Result<Self, StartError> {
        let store = Store::open(settings, clock.clone()).await?;
        let remote = matches!(store, Store::Redis(_)).then(|| Remote {
            remembered: Remembered::new(clock.clone()),
            fallback: Fallback::new(clock),
        });
        Ok(Self { store, remote })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Returns once the store has run what was queued for it.
    pub async fn stop(&self) {
        self.store.flush().await;
    }

    /// Takes all of the charges or none.
    pub async fn admit(&self, charges: Charges) -> Result<Permit, Refusal> {
        let op = Op::new(Verb::Admit, charges);
        let Some(Remote { remembered, fallback }) = &self.remote else {
            let verdicts = self.store.run(&op).await.map_err(|_| Refusal::StoreAway)?;
            return Decision::new(op.charges, verdicts).conclude();
        };
        let asked = remembered.now();
        if let Some(verdicts) = remembered.recall(&op.charges, asked) {
            return Decision::new(op.charges, verdicts).conclude();
        }
        let decision = match self.store.run(&op).await {
            Ok(verdicts) => {
                let decision = Decision::new(op.charges, verdicts);
                remembered.note(&decision, asked);
                decision
            }
            Err(_) => fallback.decide(op)?,
        };
        decision.conclude()
    }
}
