//! What pages on other origins may read.

use http::Response;

use super::gateway;
use crate::support::{Call, Reply, ReservedPort, Upstream, get, post};

const APP: &str = "https://app.example.com";
const LISTED: &str = "cors: {origins: 'https://App.example.com:443/', credentials: true}";
const ONE: &str = "limits: {api: 1/h}\nalways: api";

fn preflight(origin: &str) -> Call {
    Call::new("OPTIONS", "/")
        .header("origin", origin)
        .header("access-control-request-method", "PUT")
        .header("access-control-request-headers", "authorization,x-api-key")
}

fn allowed(reply: &Reply) -> Option<&str> {
    reply.header("access-control-allow-origin")
}

fn exposed(reply: &Reply) -> Vec<&str> {
    reply.header("access-control-expose-headers").unwrap().split(", ").collect()
}

fn upstream_with_cors() -> Upstream {
    Upstream::start(|_| async {
        let response = Response::builder()
            .header("access-control-allow-origin", "*")
            .header("access-control-expose-headers", "ETag,Retry-After")
            .header("vary", "Accept");
        response.body(String::new()).unwrap()
    })
}

#[tokio::test]
async fn preflights_are_answered_and_cost_nothing() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, &format!("{LISTED}\n{ONE}"));
    for _ in 0..3 {
        let reply = gateway.send(preflight(APP)).await;
        assert_eq!((reply.status, allowed(&reply)), (204, Some(APP)));
        assert_eq!(reply.header("access-control-allow-methods"), Some("PUT"));
        assert_eq!(reply.header("access-control-allow-headers"), Some("authorization,x-api-key"));
        assert_eq!(reply.header("access-control-allow-credentials"), Some("true"));
    }
    let foreign = gateway.send(preflight("https://other.example.com")).await;
    assert_eq!((foreign.status, allowed(&foreign), upstream.count()), (403, None, 0));

    let plain = Call::new("OPTIONS", "/").header("origin", APP);
    assert_eq!((gateway.send(plain.clone()).await.status, upstream.count()), (200, 1));
    assert_eq!(gateway.send(plain).await.status, 429);
}

#[tokio::test]
async fn a_page_can_read_every_answer_of_the_gateway() {
    let (upstream, closed) = (Upstream::echo(), ReservedPort::new());
    let rules = format!(
        "{LISTED}
server: {{max_body_size: 4B}}
refusal: {{headers: {{X-Docs: /limits}}}}
limits: {{none: 0/s, keyed: {{by: bearer, rate: 1/s, missing: reject}}}}
routes:
  - {{match: /none, limits: none}}
  - {{match: /keyed, limits: keyed}}
  - {{match: /down, upstream: 'http://{}'}}",
        closed.address()
    );
    let gateway = gateway(&upstream, &rules);
    for (call, status, readable) in [
        (get("/none"), 429, "ratelimit"),
        (get("/none"), 429, "x-docs"),
        (get("/a/..;/b"), 400, "retry-after"),
        (get("/keyed"), 401, "www-authenticate"),
        (post("/").body("too long"), 413, "retry-after"),
        (get("/down"), 502, "retry-after"),
    ] {
        let reply = gateway.send(call.header("origin", APP)).await;
        assert_eq!((reply.status, allowed(&reply)), (status, Some(APP)));
        assert!(exposed(&reply).contains(&readable), "{reply:?}");
    }
}

#[tokio::test]
async fn the_policy_replaces_the_upstreams_cors_headers() {
    let upstream = upstream_with_cors();
    let gateway = gateway(&upstream, "cors: {origins: 'https://*.example.com'}");
    for (origin, is_listed) in [
        (APP, true),
        ("https://a.b.example.com", true),
        ("https://example.com", false),
        ("https://badexample.com", false),
        ("https://app.example.com.example.org", false),
        ("https://app.example.com:8443", false),
        ("http://app.example.com", false),
        ("null", false),
    ] {
        let reply = gateway.send(get("/").header("origin", origin)).await;
        assert_eq!(allowed(&reply), is_listed.then_some(origin));
        assert_eq!(reply.header("vary"), Some("Accept, Origin"));
    }
}

#[tokio::test]
async fn an_open_api_gives_everyone_the_same_answer() {
    let upstream = Upstream::echo();
    let reply = gateway(&upstream, "cors: {origins: '*'}").get("/").await;
    assert_eq!((allowed(&reply), reply.header("vary")), (Some("*"), None));
}

#[tokio::test]
async fn without_cors_the_limit_headers_join_those_that_the_upstream_exposes() {
    let (with, without) = (upstream_with_cors(), Upstream::echo());
    let reply = gateway(&with, &format!("headers: ietf\n{ONE}")).get("/").await;
    assert_eq!(exposed(&reply), ["ETag", "Retry-After", "ratelimit-policy", "ratelimit"]);
    let reply = gateway(&without, ONE).send(get("/").header("origin", APP)).await;
    assert_eq!(reply.header("access-control-expose-headers"), None);
}
