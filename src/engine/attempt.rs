//! One try at admitting a request: from memory of a refusal, by the store, or by the fallback.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::permit::Place;
use super::{Decision, Engine, Permit, Refusal};
use crate::limit::{Charges, Op, Verb, Verdicts};
use crate::store::{Store, StoreError, Ticket};

impl Engine {
    pub(super) async fn attempt(self: &Arc<Self>, charges: Charges) -> Result<Permit, Refusal> {
        let mut op = Op::new(Verb::Admit, charges);
        let hands_back = op.charges.iter().any(|charge| charge.terms.hands_back());
        if hands_back {
            op.owner = self.leases.next_owner();
        }
        let Some((redis, remote)) = self.redis().filter(|_| !op.charges.is_empty()) else {
            let verdicts = match &self.store {
                Store::Embedded(memory) => memory.run(&op),
                Store::Redis(_) => Verdicts::new(),
            };
            return self.conclude(op, verdicts, Place::Store);
        };
        let asked = self.clock.now();
        if let Some(verdicts) = remote.remembered.recall(&op.charges, asked) {
            return Err(Refusal::Limited(Decision::new(op.charges, verdicts)));
        }
        remote.fallback.charge_back_before(&op.charges, redis);
        let ticket = redis.submit(op.clone());
        let answer = match hands_back || op.charges.iter().any(|charge| charge.terms.wait.is_some())
        {
            true => Watched { engine: self, op: &op, ticket: Some(ticket) }.answer().await,
            false => ticket.await,
        };
        match answer {
            Ok(verdicts) => {
                remote.fallback.learn(&op.charges, &verdicts, asked);
                self.conclude(op, verdicts, Place::Store).inspect_err(|refusal| {
                    if let Refusal::Limited(decision) = refusal {
                        remote.remembered.note(decision, asked);
                    }
                })
            }
            Err(error) => {
                self.free_doubtful_slots(&op, &error);
                let doubt = error.into_receipt();
                let verdicts = remote.fallback.admit(
                    &mut op,
                    redis.gateways(),
                    &self.leases,
                    doubt.as_ref(),
                )?;
                self.conclude(op, verdicts, Place::Fallback(doubt))
            }
        }
    }

    #[expect(clippy::result_large_err, reason = "both sides hold a decision")]
    fn conclude(
        self: &Arc<Self>,
        op: Op,
        verdicts: Verdicts,
        place: Place,
    ) -> Result<Permit, Refusal> {
        match op.is_refused_by(&verdicts) {
            true => Err(Refusal::Limited(Decision::new(op.charges, verdicts))),
            false => Ok(Permit::new(self, Decision::new(op.charges, verdicts), op.owner, place)),
        }
    }

    /// Redis may have granted them, to a request that will never know.
    fn free_doubtful_slots(&self, op: &Op, error: &StoreError) {
        let slots: Charges = op.charges.iter().filter(|charge| charge.is_slot()).cloned().collect();
        if matches!(error, StoreError::Unknown(_)) && !slots.is_empty() {
            self.store.enqueue(Op::new(Verb::Refund, slots).by(op.owner));
        }
    }
}

/// An `Admit` on its way to Redis. If its client hangs up, whatever it is granted is handed back.
struct Watched<'a> {
    engine: &'a Arc<Engine>,
    op: &'a Op,
    ticket: Option<Ticket>,
}

impl Watched<'_> {
    async fn answer(mut self) -> Result<Verdicts, StoreError> {
        let answer = self.ticket.as_mut().ok_or(StoreError::NotSent)?.await;
        self.ticket = None;
        answer
    }
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        let (Some(ticket), Ok(runtime)) = (self.ticket.take(), Handle::try_current()) else {
            return;
        };
        let (engine, op) = (Arc::clone(self.engine), self.op.clone());
        runtime.spawn(async move {
            match ticket.await {
                Ok(verdicts) => {
                    let permit = engine.conclude(op, verdicts, Place::Store);
                    permit.into_iter().for_each(|permit| permit.cancel(&engine));
                }
                Err(error) => engine.free_doubtful_slots(&op, &error),
            }
        });
    }
}
