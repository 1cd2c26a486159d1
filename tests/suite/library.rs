//! The limiter as a layer in someone else's server.

use std::convert::Infallible;
use std::fs;
use std::net::SocketAddr;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::middleware::map_request;
use bytes::Bytes;
use http::Response;
use http_body_util::Empty;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;
use tokio::net::TcpListener;
use tollgate::{Limiter, Peer, Verified};
use tower::util::Oneshot;
use tower::{Layer, Service, ServiceExt, service_fn};

use crate::support::{Call, Gateway, Redis, Upstream, eventually, get, post};

const BY_ADDRESS: &str = "limits: {api: 2/h}\nalways: api\n";

/// Echoes the body, and takes `X-Session` for a signed-in user.
fn app(limiter: &Limiter) -> Router {
    let authenticate = async |mut request: Request| {
        if let Some(user) = request.headers().get("x-session") {
            let user = Verified::new("user", user.to_str().unwrap().to_owned());
            request.extensions_mut().insert(user);
        }
        request
    };
    let echo = Router::new().fallback(async |body: String| body);
    echo.layer(limiter.clone()).layer(map_request(authenticate))
}

async fn serve(app: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let service = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, service).into_future());
    address
}

async fn start(policy: &str) -> SocketAddr {
    serve(app(&Limiter::from_yaml(policy).await.unwrap())).await
}

#[tokio::test]
async fn one_layer_limits_and_answers_preflights_and_the_usage_path() {
    let server = start(
        "limits: {api: 2/h}\nroutes: {match: /*, limits: api}\nusage_path: /usage\n\
         cors: {origins: 'https://app.example.com'}",
    )
    .await;
    let from_page = |call: Call| call.header("Origin", "https://app.example.com");
    let preflight = Call::new("OPTIONS", "/").header("Access-Control-Request-Method", "PUT");
    assert_eq!(from_page(preflight).send(server).await.status, 204);
    for remaining in [1, 0] {
        assert_eq!(get("/").send(server).await.number("x-ratelimit-remaining"), remaining);
        let usage = get("/usage").send(server).await.json();
        assert_eq!(usage["limits"]["api"]["remaining"], remaining);
    }
    let refusal = from_page(get("/")).send(server).await;
    assert_eq!(refusal.json()["violated-policies"][0], "api");
    assert_eq!(refusal.header("access-control-allow-origin"), Some("https://app.example.com"));
    assert_eq!(get("/").source("127.0.0.2").send(server).await.status, 200);
}

