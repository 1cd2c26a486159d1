//! Charges a request to its limits, and passes it on or refuses it.

mod account;
mod exchange;
mod overrun;

use std::sync::Arc;
use std::task::{self, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response, StatusCode};
use http_body::Body;
use tower::{Layer, Service};

use super::headers::{self, Existing};
use super::{Context, observe, refusal};
use crate::body::ResponseBody;
use crate::engine::{Decision, Refusal};
use crate::policy::Policy;
use crate::problem::Dialect;

/// Takes [`Context::charges`] to the engine. Answers 429 to a request that is over a limit, and adds
/// the rate-limit headers to every response.
///
/// The response's body holds the request's slots and settles its reserves. If the client hangs up
/// while it holds a slot, the inner service's future is not dropped: it runs on in a task of its
/// own, and the slot is freed when it answers.
#[derive(Clone, Copy, Debug, Default)]
pub struct LimitLayer;

impl<S> Layer<S> for LimitLayer {
    type Service = Limited<S>;

    fn layer(&self, inner: S) -> Limited<S> {
        Limited { inner }
    }
}

/// The service that [`LimitLayer`] makes.
#[derive(Clone)]
pub struct Limited<S> {
    inner: S,
}

impl<S, B, R> Service<Request<B>> for Limited<S>
where
    S: Service<Request<B>, Response = Response<R>> + Clone + Send + 'static,
    S::Future: Send + 'static,
    B: Send + 'static,
    R: Body<Data = Bytes> + Send + 'static,
{
    type Response = Response<ResponseBody<R>>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        // The one that was polled ready goes with the request.
        let clone = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, clone);
        Box::pin(async move {
            let taken = Context::of_mut(&mut request)
                .and_then(|context| Ok((context.take_charges()?, Arc::clone(&context.snapshot))));
            let (charges, snapshot) = match taken {
                Ok(taken) => taken,
                Err(problem) => return Ok(problem.answer(Dialect::of(request.headers()))),
            };
            let permit = match snapshot.engine.admit(charges).await {
                Ok(permit) => permit,
                Err(refused) => {
                    if let Refusal::Limited(decision) = &refused {
                        observe::decided(&request, decision);
                    }
                    return Ok(refusal::answer(
                        &refused,
                        &snapshot.policy,
                        Dialect::of(request.headers()),
                    ));
                }
            };
            observe::decided(&request, &permit.decision);
            overrun::report(&permit.decision, request.headers_mut());
            if permit.holds_slots() || permit.reserves().next().is_some() {
                return exchange::begin(inner, request, permit, snapshot).await;
            }
            let mut response = inner.call(request).await?;
            describe(&permit.decision, &snapshot.policy, &mut response);
            Ok(response.map(|body| ResponseBody::Inner { body }))
        })
    }
}

fn describe<R>(decision: &Decision, policy: &Policy, response: &mut Response<R>) {
    // The upstream's own refusal explains itself.
    let existing = match response.status() {
        StatusCode::TOO_MANY_REQUESTS => Existing::Keep,
        _ => Existing::Replace,
    };
    headers::describe(decision, policy, response.headers_mut(), existing);
}
