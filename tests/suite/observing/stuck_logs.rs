//! Logs that nobody reads, or that can grow no further, cost lines and nothing else.

use std::fs;
use std::process::Command;

use super::policy;
use crate::support::{Gateway, Signal, Upstream, eventually};

const DROPPED: &str = "tollgate_log_dropped_total";
const ACCESS_DROPPED: &str = "tollgate_access_log_dropped_total";

/// Fails reloads, each of which logs some 20 KB, until the log has no more room.
async fn fill_the_log(gateway: &Gateway) {
    gateway.admin_address();
    gateway.pause_log(true);
    let mistakes: String = (0..20).map(|n| format!("{}{n}: 1\n", "k".repeat(900))).collect();
    fs::write(gateway.folder().join("tollgate.yaml"), mistakes).unwrap();
    eventually("a dropped line", async || {
        gateway.signal(Signal::HUP);
        gateway.metric(DROPPED).await > Some(0)
    })
    .await;
}

#[tokio::test]
async fn an_unread_log_holds_up_no_request_or_reload_and_tells_what_it_dropped() {
    let upstream = Upstream::echo();
    let gateway = Gateway::start(&policy(&upstream, ""));
    fill_the_log(&gateway).await;
    let closed = policy(&upstream, "limits: {none: 0/h}\nalways: none");
    fs::write(gateway.folder().join("tollgate.yaml"), closed).unwrap();
    eventually("the new policy", async || gateway.get("/").await.status == 429).await;

    gateway.pause_log(false);
    let line = gateway.wait_for_log("the log dropped lines");
    let told = serde_json::from_str::<serde_json::Value>(&line).unwrap()["dropped"].as_u64();
    assert!(told > Some(0) && told <= gateway.metric(DROPPED).await, "{line}");
}

#[tokio::test]
async fn unread_logs_do_not_hold_up_a_stop() {
    let upstream = Upstream::echo();
    for target in ["stdout", "/dev/stderr"] {
        let mut gateway = Gateway::start(&policy(&upstream, &format!("access_log: {target}")));
        fill_the_log(&gateway).await;
        assert_eq!(gateway.get(&"/long".repeat(1000)).await.status, 200);
        gateway.signal(Signal::TERM);
        assert!(gateway.wait_for_exit().success());
    }
}

#[tokio::test]
async fn a_reload_moves_the_access_log_away_from_a_pipe_without_a_reader() {
    let (upstream, folder) = (Upstream::echo(), tempfile::tempdir().unwrap());
    let pipe = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let gateway = Gateway::start(&policy(&upstream, &format!("access_log: {}", pipe.display())));
    assert_eq!(gateway.get("/before").await.status, 200);

    fs::write(gateway.folder().join("tollgate.yaml"), policy(&upstream, "access_log: stdout"))
        .unwrap();
    gateway.wait_for_log("policy reloaded");
    gateway.get("/after").await;
    gateway.wait_for_log(r#""path":"/after""#);
}

#[tokio::test]
async fn the_file_size_limit_costs_lines_until_the_file_is_rotated() {
    let upstream = Upstream::echo();
    let policy = policy(&upstream, "store: memory\naccess_log: access.log");
    let gateway = Gateway::with_policy(&policy).ulimit("-f 4").start();
    for _ in 0..50 {
        assert_eq!(gateway.get("/").await.status, 200);
    }
    let file = gateway.folder().join("access.log");
    eventually("each line to be written or counted", async || {
        let written = fs::read_to_string(&file).unwrap().matches("}\n").count() as u64;
        written < 50 && gateway.metric(ACCESS_DROPPED).await == Some(50 - written)
    })
    .await;
    gateway.wait_for_log("cannot write the access log");

    fs::write(&file, "").unwrap();
    gateway.get("/").await;
    gateway.wait_for_log("the access log dropped lines");
    serde_json::from_str::<serde_json::Value>(&fs::read_to_string(&file).unwrap()).unwrap();
}
