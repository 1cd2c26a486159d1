//! What operators ask of the engine: bans, plans and resets.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::Engine;
use crate::clock::Span;
use crate::limit::{Algorithm, Charge, Op, Part, Rule, Terms, Verb};
use crate::store::{Order, OrderError, Overrides, Store};
use crate::units::Rate;

const LOOK_AGAIN: Duration = Duration::from_millis(100);

impl Engine {
    pub fn overrides(&self) -> &Overrides {
        &self.overrides
    }

    /// Makes an order hold for the whole fleet: for `lasts`, or until it is lifted.
    pub async fn order(&self, order: Order, lasts: Option<Span>) -> Result<(), OrderError> {
        match &self.store {
            Store::Embedded(embedded) => embedded.order(order, lasts),
            Store::Redis(redis) => redis.order(order, lasts).await,
        }
    }

    /// Refills these budgets and lifts their bans. Slots stay with the requests that hold them.
    pub async fn reset(&self, charges: &[Charge]) -> Result<(), OrderError> {
        let charges: Vec<_> = charges.iter().filter_map(without_slots).collect();
        let ids =
            |charge| [Part::Usage, Part::Ban, Part::Counted].map(|part| Charge::id(charge, part));
        let ids: Vec<_> = charges.iter().flat_map(ids).collect();
        if let Store::Embedded(embedded) = &self.store {
            embedded.forget(&ids);
        }
        let Some((redis, remote)) = self.redis().filter(|_| !ids.is_empty()) else { return Ok(()) };
        if !redis.is_up() {
            return Err(OrderError::NotMade("is away".into()));
        }
        // First, or usage from an outage could be charged to the fresh budget.
        remote.fallback.forget(&ids);
        for charge in charges {
            let answer = redis.submit(Op::of(Verb::Reset, charge)).await;
            answer.map_err(|_| OrderError::Unknown("did not answer".into()))?;
        }
        remote.remembered.clear();
        redis.order(Order::Reset(ids), None).await
    }

    /// Drops the overrides that have ended, and hears of other gateways' resets. Runs until the
    /// engine is dropped.
    pub(super) async fn follow_orders(engine: Weak<Self>) -> Option<()> {
        loop {
            tokio::time::sleep(LOOK_AGAIN).await;
            let engine = engine.upgrade()?;
            engine.overrides.sweep();
            if let Some(remote) = &engine.remote {
                remote.fallback.forget(&engine.overrides.take_resets());
            }
        }
    }
}

/// A limit's ban is kept under its name alone, so for slots any other rule reaches just the ban.
fn without_slots(charge: &Charge) -> Option<Charge> {
    if charge.terms.rule().algorithm() != Algorithm::Concurrent {
        return Some(charge.clone());
    }
    let rate = Rate { amount: 1, period: Span::millis(1) };
    let rule = Rule::new(Algorithm::FixedWindow, rate, None).ok()?;
    let mut terms = Terms::new(charge.terms.name(), rule);
    terms.ban = Some(charge.terms.ban?);
    Some(Charge { terms: Arc::new(terms), ..*charge })
}
