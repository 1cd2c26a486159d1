//! Turns a request's charges into a permit or a refusal. Knows no HTTP.

mod attempt;
mod decision;
mod fallback;
mod leases;
mod orders;
mod permit;
mod queues;
mod remembered;
mod waiting;

use std::sync::Arc;

pub use self::decision::{Decision, Refusal};
use self::fallback::Fallback;
use self::leases::Leases;
pub use self::leases::RENEWAL;
use self::permit::Place;
pub use self::permit::{Permit, Reserved};
pub use self::queues::DEFAULT_MAX_WAITING;
use self::queues::Queues;
use self::remembered::Remembered;
use crate::clock::Clock;
use crate::limit::{Charges, Op, Outcome, Verb};
use crate::store::{Overrides, RedisStore, StartError, Store, StoreSettings};

/// One for a process. It outlives reloads, and with it the usage that it holds.
#[derive(Debug)]
pub struct Engine {
    store: Store,
    overrides: Arc<Overrides>,
    /// For a store that is a round trip away, and can fail.
    remote: Option<Remote>,
    leases: Leases,
    queues: Queues,
    clock: Clock,
}

#[derive(Debug)]
struct Remote {
    remembered: Remembered,
    fallback: Fallback,
}

impl Engine {
    pub async fn start(settings: &StoreSettings, clock: Clock) -> Result<Arc<Self>, StartError> {
        let overrides = Arc::new(Overrides::new(clock.clone()));
        let store = Store::open(settings, clock.clone(), &overrides).await?;
        let remote = matches!(store, Store::Redis(_)).then(|| Remote {
            remembered: Remembered::new(clock.clone()),
            fallback: Fallback::new(clock.clone()),
        });
        let (leases, queues) = (Leases::new(), Queues::new());
        let engine = Arc::new(Self { store, overrides, remote, leases, queues, clock });
        engine.keep_leases();
        tokio::spawn(Self::recover(Arc::downgrade(&engine)));
        tokio::spawn(Self::follow_orders(Arc::downgrade(&engine)));
        Ok(engine)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Bounds the requests that `wait` holds. One budget gets a tenth of them.
    pub fn set_max_waiting(&self, requests: usize) {
        self.queues.set_bound(requests);
    }

    /// Takes all of the charges or none, after waiting if their limits say so.
    ///
    /// Dropping the future leaves no slot or reserve behind.
    pub async fn admit(self: &Arc<Self>, charges: Charges) -> Result<Permit, Refusal> {
        if charges.iter().any(|charge| charge.terms.wait.is_some()) {
            // Boxed, so that it does not enlarge the future of every request.
            return Box::pin(self.admit_waiting(charges)).await;
        }
        self.attempt(charges).await
    }

    /// What the charges would meet now. A limit that cannot say without its store is left out.
    pub async fn peek(&self, charges: Charges) -> Decision {
        let op = Op::new(Verb::Peek, charges);
        match (self.store.run(&op).await, self.redis()) {
            (Ok(verdicts), _) => Decision::new(op.charges, verdicts),
            (Err(_), Some((redis, remote))) => remote.fallback.peek(op, redis.gateways()),
            (Err(_), None) => Decision::default(),
        }
    }

    /// The refusal that these charges would meet now, without taking any that fit.
    pub async fn refusal_ahead(&self, mut charges: Charges) -> Option<Refusal> {
        charges.retain(|charge| charge.terms.binds() && charge.terms.wait.is_none());
        let decision = if charges.is_empty() { return None } else { self.peek(charges).await };
        decision.decisive().is_some().then(|| self.refuse(decision))
    }

    /// Makes a decision final, and starts the bans that the store has not.
    fn refuse(&self, mut decision: Decision) -> Refusal {
        let due = decision.refusing().filter(|(charge, verdict)| {
            charge.terms.ban.is_some()
                && !charge.terms.counts()
                && verdict.outcome != Outcome::Banned
        });
        for charge in due.map(|(charge, _)| charge.clone()).collect::<Charges>() {
            let place = if self.store.is_up() { Place::Store } else { Place::Fallback(None) };
            self.follow_up(Op::of(Verb::Ban, charge.clone()), &place);
            let ban = charge.terms.ban.unwrap_or_default();
            decision.revise(&charge, |verdict| verdict.banned(ban, &charge));
        }
        if decision.decisive().is_some() { Refusal::Limited(decision) } else { Refusal::StoreAway }
    }

    /// Frees the slots that are still held, and returns once the store has run what was queued.
    pub async fn stop(&self) {
        self.leases.for_each(Verb::Refund, |op| self.store.enqueue(op));
        if let Some((redis, remote)) = self.redis() {
            remote.fallback.charge_back_all(redis).await;
        }
        self.store.flush().await;
        if let Store::Embedded(embedded) = &self.store {
            embedded.stop().await;
        }
    }

    fn redis(&self) -> Option<(&RedisStore, &Remote)> {
        match (&self.store, &self.remote) {
            (Store::Redis(redis), Some(remote)) => Some((redis, remote)),
            _ => None,
        }
    }
}
