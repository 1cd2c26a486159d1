//! The limiting layers in someone else's server.

use std::net::SocketAddr;

use axum::Router;
use axum::extract::{ConnectInfo, Extension, Request};
use axum::routing;
use tokio::net::TcpListener;
use tollgate::clock::{Clock, Micros, Span, VirtualClock};
use tollgate::config::{self, Overrides};
use tollgate::gateway::Gateway;
use tollgate::middleware::{Context, IdentifyLayer, LimitLayer, Peer, RouteLayer, SnapshotLayer};
use tower::ServiceBuilder;

use crate::support::get;

const POLICY: &str = "limits: {api: 2/min}\nroutes: [{match: /whoami, limits: api}]";

async fn gateway(clock: Clock) -> std::sync::Arc<Gateway> {
    let config = config::from_str(POLICY, "policy.yaml", &Overrides::default()).unwrap();
    Gateway::start(config, clock).await.unwrap()
}

fn api() -> Router {
    let whoami = async |context: Extension<Context>| context.client.address.to_string();
    Router::new().route("/whoami", routing::get(whoami))
}

fn name_peer(mut request: Request) -> Request {
    if let Some(&ConnectInfo(address)) = request.extensions().get() {
        request.extensions_mut().insert(Peer(address));
    }
    request
}

async fn serve(app: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let service = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, service).into_future());
    address
}

#[tokio::test]
async fn the_layers_limit_an_axum_router() {
    let clock = VirtualClock::starting_at(Micros(1_800_000_000_000_000));
    let gateway = gateway(Clock::Virtual(clock.clone())).await;
    let limits = ServiceBuilder::new()
        .map_request(name_peer)
        .layer(SnapshotLayer::new(gateway))
        .layer(RouteLayer)
        .layer(IdentifyLayer)
        .layer(LimitLayer);
    let server = serve(api().layer(limits)).await;

    for remaining in [1, 0] {
        let reply = get("/whoami").send(server).await;
        assert_eq!((reply.status, reply.text()), (200, "127.0.0.1"));
        assert_eq!(reply.number("x-ratelimit-remaining"), remaining);
    }
    let refusal = get("/whoami").send(server).await;
    assert_eq!((refusal.status, refusal.number("retry-after")), (429, 60));
    assert_eq!(refusal.json()["violated-policies"][0], "api");
    assert_eq!(get("/whoami").source("127.0.0.2").send(server).await.text(), "127.0.0.2");

    clock.advance(Span::secs(60));
    assert_eq!(get("/whoami").send(server).await.status, 200);
}

#[tokio::test]
async fn a_stack_with_a_part_missing_says_so_and_admits_nothing() {
    let gateway = gateway(Clock::System).await;
    let (snapshot, limit) = (SnapshotLayer::new(gateway), LimitLayer);
    let limited = || api().layer(limit);
    let outermost = || ServiceBuilder::new().map_request(name_peer).layer(snapshot.clone());
    for (missing, app) in [
        ("Peer", limited().layer((snapshot.clone(), RouteLayer, IdentifyLayer))),
        ("SnapshotLayer", limited().layer((RouteLayer, IdentifyLayer))),
        ("RouteLayer", limited().layer(outermost().layer(IdentifyLayer))),
        ("IdentifyLayer", limited().layer(outermost().layer(RouteLayer))),
    ] {
        let reply = get("/whoami").send(serve(app).await).await;
        assert_eq!(reply.status, 500, "{missing}");
        assert!(reply.text().contains(missing), "{missing}: {}", reply.text());
    }
}
