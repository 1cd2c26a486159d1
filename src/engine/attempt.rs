//! One try at admitting a request: from memory of a refusal, by the store, or by the fallback.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::permit::Place;
use super::{Decision, Engine, Permit, Refusal};
use crate::clock::Micros;
use crate::limit::{Charges, Op, Verb, Verdicts};
use crate::store::{Store, StoreError, Ticket};

impl Engine {
    pub(super) async fn attempt(self: &Arc<Self>, charges: Charges) -> Result<Permit, Refusal> {
        let mut op = Op::new(Verb::Admit, charges);
        let hands_back = op.charges.iter().any(|charge| charge.terms.hands_back());
        if hands_back {
            op.owner = self.leases.next_owner();
        }
        let (redis, remote) = match (&self.store, &self.remote) {
            (Store::Redis(redis), Some(remote)) => (redis, remote),
            (Store::Memory(memory), _) => {
                let verdicts = memory.run(&op);
                return self.conclude(op, verdicts, Place::Store);
            }
            (Store::Redis(_), None) => return Err(Refusal::StoreAway),
        };
        let asked = self.clock.now();
        if let Some(verdicts) = remote.remembered.recall(&op.charges, asked) {
            return Err(Refusal::Limited(Decision::new(op.charges, verdicts)));
        }
        let ticket = redis.submit(op.clone());
        let answer = match hands_back || op.charges.iter().any(|charge| charge.terms.wait.is_some())
        {
            true => Watched { engine: self, op: &op, ticket: Some(ticket) }.answer().await,
            false => ticket.await,
        };
        self.take_answer(op, answer, asked)
    }

    #[expect(clippy::result_large_err, reason = "both sides hold a decision")]
    fn take_answer(
        self: &Arc<Self>,
        mut op: Op,
        answer: Result<Verdicts, StoreError>,
        asked: Micros,
    ) -> Result<Permit, Refusal> {
        let Some(remote) = &self.remote else { return Err(Refusal::StoreAway) };
        let Ok(verdicts) = answer else {
            let verdicts = remote.fallback.admit(&mut op)?;
            return self.conclude(op, verdicts, Place::Fallback);
        };
        self.conclude(op, verdicts, Place::Store).inspect_err(|refusal| {
            if let Refusal::Limited(decision) = refusal {
                remote.remembered.note(decision, asked);
            }
        })
    }

    #[expect(clippy::result_large_err, reason = "both sides hold a decision")]
    fn conclude(
        self: &Arc<Self>,
        op: Op,
        verdicts: Verdicts,
        place: Place,
    ) -> Result<Permit, Refusal> {
        let decision = Decision::new(op.charges, verdicts);
        if decision.refusing().next().is_some() {
            return Err(Refusal::Limited(decision));
        }
        Ok(Permit::new(self, decision, op.owner, place))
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
            if let Ok(verdicts) = ticket.await
                && let Ok(permit) = engine.conclude(op, verdicts, Place::Store)
            {
                permit.cancel(&engine);
            }
        });
    }
}
