//! A request with slots or reserves, from its response's head to that response's end.

use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame};
use http_body_util::BodyExt as _;
use smallvec::SmallVec;
use tokio::runtime::Handle;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, timeout_at};

use crate::body::Watcher;
use crate::engine::{Permit, Reserved};
use crate::policy::{Meter, Policy, Reckoning};
use crate::upstream::UploadError;

/// How long after a hang-up the upstream is still read for a figure in its JSON.
pub(super) const AFTERMATH: Duration = Duration::from_secs(5);

/// Dropping it frees the slots. Reserves that are still open then stand.
pub(super) struct Account {
    permit: Permit,
    /// Each with its limit's place in the policy.
    meters: SmallVec<[(usize, Box<Meter>); 1]>,
    /// What is left of a declared length. The client has its whole response when this is used up,
    /// though the body may not know yet that it has ended.
    unsent: Option<u64>,
}

impl Account {
    /// Closes the reserves that the head decides.
    ///
    /// A response with an [`UploadError`] among its extensions stands in for one that the client did
    /// not wait for. The upstream may have acted on the request all the same, so its reserves stand.
    pub fn open(mut permit: Permit, policy: &Policy, response: &Response<impl Body>) -> Self {
        let mut meters = SmallVec::new();
        permit.settle(|charge| {
            let is_answered = response.extensions().get::<UploadError>().is_none();
            let Some(limit) = policy.limit_of(charge).filter(|_| is_answered) else {
                return Reserved::Stands;
            };
            match limit.settling.at_head(charge.cost, response.status(), response.headers()) {
                Reckoning::Cost(cost) => Reserved::Cost(cost),
                Reckoning::Pending(meter) => {
                    meters.push((charge.terms.index, meter));
                    Reserved::Open
                }
            }
        });
        let declared = || response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        Self { permit, meters, unsent: response.body().size_hint().exact().or_else(declared) }
    }

    /// Whether anything depends on the body.
    pub fn is_open(&self) -> bool {
        self.permit.holds_slots() || !self.meters.is_empty()
    }

    /// For a response that is complete. The permit that is left holds only slots.
    pub fn settle(self) -> Permit {
        self.close(Meter::cost)
    }

    /// For a client that has gone. `rest` is read until `deadline` if the cost may be written in it.
    pub fn leave<B>(self, rest: Pin<Box<B>>, deadline: Instant)
    where
        B: Body<Data = Bytes> + Send + 'static,
    {
        match Handle::try_current() {
            Ok(runtime) if self.meters.iter().any(|(_, meter)| meter.reads_json()) => {
                runtime.spawn(self.read_on(rest, deadline));
            }
            _ => drop(self.close(Meter::cost_when_cut)),
        }
    }

    async fn read_on(mut self, mut rest: Pin<Box<impl Body<Data = Bytes>>>, deadline: Instant) {
        let to_the_end = async {
            while let Some(frame) = rest.frame().await.map(Result::ok) {
                if !self.take(&frame?) {
                    break;
                }
                // A body that is always ready would never let the deadline be looked at.
                consume_budget().await;
            }
            Some(())
        };
        let ended = matches!(timeout_at(deadline, to_the_end).await, Ok(Some(())));
        drop(rest);
        self.close(if ended { Meter::cost } else { Meter::cost_when_cut });
    }

    /// Says whether there is more to wait for.
    fn take(&mut self, frame: &Frame<Bytes>) -> bool {
        let meters = self.meters.iter_mut().map(|(_, meter)| meter);
        if let Some(trailers) = frame.trailers_ref() {
            meters.for_each(|meter| meter.fields(trailers));
            return false;
        }
        let Some(chunk) = frame.data_ref() else { return true };
        meters.for_each(|meter| meter.data(chunk));
        self.unsent = self.unsent.map(|unsent| unsent.saturating_sub(chunk.len() as u64));
        self.unsent != Some(0) || self.meters.iter().any(|(_, meter)| meter.awaits_trailers())
    }

    fn close(self, cost: fn(&Meter) -> u64) -> Permit {
        let Self { mut permit, meters, .. } = self;
        permit.settle(|charge| {
            let own = meters.iter().find(|(limit, _)| *limit == charge.terms.index);
            own.map_or(Reserved::Stands, |(_, meter)| Reserved::Cost(cost(meter)))
        });
        permit
    }
}

impl<B: Body<Data = Bytes> + Send + 'static> Watcher<B> for Account {
    fn saw(&mut self, frame: &Frame<Bytes>) -> bool {
        self.take(frame)
    }

    fn ended(self: Box<Self>) {
        self.settle();
    }

    fn failed(self: Box<Self>) {
        self.close(Meter::cost_when_cut);
    }

    fn abandoned(self: Box<Self>, rest: Pin<Box<B>>) {
        match self.unsent {
            Some(0) => drop(self.settle()),
            _ => self.leave(rest, Instant::now() + AFTERMATH),
        }
    }
}
