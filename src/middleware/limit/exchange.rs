//! A request with slots or reserves, from its admission to its response's head.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::ACCEPT_ENCODING;
use http::{HeaderValue, Method, Response, StatusCode};
use http_body::Body;
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use super::account::{AFTERMATH, Account};
use crate::body::ResponseBody;
use crate::engine::{Permit, Reserved};
use crate::gateway::Snapshot;
use crate::middleware::{Call, Next, Reply, Tunnel};
use crate::policy::Policy;

pub(super) fn begin<S: Next<B>, B>(
    mut next: S,
    mut call: Box<Call<B>>,
    permit: Permit,
    snapshot: Arc<Snapshot>,
) -> Exchange<S::Body, S::Error> {
    if reads_json(&permit, &snapshot.policy) {
        call.request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
    let asks_for_head = call.request.method() == Method::HEAD;
    let answer = next.run(call);
    let flight = Flight { answer, permit, snapshot, asks_for_head };
    Exchange { flight: Some(flight) }
}

fn reads_json(permit: &Permit, policy: &Policy) -> bool {
    let mut limits = permit.reserves().filter_map(|charge| policy.limit_of(charge));
    limits.any(|limit| limit.settling.reads_json())
}

/// A server drops this when the client hangs up. Only then does it take a task of its own.
pub(super) struct Exchange<R: Body<Data = Bytes> + Send + 'static, E: Send + 'static> {
    flight: Option<Flight<R, E>>,
}

struct Flight<R, E> {
    answer: Reply<R, E>,
    permit: Permit,
    snapshot: Arc<Snapshot>,
    asks_for_head: bool,
}

impl<R: Body<Data = Bytes> + Send + 'static, E: Send + 'static> Future for Exchange<R, E> {
    type Output = Result<Response<ResponseBody<R>>, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // Taken out meanwhile, so that an inner service that panics is not polled again.
        let Some(mut flight) = self.flight.take() else { return Poll::Pending };
        match flight.answer.as_mut().poll(cx) {
            Poll::Ready(answer) => Poll::Ready(answer.map(|response| flight.deliver(response))),
            Poll::Pending => {
                self.flight = Some(flight);
                Poll::Pending
            }
        }
    }
}

impl<R: Body<Data = Bytes> + Send + 'static, E: Send + 'static> Drop for Exchange<R, E> {
    fn drop(&mut self) {
        if let Some(flight) = self.flight.take() {
            flight.detach();
        }
    }
}

impl<R: Body<Data = Bytes> + Send + 'static, E: Send + 'static> Flight<R, E> {
    fn deliver(self, mut response: Response<ResponseBody<R>>) -> Response<ResponseBody<R>> {
        let Self { mut permit, snapshot, asks_for_head, .. } = self;
        let decision = std::mem::take(&mut permit.decision);
        // Before the limit headers replace any of the upstream's that `settle` reads.
        let account = Account::open(permit, &snapshot.policy, &response);
        super::describe(&decision, &snapshot.policy, &mut response);
        if let Some(tunnel) = Tunnel::of(&response) {
            tunnel.hold(account.settle());
        } else if account.is_open() && has_body(&response, asks_for_head) {
            return response.map(|body| body.watched_by(Box::new(account)));
        } else {
            account.settle();
        }
        response
    }

    /// The upstream works on although the client has left, so its slots stay taken.
    fn detach(mut self) {
        self.permit.settle(|charge| match charge.terms.counts() {
            true => Reserved::Stands,
            false => Reserved::Open,
        });
        if (self.permit.holds_slots() || reads_json(&self.permit, &self.snapshot.policy))
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(self.finish_alone(Instant::now() + AFTERMATH));
        }
    }

    async fn finish_alone(self, deadline: Instant) {
        let Self { answer, permit, snapshot, asks_for_head } = self;
        let answer = async { answer.await.ok() };
        let response = match permit.holds_slots() {
            true => answer.await,
            false => timeout_at(deadline, answer).await.ok().flatten(),
        };
        let Some(response) = response else { return };
        let account = Account::open(permit, &snapshot.policy, &response);
        if has_body(&response, asks_for_head) {
            account.leave(Box::pin(response.into_body()), deadline);
        } else {
            account.settle();
        }
    }
}

/// Whether a server would send any of the body.
fn has_body(response: &Response<impl Body>, asks_for_head: bool) -> bool {
    let status = response.status();
    !(asks_for_head
        || status.is_informational()
        || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
        || response.body().is_end_stream())
}
