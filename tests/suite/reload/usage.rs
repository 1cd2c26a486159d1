//! A reload warns of a limit that starts from zero, and of no other. `check --against` agrees.

use super::save;
use crate::support::{Gateway, Launch, Upstream, eventually, get, post};

const KEYS: &str = "key,org\nk,acme\n";

fn check(old: &str, new: &str) -> String {
    let launch: Launch = Gateway::with_args(&["check", "new.yaml", "--against", "old.yaml"]);
    let (status, output) =
        launch.file("old.yaml", old).file("new.yaml", new).file("keys.csv", KEYS).run_to_exit();
    assert!(status.success(), "{output}");
    output.split_once("Against old.yaml:\n").unwrap().1.into()
}

/// Each is the limit `api` and then other keys, before and after, and what the warning says.
const CASES: &[(&str, &str, &str)] = &[
    ("rate: 9/h", "rate: 20/60min, ban: 1m, count: 2xx", ""),
    ("rate: 9/h", "rate: 9/day", "zero: its period changes from 1h to 1d"),
    ("rate: 9/h", "rate: 9/h, burst: 9", "its algorithm changes"),
    (
        "rate: 9/month, algorithm: fixed_window",
        "rate: 9/month, calendar: UTC",
        "gains a `calendar`",
    ),
    ("rate: 9/month, calendar: UTC", "rate: 9/month, calendar: Asia/Tokyo", ""),
    // Plans
    ("rate: 9/h; PRO", "rate: 9/h, plans: {pro: 20/h}; PRO", ""),
    ("rate: 9/h; PRO", "rate: 9/h, plans: {pro: 9/day}; PRO", "zero for clients on the plan `pro`"),
    ("rate: 9/h, plans: {pro: 9/day}; PRO", "rate: 9/h", "zero for clients on the plan `pro`"),
    (
        "rate: 9/h, plans: {pro: 9/day}; PRO",
        "rate: 9/h, plans: {gold: 9/day}; plans: {gold: {method: GET}}",
        "",
    ),
    // Identities
    ("rate: 9/h", "rate: 9/h, by: header.A", "from `ip` to `header.a`"),
    ("rate: 9/h, by: header.A", "rate: 9/h, by: who; identities: {who: header.A}", ""),
    (
        "rate: 9/h, by: who; identities: {who: header.A}",
        "rate: 9/h, by: who; identities: {who: header.B}",
        "from `header.a` to `header.b`",
    ),
    ("rate: 9/h, by: header.A", "rate: 9/h, by: header.A or ip", ""),
    ("rate: 9/h, by: header.A", "rate: 9/h, by: header.A, missing: reject", ""),
    ("rate: 9/h, by: header.C", "rate: 9/h, by: header.C or header.A", "whose value changes"),
    (
        "rate: 9/h, by: header.A, missing: reject",
        "rate: 9/h, by: query.a or header.A, missing: reject",
        "",
    ),
    ("rate: 9/h, by: [ip, header.A]", "rate: 9/h, by: [header.A, ip]", "`by` changes"),
    ("rate: 9/h, by: [ip, header.A]", "rate: 9/h", "zero: `by` changes"),
    (
        "rate: 9/h, by: header.A",
        "rate: 9/h, by: header.A; trusted_headers: A",
        "`header.a` joins `trusted_headers`",
    ),
    ("rate: 9/h", "rate: 9/h; ipv6_prefix: 48", "`ipv6_prefix` changes from 64 to 48"),
    ("rate: 9/h, by: global", "rate: 9/h, by: global; ipv6_prefix: 48", ""),
    (
        "rate: 9/h, by: route; routes: [{match: /}]",
        "rate: 9/h, by: route; routes: [{match: /, name: home}]",
        "`/` to `home`",
    ),
    (
        "rate: 9/h, by: one.org; tables: {one: {file: keys.csv, by: header.A}}",
        "rate: 9/h, by: two.org; tables: {two: {file: keys.csv, by: header.A}}",
        "",
    ),
];

