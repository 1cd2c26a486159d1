//! What the layers know of a request, and the outermost layer, which starts that record.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::task::{self, Poll};

use axum::extract::ConnectInfo;
use bytes::Bytes;
use http::{Extensions, Request, Response, StatusCode};
use tower::{Layer, Service};

use super::observe::Record;
use super::{Checked, pass};
use crate::clock::Span;
use crate::gateway::{Gateway, Snapshot};
use crate::identity::Client;
use crate::limit::Charges;
use crate::policy::{Route, Routing};
use crate::problem::Problem;
use crate::upstream::Upstream;

/// The other end of a request's connection, as a request extension.
///
/// It is for a server that gives requests no `ConnectInfo<SocketAddr>`, as axum's does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer(pub SocketAddr);

/// Stands in where the policy has no use for an address.
const NOBODY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

fn find_peer(extensions: &Extensions) -> Option<SocketAddr> {
    let connected = extensions.get().map(|&ConnectInfo(address)| address);
    connected.or_else(|| extensions.get().map(|&Peer(address)| address))
}

/// The one request extension of these layers. Each fills in its part.
#[derive(Clone, Debug)]
pub struct Context {
    pub snapshot: Arc<Snapshot>,
    pub peer: SocketAddr,
    /// Set by [`RouteLayer`](super::RouteLayer).
    pub routing: Routing,
    /// Set by [`IdentifyLayer`](super::IdentifyLayer). Until then it is the peer, untrusted.
    pub client: Client,
    /// Set by [`IdentifyLayer`](super::IdentifyLayer), and taken by the limit layer.
    pub charges: Charges,
    /// Set by [`IdentifyLayer`](super::IdentifyLayer) on the policy's `usage_path`: all budgets
    /// whose identity the request supplies.
    pub budgets: Option<Box<Charges>>,
    /// Set by [`ObserveLayer`](super::ObserveLayer), where anybody watches.
    pub(super) record: Option<Arc<Record>>,
    pub(super) is_routed: bool,
    pub(super) is_identified: bool,
}

impl Context {
    fn new(snapshot: Arc<Snapshot>, Peer(peer): Peer) -> Self {
        Self {
            snapshot,
            peer,
            routing: Routing::default(),
            client: Client { address: peer.ip().to_canonical(), via_trusted_peer: false },
            charges: Charges::new(),
            budgets: None,
            record: None,
            is_routed: false,
            is_identified: false,
        }
    }

    /// The context of a request that has passed [`SnapshotLayer`].
    pub fn of<B>(request: &Request<B>) -> Result<&Self, Problem> {
        request.extensions().get().ok_or_else(|| misplaced("SnapshotLayer"))
    }

    pub fn of_mut<B>(request: &mut Request<B>) -> Result<&mut Self, Problem> {
        request.extensions_mut().get_mut().ok_or_else(|| misplaced("SnapshotLayer"))
    }

    /// Takes the charges. A request that was never identified must not pass as one without any.
    pub fn take_charges(&mut self) -> Result<Charges, Problem> {
        let charges = self.is_identified.then(|| std::mem::take(&mut self.charges));
        charges.ok_or_else(|| misplaced("IdentifyLayer"))
    }

    /// The route that says where the request goes.
    pub fn route(&self) -> Option<&Route> {
        self.snapshot.policy.chosen_route(&self.routing)
    }

    /// The route's upstream, or else the default one.
    pub fn upstream(&self) -> Option<&Upstream> {
        Some(self.snapshot.upstreams.get(self.snapshot.policy.upstream(&self.routing)?.0)?)
    }

    /// The route's time-out, which replaces its upstream's.
    pub fn timeout(&self) -> Option<Span> {
        self.route()?.timeout
    }
}

pub(super) fn misplaced(layer: &str) -> Problem {
    let detail = format!("The request did not pass tollgate's {layer} first.");
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
}

/// Gives each request a [`Context`] with the gateway's current snapshot.
#[derive(Clone)]
pub struct SnapshotLayer {
    gateway: Arc<Gateway>,
    pub find_peer: fn(&Extensions) -> Option<SocketAddr>,
}

impl SnapshotLayer {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self { gateway, find_peer }
    }
}

impl<S> Layer<S> for SnapshotLayer {
    type Service = WithSnapshot<S>;

    fn layer(&self, inner: S) -> WithSnapshot<S> {
        WithSnapshot { inner, layer: self.clone() }
    }
}

/// The service that [`SnapshotLayer`] makes.
#[derive(Clone)]
pub struct WithSnapshot<S> {
    inner: S,
    layer: SnapshotLayer,
}

/// For a server that knows the peer, and so spares the request an extension.
impl<S, B> Service<(Peer, Request<B>)> for WithSnapshot<S>
where
    S: Service<Request<B>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, (peer, mut request): (Peer, Request<B>)) -> S::Future {
        request.extensions_mut().insert(Context::new(self.layer.gateway.snapshot(), peer));
        self.inner.call(request)
    }
}

impl<S, B, R> Service<Request<B>> for WithSnapshot<S>
where
    S: Service<Request<B>, Response = Response<R>>,
    R: From<Bytes>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Checked<S::Future>;

    fn poll_ready(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        const DETAIL: &str = "The policy needs the client's address, and the request has none. Serve \
            with into_make_service_with_connect_info::<SocketAddr>(), or add a tollgate::Peer.";
        let snapshot = self.layer.gateway.snapshot();
        let can_do_without =
            || !snapshot.policy.reads_address() && snapshot.trust.proxies.is_empty();
        let peer = (self.layer.find_peer)(request.extensions());
        let check = match peer.or_else(|| can_do_without().then_some(NOBODY)) {
            Some(peer) => {
                request.extensions_mut().insert(Context::new(snapshot, Peer(peer)));
                Ok(())
            }
            None => Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, DETAIL)),
        };
        pass(&mut self.inner, request, check)
    }
}
