//! What clients are told, end to end: each style of limit header, and the refusal.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use http::Response;
use jiff::Timestamp;
use serde_json::json;

use crate::support::{Gateway, Redis, Reply, ReservedPort, Upstream, soon};

const TWO_A_MINUTE: &str = "limits: {api: 2/min}\nalways: [api]";

fn gateway(upstream: &Upstream, rules: &str) -> Gateway {
    Gateway::start(&format!("upstream: {}\n{rules}", upstream.url()))
}

/// Runs `check` against a new gateway on each store.
async fn on_each_store(rules: &str, check: impl AsyncFn(&Gateway)) {
    let (upstream, redis) = (Upstream::echo(), Redis::start());
    for store in ["memory".into(), redis.patient_store()] {
        println!("store: {store}");
        check(&gateway(&upstream, &format!("store: {store}\n{rules}"))).await;
    }
}

/// The limits in an IETF field, each with two of its parameters, as a standard parser reads them.
fn ietf(reply: &Reply, field: &str, parameters: [&str; 2]) -> Vec<(String, [i64; 2])> {
    let list: sfv::List = sfv::Parser::new(reply.header(field).unwrap()).parse().unwrap();
    let read = |entry| {
        let sfv::ListEntry::Item(item) = entry else { panic!("{field} holds an inner list") };
        let number = |name| item.params[sfv::key_ref(name)].as_integer().unwrap().into();
        (item.bare_item.as_string().unwrap().as_str().to_owned(), parameters.map(number))
    };
    list.into_iter().map(read).collect()
}

fn quotas(reply: &Reply) -> Vec<(String, [i64; 2])> {
    ietf(reply, "ratelimit-policy", ["q", "w"])
}

fn remainders(reply: &Reply) -> Vec<(String, [i64; 2])> {
    ietf(reply, "ratelimit", ["r", "t"])
}

fn left(reply: &Reply, limit: &str) -> i64 {
    remainders(reply).into_iter().find(|(name, _)| name == limit).unwrap().1[0]
}

fn limit_headers(reply: &Reply) -> Vec<&str> {
    let names = reply.headers.keys().map(|name| name.as_str());
    let mut names: Vec<_> = names.filter(|name| name.contains("ratelimit")).collect();
    names.sort_unstable();
    names
}

async fn first_refusal(gateway: &Gateway) -> Reply {
    let mut client = gateway.connect().await;
    soon("a refusal", async {
        loop {
            let reply = client.get("/").await;
            if reply.status != 200 {
                assert_eq!(reply.status, 429);
                return reply;
            }
        }
    })
    .await
}

/// Checks a wait that began at `start`, and has been running down since.
fn assert_wait(seconds: u64, whole: u64, start: Instant) {
    let least = whole.saturating_sub(start.elapsed().as_secs());
    assert!((least..=whole).contains(&seconds), "{seconds} s is not in {least}..={whole}");
}

#[tokio::test]
async fn the_default_styles_describe_every_limit_and_single_out_the_tightest() {
    let rules = "limits: {flood: {rate: 50/s, burst: 100}, api: 30/min}\nalways: [flood, api]";
    on_each_store(rules, async |gateway| {
        let before = Timestamp::now().as_second().unsigned_abs();
        let reply = gateway.get("/").await;
        let after = Timestamp::now().as_second().unsigned_abs();

        assert_eq!(reply.status, 200);
        assert_eq!(quotas(&reply), [("flood".into(), [100, 2]), ("api".into(), [30, 60])]);
        assert_eq!(remainders(&reply), [("flood".into(), [99, 1]), ("api".into(), [29, 60])]);
        assert_eq!(reply.number("x-ratelimit-limit"), 30);
        assert_eq!(reply.number("x-ratelimit-remaining"), 29);
        assert!((before + 60..=after + 61).contains(&reply.number("x-ratelimit-reset")));
        assert_eq!(reply.header("retry-after"), None);
    })
    .await;
}

#[tokio::test]
async fn only_the_listed_styles_are_sent() {
    let legacy = ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"];
    let split = ["ratelimit-limit", "ratelimit-remaining", "ratelimit-reset"];
    let upstream = Upstream::echo();
    for (styles, names) in [
        ("x-ratelimit", &legacy[..]),
        ("x-ratelimit-delta", &legacy),
        ("ietf", &["ratelimit", "ratelimit-policy"]),
        ("ietf-split", &split),
        ("[ietf-split, x-ratelimit]", &[split, legacy].concat()),
        ("[]", &[]),
    ] {
        let gateway = gateway(&upstream, &format!("headers: {styles}\n{TWO_A_MINUTE}"));
        assert_eq!(limit_headers(&gateway.get("/").await), names, "{styles}");
        let refusal = first_refusal(&gateway).await;
        assert_eq!(limit_headers(&refusal), names, "{styles}");
        assert!(refusal.number("retry-after") > 0, "{styles}");
    }
}

