//! The tower layers that limit requests, for the proxy and for the library alike.
//!
//! [`layers`] has their order. They share one request extension, the [`Context`]. A refusal is a
//! response, never an error: a problem document, or a gRPC status where the request is a gRPC call.
//!
//! Each layer needs those outside it. Without them it answers 500 and says what is missing; it
//! never lets a request pass uncounted.

mod application;
mod context;
mod cors;
mod headers;
mod identify;
mod limit;
mod observe;
mod refusal;
mod route;
mod tunnel;
mod usage;

use std::future::{Ready, ready};

use bytes::Bytes;
use futures_util::future::Either;
use http::{Request, Response};
use tower::Service;

pub use application::Application;
pub use context::{Context, Peer, SnapshotLayer, WithSnapshot};
pub use cors::{CorsLayer, Granting, WithCors};
pub use identify::{Identify, IdentifyLayer, who};
pub use limit::{LimitLayer, Limited};
pub use observe::{LoggedBody, ObserveLayer, Observed, Observing};
pub use route::{RouteLayer, Routed};
pub use tunnel::Tunnel;
pub use usage::{UsageLayer, WithUsage};

use crate::problem::{Dialect, Problem};

/// What [`layers`] returns.
pub type Layers<G> =
    (SnapshotLayer, ObserveLayer, CorsLayer, G, RouteLayer, IdentifyLayer, LimitLayer, UsageLayer);

/// The way of every request, from the outside in.
pub fn layers<G>(snapshot: SnapshotLayer, guard: G) -> Layers<G> {
    (
        // Fix the policy that it will meet.
        snapshot,
        // Count and log whatever is answered below.
        ObserveLayer,
        // Answer a preflight, and let pages read whatever is answered below.
        CorsLayer,
        // Let the server refuse it, before anything is charged.
        guard,
        // Find its routes.
        RouteLayer,
        // Work out who the client is, and so which budgets pay.
        IdentifyLayer,
        // Charge them all or refuse, and add the limit headers.
        LimitLayer,
        // Answer the usage path.
        UsageLayer,
    )
}

/// The inner service's future, or the answer of a layer that did not call it.
pub type Checked<F> = Either<F, Ready<<F as Future>::Output>>;

/// Calls `inner`, unless a layer's `check` of the request found a problem.
fn pass<S, B, R>(
    inner: &mut S,
    request: Request<B>,
    check: Result<(), Problem>,
) -> Checked<S::Future>
where
    S: Service<Request<B>, Response = Response<R>>,
    R: From<Bytes>,
{
    match check {
        Ok(()) => Either::Left(inner.call(request)),
        Err(problem) => Either::Right(ready(Ok(problem.answer(Dialect::of(request.headers()))))),
    }
}
