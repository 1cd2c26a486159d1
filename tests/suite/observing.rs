//! Metrics, the lists of clients and the log, as a running gateway gives them.

mod access_log;
mod stuck_logs;

use std::fs;
use std::time::Instant;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::Response;
use http_body_util::Full;
use serde_json::{Value, json};

use crate::support::{Call, Gateway, Raw, Redis, Signal, Upstream, eventually, get, post};

fn policy(upstream: &Upstream, rest: &str) -> String {
    format!("upstream: {}\nadmin: 127.0.0.1:0\n{rest}", upstream.url())
}

/// An upstream that never answers.
fn silent() -> Upstream {
    Upstream::start(|_| std::future::pending::<Response<Full<bytes::Bytes>>>())
}

async fn requests(gateway: &Gateway, route: &str, status: u16) -> Option<u64> {
    let series = format!(r#"tollgate_requests_total{{route="{route}",status="{status}"}}"#);
    gateway.metric(&series).await
}

async fn decisions(gateway: &Gateway, limit: &str, outcome: &str) -> Option<u64> {
    let series = format!(r#"tollgate_decisions_total{{limit="{limit}",outcome="{outcome}"}}"#);
    gateway.metric(&series).await
}

async fn first_limit(gateway: &Gateway) -> Value {
    gateway.admin(get("/api/limits")).await.json()["limits"][0].take()
}

fn rows(list: &Value) -> Value {
    list.as_array().unwrap().iter().map(|row| json!([row["label"], row["count"]])).collect()
}

#[tokio::test]
async fn every_layers_answer_is_counted_under_its_route() {
    let upstream = Upstream::echo();
    let rest = r#"
server: {max_body_size: 1KiB}
cors: {origins: "https://app.example.com"}
limits: {keyed: {by: header.X-Key, rate: 1/h, missing: reject}}
routes:
  - {match: /keyed, name: beta, when: {header.X-Beta: "*"}}
  - {match: /keyed, name: 'the "keyed"', limits: keyed}
"#;
    let gateway = Gateway::start(&policy(&upstream, rest));
    let preflight = Call::new("OPTIONS", "/")
        .header("Origin", "https://app.example.com")
        .header("Access-Control-Request-Method", "PUT");
    let keyed = get("/keyed").header("X-Key", "k");
    for (call, route, status) in [
        (get("/elsewhere"), "(none)", 200),
        (preflight, "(none)", 204),
        (post("/").body(vec![0; 2000]), "(none)", 413),
        (get("/a/..;/b"), "(none)", 400),
        (get("/keyed").header("X-Beta", "1"), "beta", 200),
        (get("/keyed"), r#"the \"keyed\""#, 401),
        (keyed.clone(), r#"the \"keyed\""#, 200),
        (keyed, r#"the \"keyed\""#, 429),
    ] {
        assert_eq!(gateway.send(call).await.status, status);
        assert_eq!(requests(&gateway, route, status).await, Some(1), "{route} {status}");
    }
    assert_eq!(gateway.metric("tollgate_request_duration_seconds_count").await, Some(8));
}

#[tokio::test]
async fn a_hang_up_is_499() {
    let upstream = silent();
    let gateway = Gateway::start(&policy(&upstream, ""));
    let mut client = Raw::connect(gateway.address()).await;
    client.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
    eventually("the request", async || upstream.count() == 1).await;
    drop(client);
    eventually("a 499", async || requests(&gateway, "(none)", 499).await == Some(1)).await;
}

#[tokio::test]
async fn only_the_refusing_limit_rules_on_a_refused_request() {
    let upstream = Upstream::echo();
    let rest = "always: [wide, tight, flag, trial]\nlimits: {wide: 100/h, tight: 3/h, \
        flag: {rate: 1/h, on_limit: flag}, trial: {rate: 2/h, on_limit: shadow}}";
    let gateway = Gateway::start(&policy(&upstream, rest));
    for _ in 0..5 {
        gateway.get("/").await;
    }
    for (limit, outcome, count) in [
        ("wide", "allowed", 3),
        ("wide", "refused", 0),
        ("tight", "allowed", 3),
        ("tight", "refused", 2),
        ("flag", "flagged", 2),
        ("trial", "allowed", 2),
        ("trial", "shadowed", 1),
    ] {
        assert_eq!(decisions(&gateway, limit, outcome).await, Some(count), "{limit} {outcome}");
    }
}

#[tokio::test]
async fn a_refusal_before_the_body_is_read_is_counted_and_named() {
    let upstream = Upstream::echo();
    let rest = "trusted_proxies: 127.0.0.1\nalways: [flood, login]\n\
        limits: {flood: 1/h, login: {by: body.email, rate: 9/h}}";
    let gateway = Gateway::start(&policy(&upstream, rest));
    let call = post("/").header("X-Forwarded-For", "203.0.113.9").body(r#"{"email": "a"}"#);
    assert_eq!(gateway.send(call.clone()).await.status, 200);
    assert_eq!(gateway.send(call).await.status, 429);
    assert_eq!(decisions(&gateway, "flood", "refused").await, Some(1));
    assert_eq!(rows(&first_limit(&gateway).await["most_refused"]), json!([["ip=203.0.113.9", 1]]));
}

#[tokio::test]
async fn figures_follow_their_names_over_a_reload() {
    let upstream = Upstream::echo();
    let with = |limits: &str, always: &str| {
        policy(&upstream, &format!("limits: {{{limits}}}\nalways: [{always}]"))
    };
    let gateway = Gateway::start(&with("gone: 9/h, kept: 9/h", "gone, kept"));
    let reload = |text: &str| {
        fs::write(gateway.folder().join("tollgate.yaml"), text).unwrap();
        gateway.signal(Signal::HUP);
    };
    gateway.get("/").await;
    reload(&with("kept: 5/h, new: 9/h", "kept, new"));
    gateway.wait_for_log("policy reloaded");
    gateway.get("/").await;
    for (limit, count) in [("gone", None), ("kept", Some(2)), ("new", Some(1))] {
        assert_eq!(decisions(&gateway, limit, "allowed").await, count, "{limit}");
    }
    assert_eq!(requests(&gateway, "(none)", 200).await, Some(2));
    assert_eq!(gateway.metric("tollgate_last_reload_successful").await, Some(1));

    reload("limits: [");
    gateway.wait_for_log("policy not reloaded");
    assert_eq!(gateway.metric("tollgate_last_reload_successful").await, Some(0));
    assert!(gateway.metric(r#"tollgate_reloads_total{outcome="failed"}"#).await >= Some(1));
}

#[tokio::test]
async fn one_refusal_shows_at_once_and_then_in_the_history() {
    let upstream = Upstream::echo();
    let gateway = Gateway::start(&policy(&upstream, "limits: {api: 2/h}\nalways: api"));
    for source in ["127.0.0.2", "127.0.0.3", "127.0.0.3", "127.0.0.3"] {
        gateway.send(get("/").source(source)).await;
    }
    let limit = first_limit(&gateway).await;
    assert_eq!(rows(&limit["heaviest"]), json!([["ip=127.0.0.3", 3], ["ip=127.0.0.2", 1]]));
    assert_eq!(rows(&limit["most_refused"]), json!([["ip=127.0.0.3", 1]]));
    eventually("the history", async || {
        let limit = first_limit(&gateway).await;
        let points = || limit["history"].as_array().unwrap().iter();
        let sum = |key| points().map(|point| point[key].as_u64().unwrap()).sum::<u64>();
        (sum("allowed"), sum("refused")) == (3, 1)
    })
    .await;
}

#[tokio::test]
async fn refusals_are_logged_once_a_second() {
    let upstream = Upstream::echo();
    let rest = "limits: {api: 1/h}\nroutes: {match: /*, name: all, limits: api}";
    let gateway = Gateway::start(&format!("upstream: {}\n{rest}", upstream.url()));
    let (mut client, began) = (gateway.connect().await, Instant::now());
    for _ in 0..100 {
        client.get("/").await;
    }
    let line: Value = serde_json::from_str(&gateway.wait_for_log("request refused")).unwrap();
    assert_eq!([&line["limit"], &line["route"], &line["client"]], ["api", "all", "ip=127.0.0.1"]);
    let lines = gateway.log().matches("request refused").count();
    assert!(lines as u64 <= began.elapsed().as_secs() + 1);
}

#[tokio::test]
async fn no_secret_shows_anywhere() {
    let (upstream, redis) = (Upstream::echo(), Redis::start());
    let rest = format!(
        "store: {}\naccess_log: stdout\nalways: [key, token, query, cookie, login]\nlimits:
  key: {{by: header.X-Api-Key, rate: 1/h, on_limit: flag}}
  token: {{by: bearer, rate: 1/h, on_limit: shadow}}
  query: {{by: query.key, rate: 2/h}}
  cookie: {{by: cookie.session, rate: 2/h}}
  login: {{by: [ip, body.password], rate: 2/h, ban: 1h}}",
        redis.patient_store()
    );
    let mut gateway =
        Gateway::with_policy(&policy(&upstream, &rest)).env("RUST_LOG", "tollgate=trace").start();
    let call = post("/a;jsessionid=hunter2/b?key=hunter2&hunter2")
        .header("X-Api-Key", "key-hunter2-hunter2-hunter2-hunter2")
        .header("Authorization", "Bearer hunter2")
        .header("Cookie", "session=hunter2")
        .body(r#"{"password": "hunter2"}"#);
    for status in [200, 200, 429] {
        assert_eq!(gateway.send(call.clone()).await.status, status);
    }
    assert!(gateway.metric("tollgate_store_duration_seconds_count").await >= Some(3));

    let mut shown = redis.keys();
    assert!(!shown.is_empty());
    for key in redis.keys() {
        shown.push(redis::cmd("DUMP").arg(key).query(&mut redis.connection()).unwrap());
    }
    for path in ["/metrics", "/api/limits", "/api/status"] {
        shown.push(gateway.admin(get(path)).await.body.into());
    }
    for limit in gateway.admin(get("/api/limits")).await.json()["limits"].as_array().unwrap() {
        let handle = limit["heaviest"][0]["handle"].as_str().unwrap();
        shown.push(URL_SAFE_NO_PAD.decode(handle).unwrap());
    }
    gateway.signal(Signal::TERM);
    gateway.wait_for_exit();
    gateway.wait_for_log(r#""status":429"#);
    shown.push(gateway.log().into());
    for text in shown.iter().map(|bytes| String::from_utf8_lossy(bytes)) {
        assert!(!text.contains("hunter2"), "{text}");
    }
}