fn policy(upstream: &Upstream, name: &str, case: &str) -> String {
    let (limit, rest) = case.split_once("; ").unwrap_or((case, ""));
    let (url, rest) = (upstream.url(), rest.replace("PRO", "plans: {pro: {method: GET}}"));
    format!(
        "upstream: {url}\nadmin: 127.0.0.1:0\ntrusted_proxies: 127.0.0.1\n\
         limits: {{{name}: {{{limit}}}}}\nalways: {name}\n{rest}"
    )
}

#[tokio::test]
async fn a_warning_comes_exactly_when_usage_is_lost() {
    let upstream = Upstream::echo();
    for (before, after, says) in CASES {
        let (old, new) = (policy(&upstream, "api", before), policy(&upstream, "api", after));
        let gateway = Gateway::with_policy(&old).file("keys.csv", KEYS).start();
        let used = async || {
            let call = get("/").header("A", "k").header("B", "other");
            let reply = gateway.send(call.header("X-Forwarded-For", "2001:db8:1:2::3")).await;
            reply.number("x-ratelimit-limit") - reply.number("x-ratelimit-remaining")
        };
        assert_eq!(used().await, 1);
        save(&gateway, "tollgate.yaml", &new);
        assert_eq!(gateway.admin(post("/api/reload")).await.status, 200, "{new}");
        assert_eq!(used().await, if says.is_empty() { 2 } else { 1 }, "{before} to {after}");

        gateway.wait_for_log("policy reloaded");
        for output in [gateway.log(), check(&old, &new)] {
            let warning = output.lines().find(|line| line.contains("limit `api` starts from zero"));
            assert_eq!(warning.is_some(), !says.is_empty(), "{before} to {after}: {output}");
            assert!(warning.unwrap_or("").contains(says), "{before} to {after}: {output}");
        }
    }
}

#[tokio::test]
async fn the_watcher_warns_of_a_removed_name() {
    let upstream = Upstream::echo();
    let gateway = Gateway::start(&policy(&upstream, "api", "rate: 9/h"));
    save(&gateway, "tollgate.yaml", &policy(&upstream, "renamed", "rate: 9/h"));
    let is_warning = |line: &str| line.contains("WARN") && line.contains("limit `api` is removed");
    eventually("the warning", async || gateway.log().lines().any(is_warning)).await;
}

#[test]
fn check_names_what_becomes_of_the_store_and_what_needs_a_restart() {
    let upstream = Upstream::echo();
    let with = |keys| policy(&upstream, "api", &format!("rate: 9/day, calendar: UTC; {keys}"));
    let old = with("store: {cluster: ['redis://:hunter2@a']}");
    for (keys, says) in [
        ("store: {cluster: ['redis://a'], shards: 3}", "from 1 to 3: stop every gateway"),
        ("store: {cluster: ['redis://a'], prefix: new}", "`prefix` changes from tollgate to new"),
        ("store: redis://b", "another Redis at b:6379"),
        ("store: memory", "no longer Redis"),
        ("listen: 81", "a change to `listen` and `store` needs a restart"),
    ] {
        let output = check(&old, &with(keys));
        assert!(output.contains(says) && !output.contains("hunter2"), "{output}");
    }
    for (keys, says) in [
        ("listen: 81", "each listen address has a state file"),
        ("store: {file: usage.redb}", "the state file changes"),
        ("store: memory", "no longer has a state file"),
    ] {
        assert!(check(&with(""), &with(keys)).contains(says), "{keys}");
    }
    let more_seeds = check(&old, &with("store: {cluster: ['redis://a', 'redis://b']}"));
    assert_eq!(more_seeds.trim(), "warning: a change to `store` needs a restart");
    assert_eq!(check(&old, &old).trim(), "all usage carries over, and a reload is enough");
    let rezoned = check(&old, &old.replace("UTC", "Asia/Tokyo"));
    assert!(rezoned.starts_with("note: limit `api` keeps its usage"), "{rezoned}");
}
