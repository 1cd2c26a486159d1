//! The way of every request. There is one stack, and routes are data.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::set_header::SetRequestHeaderLayer;

use super::forward::forward;
use super::forwarding::Hop;
use super::request_id::{self, X_REQUEST_ID};
use super::shutdown::Shutdown;
use super::upload::{RefuseOversized, Upload};
use crate::gateway::Gateway;
use crate::middleware::{
    CorsLayer, IdentifyLayer, LimitLayer, ObserveLayer, Peer, RouteLayer, SnapshotLayer,
    UsageLayer, unroute_usage,
};

/// What a connection needs of its stack.
pub(super) trait Stack:
    Service<
        Request<Upload>,
        Response = Response<Self::Body>,
        Error = Infallible,
        Future: Send + 'static,
    > + Send
    + 'static
{
    type Body: Body<Data = Bytes, Error = BoxError> + Send + 'static;
}

impl<S, B> Stack for S
where
    S: Service<Request<Upload>, Response = Response<B>, Error = Infallible> + Send + 'static,
    S::Future: Send + 'static,
    B: Body<Data = Bytes, Error = BoxError> + Send + 'static,
{
    type Body = B;
}

/// The stack for one connection.
pub(super) fn build(
    gateway: Arc<Gateway>,
    peer: SocketAddr,
    secure: bool,
    shutdown: Arc<Shutdown>,
) -> impl Stack {
    let hop = Arc::new(Hop::new(peer.ip(), secure, shutdown));
    ServiceBuilder::new()
        // Give the request an id, unless it has one.
        .layer(SetRequestHeaderLayer::if_not_present(X_REQUEST_ID.clone(), request_id::random))
        // Say whom it came from.
        .map_request(move |request| (Peer(peer), request))
        // Fix the policy that it will meet.
        .layer(SnapshotLayer::new(gateway))
        // Count and log whatever is answered below.
        .layer(ObserveLayer)
        // Answer a preflight, and let pages read whatever is answered below.
        .layer(CorsLayer)
        // Refuse a body that is declared too large, before anything is charged.
        .layer_fn(RefuseOversized)
        // Find its routes.
        .layer(RouteLayer)
        // The usage path has none.
        .map_request(unroute_usage)
        // Work out who the client is, and so which budgets pay.
        .layer(IdentifyLayer)
        // Charge them all or refuse, and add the limit headers.
        .layer(LimitLayer)
        // Answer the usage path.
        .layer(UsageLayer)
        // Send it to its upstream.
        .service_fn(move |request| forward(request, &hop))
}
