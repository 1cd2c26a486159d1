//! A replay of the gateway's own log agrees with the gateway.

use std::collections::BTreeMap;
use std::fs;

use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use serde_json::Value;

use super::replay;
use crate::support::{Gateway, Upstream, eventually, get};

const LIMITS: &str = "
trusted_proxies: 127.0.0.1
limits:
  api: 14/h
  login: {rate: 2/h, count: 401, ban: 1h}
  item: {rate: 1/h, burst: 9, by: path.id}
  volume: {rate: 100/h, cost: 1, settle: bytes}
always: api
routes:
  - {match: /login/*, limits: login}
  - {match: '/items/{id}', limits: item}
  - {match: /file, limits: volume}
";
const REQUESTS: usize = 120;

#[tokio::test]
async fn the_same_requests_are_refused() {
    let upstream = Upstream::start(async |request| {
        let status = if request.uri().path() == "/login/wrong" { 401 } else { 200 };
        Response::builder().status(status).body(Full::new(Bytes::from(vec![b'x'; 100]))).unwrap()
    });
    let policy = format!("upstream: {}\naccess_log: access.log\n{LIMITS}", upstream.url());
    let gateway = Gateway::start(&policy);
    let (mut client, mut random) = (gateway.connect().await, fastrand::Rng::with_seed(1));
    let paths = ["/", "/login/wrong", "/login/right", "/items/1", "/Items/1/", "/items/2", "/file"];
    let addresses = ["192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::1", "2001:db8::2"];
    let mut refusals = Vec::new();
    for _ in 0..REQUESTS {
        let call = get(random.choice(paths).unwrap());
        let call = call.header("X-Forwarded-For", random.choice(addresses).unwrap());
        let reply = client.send(call).await;
        refusals.push((reply.status == 429).then(|| reply.json()["violated-policies"].take()));
    }
    let log = || fs::read_to_string(gateway.folder().join("access.log")).unwrap_or_default();
    eventually("the log's lines", async || log().matches('\n').count() == REQUESTS).await;

    // If every prefix has as many refusals, they are the same requests.
    let (log, mut live) = (log(), BTreeMap::<String, u64>::new());
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    for (last, refusal) in refusals.iter().enumerate() {
        for name in refusal.iter().filter_map(Value::as_array).flatten() {
            *live.entry(name.as_str().unwrap().into()).or_default() += 1;
        }
        let report = replay(&policy, lines[..=last].concat());
        assert_eq!(report["refused"], refusals[..=last].iter().flatten().count(), "line {last}");
        for (name, limit) in report["limits"].as_object().unwrap() {
            assert_eq!(limit["refused"], *live.get(name).unwrap_or(&0), "{name}, line {last}");
        }
    }
    assert_eq!(live.len(), 4, "each limit refused something: {live:?}");
}
