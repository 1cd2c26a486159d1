//! The tower layers that limit requests, for this gateway and for any other tower stack.
//!
//! From the outside in: [`SnapshotLayer`], [`RouteLayer`], [`IdentifyLayer`], [`LimitLayer`]. They
//! share one request extension, the [`Context`]. A refusal is a response, never an error:
//! a problem document, or a gRPC status where the request is a gRPC call.
//!
//! A policy with `cors` needs [`CorsLayer`] right inside the first of them, and one with
//! `usage_path` needs [`unroute_usage`] after the second and [`UsageLayer`] inside the last.
//! [`ObserveLayer`], outside all but the first, counts the answers and writes the `access_log`.
//!
//! Each layer needs those outside it, and the outermost needs the request's [`Peer`]. Without
//! them it answers 500 and says what is missing; it never lets a request pass uncounted.
//!
//! ```
//! use std::net::SocketAddr;
//!
//! use axum::extract::{ConnectInfo, Request};
//! use tollgate::middleware::{IdentifyLayer, LimitLayer, Peer, RouteLayer, SnapshotLayer};
//! use tollgate::{clock::Clock, config, gateway::Gateway};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let policy = "{limits: {api: 100/min}, always: api}";
//! let config = config::from_str(policy, "policy", &Default::default())?;
//! let gateway = Gateway::start(config, Clock::System).await?;
//! let limits = tower::ServiceBuilder::new()
//!     .map_request(|mut request: Request| {
//!         if let Some(&ConnectInfo(address)) = request.extensions().get() {
//!             request.extensions_mut().insert(Peer(address));
//!         }
//!         request
//!     })
//!     .layer(SnapshotLayer::new(gateway))
//!     .layer(RouteLayer)
//!     .layer(IdentifyLayer)
//!     .layer(LimitLayer);
//! let app = axum::Router::new().fallback(async || "hello").layer(limits);
//! let service = app.into_make_service_with_connect_info::<SocketAddr>();
//! # Ok(())
//! # }
//! ```
//!
//! `Router::layer` runs after axum has chosen a handler, by the path as it was sent: to axum
//! `/files/../free` is under `/files`, while the policy reads `/free`. Where handlers take such
//! paths, put the layers around the whole router, so that it sees the resolved path too.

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

pub use context::{Context, Peer, SnapshotLayer, WithSnapshot};
pub use cors::{CorsLayer, Granting, WithCors};
pub use identify::{Identify, IdentifyLayer, who};
pub use limit::{LimitLayer, Limited};
pub use observe::{Answering, LoggedBody, ObserveLayer, Observed, Observing};
pub use route::{RouteLayer, Routed};
pub use tunnel::Tunnel;
pub use usage::{UsageLayer, WithUsage, unroute_usage};

use crate::problem::{Dialect, Problem};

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
