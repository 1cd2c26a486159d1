//! Works out who a request comes from, and what it is to be charged.

use std::task::{self, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use tower::{Layer, Service};

use super::context::misplaced;
use super::{Checked, Context, pass};
use crate::identity::RequestFacts;
use crate::problem::Problem;

/// Sets [`Context::client`] and [`Context::charges`]. Answers 400 to an ambiguous identity, and 401
/// to a missing one that a limit demands.
///
/// Removes the headers that the peer has no right to send: `Tollgate-*`, and unless it is a trusted
/// proxy, the policy's trusted headers, `Forwarded`, `X-Forwarded-*` and `X-Real-IP`.
#[derive(Clone, Copy, Debug, Default)]
pub struct IdentifyLayer;

impl<S> Layer<S> for IdentifyLayer {
    type Service = Identify<S>;

    fn layer(&self, inner: S) -> Identify<S> {
        Identify { inner }
    }
}

/// The service that [`IdentifyLayer`] makes.
#[derive(Clone, Debug)]
pub struct Identify<S> {
    inner: S,
}

impl<S, B, R> Service<Request<B>> for Identify<S>
where
    S: Service<Request<B>, Response = Response<R>>,
    B: Body,
    R: From<Bytes>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Checked<S::Future>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let check = identify(&mut request);
        pass(&mut self.inner, request, check)
    }
}

fn identify<B: Body>(request: &mut Request<B>) -> Result<(), Problem> {
    let context = Context::of(request)?;
    if !context.is_routed {
        return Err(misplaced("RouteLayer"));
    }
    let (policy, trust) = (&context.snapshot.policy, &context.snapshot.trust);
    let client = trust.client(context.peer.ip(), request.headers());
    let charges = policy.charges(&context.routing, &RequestFacts { request, client, trust })?;
    let forged = request.headers().keys().filter(|name| trust.is_forged(client, name));
    for name in forged.cloned().collect::<Vec<_>>() {
        request.headers_mut().remove(name);
    }
    let context = Context::of_mut(request)?;
    (context.client, context.charges, context.is_identified) = (client, charges, true);
    Ok(())
}
