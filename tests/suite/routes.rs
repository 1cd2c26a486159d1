//! Which limits a request meets, however it spells its path, and where it goes.

use crate::conditions::left;
use crate::support::{Call, Gateway, Upstream, get, post, raw};

fn start(upstream: &Upstream, policy: &str) -> Gateway {
    Gateway::start(&format!("upstream: {}\n{policy}", upstream.url()))
}

#[tokio::test]
async fn no_spelling_of_a_path_dodges_its_limit() {
    let upstream = Upstream::echo();
    let gateway =
        start(&upstream, "limits: {login: 1/h}\nroutes: [{match: POST /login, limits: login}]");
    assert_eq!(gateway.send(post("/login")).await.status, 200);
    for target in [
        "/login/",
        "//login",
        "/LOGIN",
        "/%6cogin",
        "/x/../login",
        "/x/%2e%2E/login",
        "/login;a=1",
        "/%2Flogin",
        "/login?a=1",
        "http://host/login",
    ] {
        assert_eq!(gateway.send(post(target)).await.status, 429, "{target}");
    }
    assert_eq!(gateway.send(Call::new("post", "/login")).await.status, 429);
    assert_eq!(gateway.send(post("/login.json")).await.status, 200);
    assert_eq!(gateway.get("/login").await.status, 200);
}

#[tokio::test]
async fn dot_segments_do_not_lead_out_of_a_limit() {
    let upstream = Upstream::echo();
    let policy = "
limits: {search: 9/h}
routes:
  - match: /health
  - {match: /search/*, limits: search}";
    let gateway = start(&upstream, policy);
    for target in ["/search/..;/health", "/search/..%2Fhealth", "/search/..%5Chealth"] {
        assert_eq!(gateway.get(target).await.status, 400, "{target}");
    }
    assert_eq!(upstream.count(), 0);

    assert_eq!(left(&gateway.get("/search//../health").await), "search=8");
    assert_eq!(upstream.last().target, "/search/health");
    assert_eq!(left(&gateway.get("/search/../health?a=../%2e").await), "");
    assert_eq!(upstream.last().target, "/health?a=../%2e");
}

#[tokio::test]
async fn other_targets_reach_the_upstream_byte_for_byte() {
    let upstream = Upstream::echo();
    let policy =
        "limits: {api: {by: query.q, rate: 9/h}}\nroutes: [{match: /files/*, limits: api}]";
    let gateway = start(&upstream, policy);
    for target in ["/files/a%2Fb?q=a+b%20c", "//FILES/a;b=1/", "/files/%252e%252e/%ff?"] {
        assert_eq!(gateway.get(target).await.status, 200);
        assert_eq!(upstream.last().target, target);
    }
}

#[tokio::test]
async fn both_readings_are_charged_once_and_the_literal_one_picks_the_upstream() {
    let (main, other) = (Upstream::echo(), Upstream::echo());
    let policy = format!(
        "
limits: {{flood: 100/h, api: 100/h, export: 100/h}}
always: flood
routes:
  - match: /export
    limits: [export, api]
    cost: {{api: 5}}
    upstream: {}
  - {{match: /*, limits: [api, flood]}}",
        other.url()
    );
    let gateway = start(&main, &policy);
    assert_eq!(left(&gateway.get("/export").await), "flood=99 export=99 api=95");
    assert_eq!((main.count(), other.count()), (0, 1));
    assert_eq!(left(&gateway.get("/Export").await), "flood=98 api=90 export=98");
    assert_eq!((main.count(), other.count()), (1, 1));
}

#[tokio::test]
async fn a_path_parameter_is_one_client_in_every_spelling() {
    let upstream = Upstream::echo();
    let policy = "
limits: {user: {by: path.id, rate: 1/h}}
routes:
  - {match: '/users/{id}', limits: user}
  - {match: /*, limits: user}";
    let gateway = start(&upstream, policy);
    assert_eq!(gateway.get("/users/a").await.status, 200);
    for target in ["/users/%61", "/users/a/", "//USERS/a;v=2", "/users/a%2F", "/users/b/../a"] {
        assert_eq!(gateway.get(target).await.status, 429, "{target}");
    }
    assert_eq!(gateway.get("/users/b").await.status, 200);
}

#[tokio::test]
async fn a_limit_can_count_by_what_was_matched() {
    let upstream = Upstream::echo();
    let policy = "
limits:
  route: {by: route, rate: 9/h}
  path: {by: path, rate: 9/h}
  method: {by: method, rate: 9/h}
  host: {by: host, rate: 9/h}
always: [route, path, method, host]
routes: [{match: /a}, {match: /*}]";
    let gateway = start(&upstream, policy);
    for (call, host, expected) in [
        (get("/a"), "x.test", "route=8 path=8 method=8 host=8"),
        (get("/A/"), "X.test.:80", "route=7 path=7 method=7 host=7"),
        (post("/b"), "y.test", "route=8 path=8 method=8 host=8"),
        (post("/c"), "y.test", "route=7 path=8 method=7 host=7"),
    ] {
        assert_eq!(left(&gateway.send(call.header("host", host)).await), expected);
    }
}

#[tokio::test]
async fn the_host_that_was_matched_is_the_host_that_is_forwarded() {
    let upstream = Upstream::echo();
    let gateway =
        start(&upstream, "limits: {api: 9/h}\nroutes: [{match: api.test/*, limits: api}]");
    assert_eq!(left(&gateway.send(get("/").header("host", "API.test.:8080")).await), "api=8");

    let reply = gateway.send(get("http://www.test/").header("host", "api.test")).await;
    assert_eq!(left(&reply), "");
    assert_eq!(upstream.last().header("host"), Some("www.test"));

    let two = "GET / HTTP/1.1\r\nHost: www.test\r\nHost: api.test\r\nConnection: close\r\n\r\n";
    assert!(raw(gateway.address(), two).await.starts_with("HTTP/1.1 400"));
}

#[tokio::test]
async fn without_a_route_or_a_default_upstream_a_request_meets_always_and_gets_404() {
    let upstream = Upstream::echo();
    let routes = format!("routes: [{{match: /a, upstream: '{}'}}]", upstream.url());
    let gateway = Gateway::start(&format!("limits: {{api: 2/h}}\nalways: api\n{routes}"));
    assert_eq!(gateway.get("/a").await.status, 200);
    assert_eq!(gateway.get("/b").await.status, 404);
    assert_eq!(gateway.get("/b").await.status, 429);
}