#[tokio::test]
async fn the_delta_and_split_styles_count_seconds_from_now() {
    let rules = format!("headers: [x-ratelimit-delta, ietf-split]\n{TWO_A_MINUTE}");
    on_each_store(&rules, async |gateway| {
        let reply = gateway.get("/").await;
        for prefix in ["x-ratelimit", "ratelimit"] {
            let read = |part| reply.number(&format!("{prefix}-{part}"));
            assert_eq!(["limit", "remaining", "reset"].map(read), [2, 1, 60], "{prefix}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_route_shows_its_own_limits_less_its_cost() {
    let rules = "
limits: {api: 10/min}
routes:
  - {match: /export, limits: [api], cost: 4}";
    on_each_store(rules, async |gateway| {
        assert_eq!(limit_headers(&gateway.get("/health").await), [""; 0]);
        // What is left stays on show when it is too little.
        for expected in [(200, 6), (200, 2), (429, 2)] {
            let reply = gateway.get("/export").await;
            assert_eq!((reply.status, left(&reply, "api")), expected);
        }
    })
    .await;
}

#[tokio::test]
async fn a_refusal_is_a_problem_document_that_says_when_to_return() {
    on_each_store(TWO_A_MINUTE, async |gateway| {
        let start = Instant::now();
        let refusal = first_refusal(gateway).await;
        let wait = refusal.number("retry-after");

        assert_wait(wait, 60, start);
        assert_eq!(refusal.header("content-type"), Some("application/problem+json"));
        assert_eq!(refusal.header("cache-control"), Some("no-store"));
        assert_eq!(refusal.number("x-ratelimit-remaining"), 0);
        assert_eq!(remainders(&refusal), [("api".into(), [0, wait.cast_signed()])]);
        assert_eq!(
            refusal.json(),
            json!({
                "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
                "title": "Too Many Requests",
                "status": 429,
                "detail": format!("Limit \"api\" allows 2 requests a minute. Try again in {wait} s."),
                "violated-policies": ["api"],
            })
        );
    })
    .await;
}

#[tokio::test]
async fn of_several_refusing_limits_the_longest_wait_decides() {
    let rules = "
limits: {minute: 1/min, hour: 2/h, day: 100/day}
routes:
  - {match: /*, limits: [minute, hour, day], cost: {hour: 2}}";
    on_each_store(rules, async |gateway| {
        let start = Instant::now();
        let refusal = first_refusal(gateway).await;

        assert_wait(refusal.number("retry-after"), 3600, start);
        assert_eq!(refusal.number("x-ratelimit-limit"), 2);
        assert_eq!(refusal.json()["violated-policies"], json!(["minute", "hour"]));
        assert_eq!(left(&refusal, "day"), 99);
    })
    .await;
}

#[tokio::test]
async fn a_wait_under_a_second_is_rounded_up_and_is_enough() {
    on_each_store("limits: {api: 1/200ms}\nalways: [api]", async |gateway| {
        let wait = first_refusal(gateway).await.number("retry-after");
        assert_eq!(wait, 1);
        tokio::time::sleep(Duration::from_secs(wait)).await;
        assert_eq!(gateway.get("/").await.status, 200);
    })
    .await;
}

#[tokio::test]
async fn refusals_by_one_limit_leave_the_other_alone() {
    let rules = "limits: {second: 2/s, minute: 10/min}\nalways: [second, minute]";
    on_each_store(rules, async |gateway| {
        let start = Instant::now();
        let replies = join_all((0..50).map(|_| gateway.get("/"))).await;
        // One, unless the machine is very busy: then 2 are admitted, and 8 left.
        let seconds_begun = start.elapsed().as_secs().cast_signed() + 1;

        let admitted = replies.iter().map(|reply| i64::from(reply.status == 200)).sum();
        assert!((2..=2 * seconds_begun).contains(&admitted), "{admitted} were admitted");
        assert_eq!(replies.iter().map(|reply| left(reply, "minute")).min(), Some(10 - admitted));
    })
    .await;
}

#[tokio::test]
async fn no_retry_is_offered_where_waiting_cannot_help() {
    on_each_store("limits: {closed: 0/min}\nalways: [closed]", async |gateway| {
        let refusal = gateway.get("/").await;
        assert_eq!(refusal.status, 429);
        assert_eq!(refusal.header("retry-after"), None);
        assert_eq!(refusal.number("x-ratelimit-limit"), 0);
        assert_eq!(refusal.json()["violated-policies"], json!(["closed"]));
        assert!(!refusal.text().contains("Try again"), "{}", refusal.text());
    })
    .await;
}

/// An API with a limiter of its own, which answers with the status that the path names.
fn limiting_upstream() -> Upstream {
    Upstream::start(|request| async move {
        Response::builder()
            .status(&request.uri().path()[1..])
            .header("X-RateLimit-Remaining", 777)
            .header("RateLimit", "\"theirs\";r=777;t=7")
            .header("Retry-After", 7)
            .body(String::from("theirs"))
            .unwrap()
    })
}

#[tokio::test]
async fn the_upstreams_headers_of_the_same_names_are_replaced() {
    let upstream = limiting_upstream();
    let gateway = gateway(&upstream, TWO_A_MINUTE);
    for (target, remaining) in [("/200", 1), ("/503", 0)] {
        let reply = gateway.get(target).await;
        assert_eq!(reply.number("x-ratelimit-remaining").cast_signed(), remaining);
        assert_eq!(left(&reply, "api"), remaining);
        assert_eq!(reply.number("retry-after"), 7);
    }
}

#[tokio::test]
async fn the_upstreams_own_refusal_keeps_its_headers() {
    let upstream = limiting_upstream();
    let reply = gateway(&upstream, TWO_A_MINUTE).get("/429").await;

    assert_eq!((reply.status, reply.text()), (429, "theirs"));
    assert_eq!(reply.number("x-ratelimit-remaining"), 777);
    assert_eq!(remainders(&reply), [("theirs".into(), [777, 7])]);
    assert_eq!(reply.number("retry-after"), 7);
}

#[tokio::test]
async fn a_failure_to_forward_still_shows_the_charge() {
    let nobody = ReservedPort::new();
    let gateway = Gateway::start(&format!("upstream: http://{}\n{TWO_A_MINUTE}", nobody.address()));
    let reply = gateway.get("/").await;
    assert_eq!((reply.status, left(&reply, "api")), (502, 1));
}
