//! The access log's lines, and its file.

use std::fs;

use serde_json::{Value, json};

use super::{policy, silent};
use crate::support::{Gateway, Raw, Signal, Upstream, eventually, get};

fn start(upstream: &Upstream, rest: &str) -> Gateway {
    Gateway::start(&format!("upstream: {}\naccess_log: access.log\n{rest}", upstream.url()))
}

fn written(gateway: &Gateway, name: &str) -> Vec<Value> {
    let text = fs::read_to_string(gateway.folder().join(name)).unwrap_or_default();
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn lines(gateway: &Gateway, name: &str, count: usize) -> Vec<Value> {
    eventually("the log's lines", async || written(gateway, name).len() == count).await;
    written(gateway, name)
}

#[tokio::test]
async fn a_line_tells_what_became_of_a_request() {
    let upstream = Upstream::echo();
    let gateway = start(
        &upstream,
        "trusted_proxies: 127.0.0.1\nlimits: {api: 2/h, watch: {rate: 1/h, on_limit: flag}}\n\
         routes: {match: /items/*, name: items, limits: [api, watch]}",
    );
    let call = get("/items/7?page=2").header("X-Forwarded-For", "203.0.113.9");
    let mut client = gateway.connect().await;
    let first = client.send(call.clone()).await;
    client.send(call.clone()).await;
    client.send(call).await;

    let mut lines = lines(&gateway, "access.log", 3).await;
    let line = lines[0].as_object_mut().unwrap();
    let time = line.remove("time").unwrap();
    assert_eq!(time.as_str().unwrap().len(), "2026-01-01T00:00:00.000000Z".len());
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(line.remove("duration_us").unwrap().as_u64() > Some(0));
    let seen = &upstream.seen()[0];
    let expected = json!({
        "id": seen.header("x-request-id"), "ip": "203.0.113.9", "method": "GET",
        "host": seen.header("host"), "path": "/items/7", "route": "items", "status": 200,
        "bytes": first.body.len(),
    });
    assert_eq!(lines[0], expected);
    assert_eq!(lines[1]["flagged"], json!(["watch"]));
    assert_eq!(lines[1]["client"], "ip=203.0.113.9");
    assert_eq!([&lines[2]["limit"], &lines[2]["client"]], ["api", "ip=203.0.113.9"]);
    assert_eq!(lines[2]["status"], 429);
}

#[tokio::test]
async fn a_clients_text_stays_text_and_its_hang_up_is_logged() {
    let upstream = silent();
    let gateway = start(&upstream, "");
    let mut client = Raw::connect(gateway.address()).await;
    client.write(b"GET /a\"b HTTP/1.1\r\nHost: a\r\nX-Request-Id: \",\"x\":\\\t\xff\r\n\r\n").await;
    eventually("the request", async || upstream.count() == 1).await;
    drop(client);
    let line = &lines(&gateway, "access.log", 1).await[0];
    assert_eq!([&line["id"], &line["path"]], ["\",\"x\":\\\t\u{fffd}", "/a\"b"]);
    assert_eq!(line["status"], 499);
}

#[tokio::test]
async fn the_file_can_be_moved_truncated_and_changed() {
    let upstream = Upstream::echo();
    let gateway = start(&upstream, "");
    let path = |name: &str| gateway.folder().join(name);
    let only_line_in = async |name: &str, target: &str| {
        gateway.get(target).await;
        assert_eq!(lines(&gateway, name, 1).await[0]["path"], target);
    };
    only_line_in("access.log", "/first").await;

    fs::rename(path("access.log"), path("access.log.1")).unwrap();
    only_line_in("access.log", "/moved").await;
    assert_eq!(written(&gateway, "access.log.1").len(), 1);

    fs::write(path("access.log"), "").unwrap();
    only_line_in("access.log", "/truncated").await;

    let changed = format!("upstream: {}\naccess_log: other.log", upstream.url());
    fs::write(path("tollgate.yaml"), changed).unwrap();
    gateway.wait_for_log("policy reloaded");
    only_line_in("other.log", "/changed").await;
}

#[tokio::test]
async fn a_shutdown_loses_no_line() {
    let upstream = Upstream::echo();
    let mut gateway = start(&upstream, "");
    for _ in 0..20 {
        gateway.get("/").await;
    }
    gateway.signal(Signal::TERM);
    assert!(gateway.wait_for_exit().success());
    assert_eq!(written(&gateway, "access.log").len(), 20);
}

#[tokio::test]
async fn a_file_that_cannot_be_written_costs_lines_and_no_request() {
    let upstream = Upstream::echo();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("access.log").display().to_string();
    let gateway = Gateway::start(&policy(&upstream, &format!("access_log: {file}")));
    gateway.get("/first").await;
    lines(&gateway, &file, 1).await;
    fs::remove_dir_all(&folder).unwrap();
    assert_eq!(gateway.get("/lost").await.status, 200);
    assert!(gateway.wait_for_log("cannot write the access log").contains(&file));
    let dropped = async || gateway.metric("tollgate_access_log_dropped_total").await == Some(1);
    eventually("a dropped line", dropped).await;

    fs::create_dir(&folder).unwrap();
    gateway.get("/kept").await;
    assert_eq!(lines(&gateway, &file, 1).await[0]["path"], "/kept");
}

#[tokio::test]
async fn a_file_that_cannot_be_opened_stops_a_start_and_fails_a_reload() {
    const SAYS: &str = "cannot open the access log logs/access.log: No such file";
    let upstream = Upstream::echo();
    let bad = policy(&upstream, "access_log: logs/access.log");
    let (status, log) = Gateway::with_policy(&bad).run_to_exit();
    assert!(status.code() == Some(1) && log.contains(SAYS), "{log}");

    let gateway = Gateway::start(&policy(&upstream, ""));
    fs::write(gateway.folder().join("tollgate.yaml"), bad).unwrap();
    gateway.signal(Signal::HUP);
    assert!(gateway.wait_for_log("policy not reloaded").contains(SAYS));
    assert_eq!(gateway.get("/").await.status, 200);
}
