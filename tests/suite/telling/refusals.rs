//! Refusals in the operator's words and in the gateway's, and a limit's own `headers`.

use http::Response;

use super::gateway;
use crate::support::{Reply, Upstream, eventually, get, post};

fn detail(reply: &Reply) -> String {
    reply.json()["detail"].as_str().unwrap().to_owned()
}

const WORDED: &str = r#"
refusal:
  headers: {X-Docs: /limits, X-Wait: "{retry_after}s"}
  body: '{"wait": {retry_after}}'
  content_type: application/json
limits:
  short: {rate: 1/min, refusal: {status: 418}}
  long: {rate: 1/h, refusal: {status: 503, body: "Back in {retry_after} s", headers: {X-Docs: /long}}}
  closed: 0/min
routes:
  - {match: /short, limits: short}
  - {match: /both, limits: [short, long]}
  - {match: /closed, limits: closed}
"#;

#[tokio::test]
async fn the_longest_wait_words_the_refusal_and_inherits_the_rest() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, WORDED);
    assert_eq!(gateway.get("/both").await.status, 200);

    let long = gateway.get("/both").await;
    let wait = long.number("retry-after");
    assert!(wait > 60);
    assert_eq!((long.status, long.text()), (503, &*format!("Back in {wait} s")));
    assert_eq!(long.header("content-type"), Some("text/plain; charset=utf-8"));
    assert_eq!(long.header("x-docs"), Some("/long"));
    assert_eq!(long.header("x-wait"), Some(&*format!("{wait}s")));
    assert_eq!(long.number("x-ratelimit-remaining"), 0);

    let short = gateway.get("/short").await;
    assert_eq!((short.status, short.header("content-type")), (418, Some("application/json")));
    assert_eq!(short.json()["wait"], short.number("retry-after"));

    let closed = gateway.get("/closed").await;
    assert_eq!((closed.status, closed.text()), (429, r#"{"wait": -1}"#));
    assert_eq!((closed.header("x-wait"), closed.header("x-docs")), (None, Some("/limits")));

    let grpc = gateway.send(post("/both").header("content-type", "application/grpc")).await;
    assert_eq!((grpc.status, grpc.number("grpc-status"), grpc.text()), (200, 8, ""));
}

#[tokio::test]
async fn a_status_alone_keeps_the_problem_document() {
    let upstream = Upstream::echo();
    let gateway = gateway(&upstream, "refusal: {status: 403}\nlimits: {a: 0/s}\nalways: a");
    let reply = gateway.get("/").await;
    assert_eq!((reply.status, &reply.json()["status"]), (403, &403.into()));
    assert_eq!(reply.json()["title"], "Forbidden");
}

#[tokio::test]
async fn the_detail_says_what_is_true_of_each_kind_of_limit() {
    let upstream = Upstream::echo();
    for (limit, says) in [
        ("{rate: 1/h, ban: 2h}", "1 request an hour. This client is banned for reaching it."),
        ("{rate: 5/h, cost: 3}", "5 units an hour, and this request takes 3."),
        (
            "{rate: 1/month, calendar: Asia/Tokyo}",
            "1 request a month, by the calendar in Asia/Tokyo.",
        ),
    ] {
        let gateway = gateway(&upstream, &format!("limits: {{a: {limit}}}\nalways: a"));
        gateway.get("/").await;
        let reply = gateway.get("/").await;
        let wait = reply.number("retry-after");
        assert_eq!(detail(&reply), format!("Limit \"a\" allows {says} Try again in {wait} s."));
    }
}

#[tokio::test]
async fn a_budget_held_by_requests_in_flight_promises_no_time() {
    for (limit, says) in [
        ("{concurrent: 1}", "1 request at a time."),
        (
            "{rate: 1/h, count: 401}",
            "1 counted request an hour. Requests in flight hold what is left.",
        ),
    ] {
        let upstream = Upstream::start(|_| std::future::pending::<Response<String>>());
        let gateway = gateway(&upstream, &format!("limits: {{a: {limit}}}\nalways: a"));
        let holder = tokio::spawn(get("/").send(gateway.address()));
        eventually("the first request", async || upstream.count() == 1).await;
        let reply = gateway.get("/").await;
        assert_eq!(reply.number("retry-after"), 1);
        assert_eq!(
            detail(&reply),
            format!("Limit \"a\" allows {says} Try again when one has ended.")
        );
        holder.abort();
    }
}

#[tokio::test]
async fn a_hidden_limit_shows_only_when_it_refuses() {
    let upstream = Upstream::echo();
    for limit in ["{rate: 1/h, headers: false}", "{rate: 1/h, by: body.email}"] {
        let rules = format!("limits: {{a: 9/h, b: {limit}}}\nalways: [a, b]");
        let gateway = gateway(&upstream, &rules);
        let admitted = gateway.get("/").await;
        assert_eq!(admitted.header("ratelimit-policy"), Some(r#""a";q=9;w=3600"#));
        assert_eq!(admitted.number("x-ratelimit-limit"), 9);
        let refused = gateway.get("/").await;
        assert_eq!(refused.header("ratelimit-policy"), Some(r#""a";q=9;w=3600, "b";q=1;w=3600"#));
        assert_eq!(refused.number("x-ratelimit-limit"), 1);
    }
}

#[tokio::test]
async fn limits_with_a_suffix_have_headers_of_their_own() {
    let upstream = Upstream::echo();
    let rules = "limits:
  calls: 100/h
  daily: {rate: 90/day, cost: 20, headers: {suffix: Tokens}}
  hourly: {rate: 50/h, cost: 20, headers: {suffix: tokens}}
always: [calls, daily, hourly]";
    let reply = gateway(&upstream, rules).get("/").await;
    assert_eq!(reply.number("x-ratelimit-remaining"), 99);
    assert_eq!(reply.number("x-ratelimit-limit-tokens"), 50);
    assert_eq!(reply.number("x-ratelimit-remaining-tokens"), 30);
    assert_eq!(reply.number("x-ratelimit-reset-tokens"), reply.number("x-ratelimit-reset"));
}
