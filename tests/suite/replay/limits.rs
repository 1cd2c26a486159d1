//! Each kind of limit, fed from a log.

use serde_json::{Value, json};

use super::{Folder, combined, replay, time, visits};

fn under(limit: &str, log: &str) -> Value {
    replay(&format!("{{limits: {{api: {limit}}}, always: api}}"), log)["limits"]["api"].take()
}

/// The gateway's own lines, for requests that start and last so many milliseconds.
fn timed(requests: &[(i64, u64)]) -> String {
    let line = |&(start, lasts): &(i64, u64)| {
        let line = json!({
            "time": time(start).to_string(), "id": "1", "ip": "192.0.2.1", "method": "GET",
            "host": "a", "path": "/", "status": 200, "bytes": 1, "duration_us": lasts * 1_000,
        });
        format!("{line}\n")
    };
    requests.iter().map(line).collect()
}

#[test]
fn count_goes_by_the_status_and_a_logged_refusal_counts() {
    let log = [200, 200, 401, 200, 429, 200].map(|status| combined(1, 0, "POST /", status, 1));
    let limit = under("{rate: 2/min, count: 401}", &log.concat());
    assert_eq!([&limit["refused"], &limit["peaks"]["max"]], [1, 2]);
}

#[test]
fn settle_goes_by_the_size() {
    let log = [400, 700, 5].map(|bytes| combined(1, 0, "GET /", 200, bytes));
    let limit = under("{rate: 1000/min, cost: 1, settle: bytes}", &log.concat());
    assert_eq!([&limit["refused"], &limit["peaks"]["max"]], [1, 1_105]);
}

#[test]
fn a_slot_is_held_for_the_logged_duration_beyond_any_lease() {
    let limit = under("{concurrent: 1}", &timed(&[(0, 60_000), (59_000, 10), (60_000, 10)]));
    assert_eq!([&limit["refused"], &limit["peaks"]["max"]], [1, 2]);
}

#[test]
fn requests_wait_their_turn() {
    assert_eq!(under("{rate: 1/s, burst: 1, wait: 2s}", &visits(1, [0; 5]))["refused"], 2);
    let log = timed(&[(0, 700), (1, 700), (2, 700)]);
    assert_eq!(under("{concurrent: 1, wait: 1s}", &log)["refused"], 1);
}

#[test]
fn a_buckets_peak_is_the_burst_that_it_takes() {
    let log = visits(1, [0, 0, 0, 0, 1, 1, 1, 9]);
    let limit = under("{rate: 1/s, burst: 2}", &log);
    assert_eq!(limit["peaks"]["suggested"], "1/s, burst 6");
    assert_eq!(under("{rate: 1/s, burst: 6}", &log)["refused"], 0);
    assert_eq!(under("{rate: 1/s, burst: 5}", &log)["refused"], 1);
}

#[test]
fn flag_and_shadow_limits_tell_whom_they_would_refuse() {
    let report = replay(
        "limits: {a: {rate: 1/min, on_limit: flag}, b: {rate: 2/min, on_limit: shadow}}\n\
         always: [a, b]\ndeny: {ip: 192.0.2.2}",
        visits(1, 0..4) + &visits(2, [5]),
    );
    assert_eq!([&report["refused"], &report["rejected"]], [0, 1]);
    assert_eq!([&report["limits"]["a"]["refused"], &report["limits"]["b"]["refused"]], [3, 2]);
    assert_eq!(report["limits"]["b"]["worst"][0]["client"], "ip=192.0.2.1");
}

#[test]
fn limits_that_the_log_cannot_feed_are_named_and_left_out() {
    let report = replay(
        "limits:\n  api: 3/min\n  key: {rate: 1/min, by: header.X-Key, missing: reject}\n  \
         mail: {rate: 1/min, by: [ip, body.email]}\n  lock: {concurrent: 1}\n  \
         tokens: {rate: 1/min, cost: 1, settle: header.X-Cost or bytes}\n  site: 1/min\n\
         always: [api, key, mail, lock, tokens]\nroutes: {match: GET a.example/*, limits: site}",
        visits(1, 0..4),
    );
    assert_eq!([&report["refused"], &report["rejected"]], [1, 0]);
    assert_eq!(report["limits"].as_object().unwrap().len(), 1);
    let names: Vec<_> =
        report["left_out"].as_array().unwrap().iter().map(|it| &it["limit"]).collect();
    assert_eq!(names, ["key", "mail", "lock", "tokens", "site"]);
    assert_eq!(report["left_out"][0]["why"], "the log has no header.x-key");
}

#[test]
fn users_headers_and_tables_are_read_where_the_log_has_them() {
    let line = |client, user: &str, key| {
        combined(client, 0, &format!("GET /?key={key}"), 200, 1)
            .replace("- -", &format!("- {user}"))
    };
    let report = Folder::new(
        "tables: {account: {file: keys.csv, by: query.key}}\nalways: [org, user, agent]\nlimits:\n  \
         org: {rate: 1/min, by: account.org, on_limit: shadow}\n  \
         user: {rate: 1/min, by: basic, on_limit: shadow}\n  \
         agent: {rate: 1/min, by: header.User-Agent, on_limit: shadow}",
    )
    .file("keys.csv", "key,org\na,acme\nb,acme\nc,acme\n")
    .file("log", [line(1, "al", "a"), line(2, "al", "b"), line(3, "bo", "c"), line(4, "-", "d")].concat())
    .json(&["log"]);
    assert_eq!(["org", "user", "agent"].map(|name| &report["limits"][name]["refused"]), [2, 1, 3]);
    assert_eq!(report["limits"]["org"]["worst"][0]["client"], "account.org=acme");
}

#[test]
fn a_trusted_proxy_gives_way_to_the_client_that_it_names() {
    let line = |client: &str| {
        let request = json!({
            "remote_ip": "10.0.0.1", "method": "GET", "host": "a", "uri": "/",
            "headers": {"X-Forwarded-For": [client], "X-Key": ["k"], "Cookie": ["REDACTED"]},
        });
        let line = json!({
            "logger": "http.log.access", "msg": "handled request", "ts": 1_767_225_600.5,
            "request": request, "duration": 0.1, "size": 1, "status": 200,
        });
        format!("{line}\n")
    };
    let report = replay(
        "trusted_proxies: private\nalways: [api, key, session]\nlimits:\n  api: 1/min\n  \
         key: {rate: 9/min, by: header.X-Key}\n  session: {rate: 1/min, by: cookie.id}",
        ["192.0.2.1", "192.0.2.2", "192.0.2.2"].map(line).concat(),
    );
    assert_eq!(report["limits"]["api"]["worst"][0]["client"], "ip=192.0.2.2");
    assert_eq!([&report["refused"], &report["limits"]["key"]["clients"]], [1, 1]);
    assert_eq!(report["left_out"][0]["limit"], "session");
}

#[test]
fn the_usage_path_meets_no_route_however_it_is_reached() {
    let policy = "{usage_path: /usage, limits: {api: 1/min}, routes: {match: /*, limits: api}}";
    let log = ["GET /usage", "GET /a/../usage", "GET /a"].map(|line| combined(1, 0, line, 200, 1));
    assert_eq!(replay(policy, log.concat())["limits"]["api"]["requests"], 1);
}