#[tokio::test]
async fn a_body_that_was_read_reaches_the_handler() {
    let server = start("limits: {login: {by: body.email, rate: 1/h}}\nalways: login").await;
    let login = post("/").body(r#"{"email":"a"}"#);
    assert_eq!(login.clone().send(server).await.text(), r#"{"email":"a"}"#);
    assert_eq!(login.send(server).await.status, 429);
}

#[tokio::test]
async fn the_applications_user_can_choose_a_plan() {
    let server = start(
        "plans: {staff: {app.user: ada}}\nalways: api\n\
         limits: {api: {by: app.user, rate: 1/h, missing: reject, plans: {staff: 9/h}}}",
    )
    .await;
    for (user, quota) in [("ada", 9), ("bob", 1)] {
        let reply = get("/").header("X-Session", user).send(server).await;
        assert_eq!((reply.status, reply.number("x-ratelimit-limit")), (200, quota));
    }
    assert_eq!(get("/").send(server).await.status, 401);
}

#[tokio::test]
async fn a_user_has_one_budget_in_the_application_and_at_a_gateway() {
    let (redis, upstream) = (Redis::start(), Upstream::echo());
    let policy = format!(
        "upstream: {}\nstore: {}\njwt: {{secret: sesame}}\n\
         trusted_proxies: 127.0.0.1\ntrusted_headers: X-User\n\
         identities: {{user: app.user or jwt.sub or header.X-User or header.X-Said}}\n\
         limits: {{api: {{by: user, rate: 3/h}}}}\nalways: api",
        upstream.url(),
        redis.patient_store()
    );
    let (gateway, server) = (Gateway::start(&policy), start(&policy).await);
    let key = EncodingKey::from_secret(b"sesame").unwrap();
    let token = jsonwebtoken::encode(&Header::default(), &json!({"sub": "ada"}), &key).unwrap();
    for (header, value, to, status, remaining) in [
        ("X-Session", "ada", server, 200, 2),
        ("Authorization", &format!("Bearer {token}"), gateway.address(), 200, 1),
        ("X-User", "ada", gateway.address(), 200, 0),
        ("X-Session", "ada", server, 429, 0),
        // What a client merely says has a budget apart.
        ("X-Said", "ada", server, 200, 2),
    ] {
        let reply = get("/").header(header, value).send(to).await;
        assert_eq!((reply.status, reply.number("x-ratelimit-remaining")), (status, remaining));
    }
    assert_eq!(upstream.count(), 2);
}

#[tokio::test]
async fn a_request_needs_a_peer_only_where_the_policy_needs_an_address() {
    let by_user = "always: api\nlimits: {api: {by: app.user, rate: 1/h, missing: skip}}\n";
    for (policy, status) in [
        (BY_ADDRESS, 500),
        (&by_user.replace("skip", "ip"), 500),
        (&format!("{by_user}deny: {{ip: 10.0.0.1}}"), 500),
        (&format!("{by_user}trusted_proxies: private"), 500),
        (by_user, 200),
        ("always: api\nlimits: {api: {by: global, rate: 9/h}}", 200),
    ] {
        let app = app(&Limiter::from_yaml(policy).await.unwrap());
        let mut request = Request::new(Body::empty());
        assert_eq!(
            app.clone().oneshot(Request::new(Body::empty())).await.unwrap().status(),
            status
        );
        request.extensions_mut().insert(Peer(([127, 0, 0, 1], 1).into()));
        assert_eq!(app.oneshot(request).await.unwrap().status(), 200, "{policy}");
    }
}

/// As with tonic, the address is in the server's own extension, and its body cannot hold a refusal.
#[tokio::test]
async fn another_servers_service_gets_grpc_refusals() {
    let limiter = Limiter::from_yaml(BY_ADDRESS).await.unwrap();
    // Both spell out the request's type. Inferring it through the layers takes the compiler minutes.
    fn send<S: Service<http::Request<Body>>>(
        service: S,
        call: http::Request<Body>,
    ) -> Oneshot<S, http::Request<Body>> {
        service.oneshot(call)
    }
    let answer = |_: http::Request<tollgate::identity::ReadAhead<Body>>| {
        std::future::ready(Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new())))
    };
    let limiter = limiter.peer_from(|request| request.get::<SocketAddr>().copied());
    let service = limiter.layer(service_fn(answer));
    for (host, status) in [(1, None), (1, None), (1, Some("8")), (2, None)] {
        let call = http::Request::post("/a.B/C").header("content-type", "application/grpc");
        let call = call.extension(SocketAddr::from(([127, 0, 0, host], 1)));
        let reply = send(service.clone(), call.body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(reply.headers().get("grpc-status").map(|code| code.to_str().unwrap()), status);
    }
}

#[tokio::test]
async fn a_file_is_watched_and_its_admin_and_access_log_work() {
    let (folder, upstream) = (tempfile::tempdir().unwrap(), Upstream::echo());
    let path = folder.path().join("policy.yaml");
    let write = |quota: u16| {
        let policy = format!(
            "listen: {quota}\nupstream: {{servers: '{}', health: /up}}\nadmin: 127.0.0.1:0\n\
             access_log: access.log\nlimits: {{api: {quota}/h}}\nalways: api",
            upstream.url()
        );
        fs::write(&path, policy).unwrap();
    };
    write(1);
    let limiter = Limiter::from_file(&path).await.unwrap();
    let (server, admin) = (serve(app(&limiter)).await, limiter.admin_address().unwrap());
    assert_eq!(get("/first").send(server).await.status, 200);
    let metrics = get("/metrics").send(admin).await;
    assert!(metrics.text().contains(r#"{limit="api",outcome="allowed"} 1"#));

    write(2);
    eventually("the new rate", async || get("/").send(server).await.status == 200).await;
    limiter.stop().await;
    assert!(fs::read_to_string(folder.path().join("access.log")).unwrap().contains("/first"));
    assert_eq!(upstream.connections(), 0);
}

#[tokio::test]
async fn stopping_frees_a_lock_that_is_still_held() {
    let redis = Redis::start();
    let store = redis.patient_store();
    let policy =
        format!("store: {store}\nlimits: {{one: {{by: global, concurrent: 1}}}}\nalways: one");
    let (limiter, other) = (Limiter::from_yaml(&policy).await.unwrap(), start(&policy).await);
    let _unread = app(&limiter).oneshot(Request::new(Body::from("held"))).await.unwrap();
    assert_eq!(get("/").send(other).await.status, 429);
    limiter.stop().await;
    assert_eq!(get("/").send(other).await.status, 200);
}

#[tokio::test]
async fn what_cannot_be_honoured_stops_the_start() {
    for (rest, says) in [
        ("alwys: api", "did you mean `always`?"),
        ("server: {max_body_size: 1MB}", "cannot enforce `server.max_body_size`"),
        ("access_log: no/such/folder.log", "cannot open the access log"),
    ] {
        let error = Limiter::from_yaml(&format!("{BY_ADDRESS}{rest}")).await.unwrap_err();
        assert!(format!("{error:?}").contains(says), "{error}");
    }
}
