//! The tower layers that limit requests, for this gateway and for any other tower stack.
//!
//! From the outside in: [`SnapshotLayer`], [`RouteLayer`], [`IdentifyLayer`], `LimitLayer`. They
//! share one request extension, the [`Context`]. A refusal is a response, never an error.
//!
//! Each layer needs those outside it, and the outermost needs the request's [`Peer`]. Without
//! them it answers 500 and says what is missing; it never lets a request pass uncounted.

mod context;
mod identify;
mod route;

use std::future::{Ready, ready};

use bytes::Bytes;
use futures_util::future::Either;
use http::{Request, Response};
use tower::Service;

pub use context::{Context, Peer, SnapshotLayer, WithSnapshot};
pub use identify::{Identify, IdentifyLayer};
pub use route::{RouteLayer, Routed};

use crate::problem::Problem;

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
        Err(problem) => Either::Right(ready(Ok(problem.into_response()))),
    }
}
