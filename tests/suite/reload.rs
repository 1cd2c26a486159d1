//! A running gateway whose policy changes.

mod churn;
mod usage;

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Gateway, Signal, Upstream, eventually, get};

fn policy(upstream: &Upstream, amount: u64) -> String {
    format!("upstream: {}\nlimits: {{api: {amount}/h}}\nalways: api\n", upstream.url())
}

fn save(gateway: &Gateway, name: &str, text: &str) {
    fs::write(gateway.folder().join(name), text).unwrap();
}

async fn amount(gateway: &Gateway) -> u64 {
    gateway.get("/").await.number("x-ratelimit-limit")
}

async fn until_amount(gateway: &Gateway, wanted: u64) {
    eventually("the new policy", async || amount(gateway).await == wanted).await;
}

#[tokio::test]
async fn a_file_is_followed_however_it_is_replaced() {
    let upstream = Upstream::echo();
    let gateway = Gateway::start(&policy(&upstream, 1));
    let path = |name: &str| gateway.folder().join(name);

    save(&gateway, "tollgate.yaml", &policy(&upstream, 2));
    until_amount(&gateway, 2).await;

    save(&gateway, "new.yaml", &policy(&upstream, 3));
    fs::rename(path("new.yaml"), path("tollgate.yaml")).unwrap();
    until_amount(&gateway, 3).await;

    // A ConfigMap: the file is a link into `..data`, and that link is swapped.
    symlink("..data/tollgate.yaml", path("link")).unwrap();
    for amount in [4, 5] {
        fs::create_dir(path(&format!("..{amount}"))).unwrap();
        save(&gateway, &format!("..{amount}/tollgate.yaml"), &policy(&upstream, amount));
        symlink(format!("..{amount}"), path("..tmp")).unwrap();
        fs::rename(path("..tmp"), path("..data")).unwrap();
        if amount == 4 {
            fs::rename(path("link"), path("tollgate.yaml")).unwrap();
        }
        until_amount(&gateway, amount).await;
    }
}

#[tokio::test]
async fn a_bad_file_leaves_the_running_policy_in_place() {
    let upstream = Upstream::echo();
    let gateway = Gateway::start(&policy(&upstream, 1));
    for (text, why) in [
        (String::new(), "the policy is empty"),
        (policy(&upstream, 9).replace("always", "allways"), "unknown key `allways`"),
        ("limits: {api: 9/h}\nalways: api".into(), "the policy has no upstream"),
        (policy(&upstream, 9) + "store: redis://127.0.0.1:1", "`store` needs a restart"),
        (policy(&upstream, 9) + "server: {workers: 7}", "`server.workers` needs a restart"),
    ] {
        save(&gateway, "tollgate.yaml", &text);
        gateway.signal(Signal::HUP);
        assert!(gateway.wait_for_log(why).contains("not reloaded"));
        assert_eq!(amount(&gateway).await, 1);
    }
    save(&gateway, "tollgate.yaml", &policy(&upstream, 2));
    until_amount(&gateway, 2).await;
}

#[tokio::test]
async fn usage_and_connections_survive() {
    let upstream = Upstream::echo();
    let gateway = Gateway::start(&policy(&upstream, 2));
    let mut client = gateway.connect().await;
    assert_eq!(client.get("/").await.number("x-ratelimit-remaining"), 1);

    save(&gateway, "tollgate.yaml", &(policy(&upstream, 5) + "routes: [{match: /other}]"));
    gateway.signal(Signal::HUP);
    gateway.wait_for_log("policy reloaded");
    assert_eq!(client.get("/").await.number("x-ratelimit-remaining"), 3);
}

#[tokio::test]
async fn a_file_that_the_policy_names_is_followed_too() {
    let upstream = Upstream::echo();
    let policy = policy(&upstream, 1_000_000) + "trusted_proxies: {file: proxies.txt}";
    let gateway = Gateway::with_policy(&policy).file("proxies.txt", "").start();
    let client = async || {
        gateway.send(get("/").header("X-Forwarded-For", "203.0.113.7")).await;
        upstream.last().header("x-real-ip").unwrap().to_owned()
    };
    assert_eq!(client().await, "127.0.0.1");
    save(&gateway, "proxies.txt", "127.0.0.1\n");
    eventually("the new list", async || client().await == "203.0.113.7").await;
}

#[tokio::test]
async fn a_hangup_does_not_stop_a_gateway_without_a_file() {
    let upstream = Upstream::echo();
    let args = ["run", "--upstream", &upstream.url(), "--limit", "7/h", "--listen", "0"];
    let gateway = Gateway::with_args(&args).start();
    gateway.signal(Signal::HUP);
    gateway.wait_for_log("did not come from a file");
    assert_eq!(amount(&gateway).await, 7);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn running_out_of_files_is_not_taken_for_a_change() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let upstream = Upstream::echo();
    let gateway = Gateway::start(&policy(&upstream, 1));
    let pid = Pid::from_raw(gateway.pid().cast_signed());
    let none = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
    let usual = prlimit(pid, Resource::Nofile, none).unwrap();
    save(&gateway, "tollgate.yaml", &policy(&upstream, 2));
    // Nothing shows a look that finds nothing, so this allows for several.
    tokio::time::sleep(std::time::Duration::from_millis(1_250)).await;
    assert!(!gateway.log().contains("reloaded"), "{}", gateway.log());

    // The watcher has lived through it, and has not forgotten the change.
    prlimit(pid, Resource::Nofile, usual).unwrap();
    until_amount(&gateway, 2).await;
    assert!(!gateway.log().contains("not reloaded"), "{}", gateway.log());
}
