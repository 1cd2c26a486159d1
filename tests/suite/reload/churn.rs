//! Files that change several times a second, and files that are written slowly.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::{policy, save, until_amount};
use crate::support::{Gateway, Upstream, eventually, get};

const KEYS: &str = "admin: 127.0.0.1:0
tables: {account: {file: keys.csv, by: header.X-Key}}
deny: {account.org: revoked}
";
const HEADER: &str = "key,org\n";

fn start(upstream: &Upstream, rows: &str) -> (Gateway, PathBuf) {
    let launch = Gateway::with_policy(&(policy(upstream, 1_000_000) + KEYS));
    let gateway = launch.file("keys.csv", format!("{HEADER}{rows}")).start();
    let table = gateway.folder().join("keys.csv");
    (gateway, table)
}

async fn is_revoked(gateway: &Gateway, key: &str) -> bool {
    gateway.send(get("/").header("X-Key", key)).await.status == 403
}

async fn reloads(gateway: &Gateway) -> u64 {
    gateway.admin(get("/api/status")).await.json()["reload"]["succeeded"].as_u64().unwrap()
}

/// Calls `write` with 0, 1, 2 and so on, until the result is dropped.
fn every(millis: u64, mut write: impl FnMut(u64) + Send + 'static) -> impl Drop {
    struct Writer(mpsc::Sender<()>, Option<thread::JoinHandle<()>>);
    impl Drop for Writer {
        fn drop(&mut self) {
            let _ = self.0.send(());
            let _ = self.1.take().map(thread::JoinHandle::join);
        }
    }
    let (stop, stopped) = mpsc::channel();
    let pause = move || stopped.recv_timeout(Duration::from_millis(millis));
    let work = move || {
        for turn in 0.. {
            write(turn);
            if pause() != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
    };
    Writer(stop, Some(thread::spawn(work)))
}

fn table(turn: u64) -> String {
    format!("{HEADER}k{turn},acme\nann,revoked\n")
}

fn rename_over(path: &Path, turn: u64) {
    fs::write(path.with_extension("new"), table(turn)).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

fn overwrite(path: &Path, turn: u64) {
    fs::write(path, table(turn)).unwrap();
}

fn append(path: &Path, turn: u64) {
    let row = if turn == 0 { "ann,revoked\n".into() } else { format!("k{turn},acme\n") };
    File::options().append(true).open(path).unwrap().write_all(row.as_bytes()).unwrap();
}

async fn changes_come_into_force(millis: u64, write: fn(&Path, u64)) {
    let upstream = Upstream::echo();
    let (gateway, path) = start(&upstream, "");
    let _writer = every(millis, move |turn| write(&path, turn));
    eventually("the revocation", async || is_revoked(&gateway, "ann").await).await;
    save(&gateway, "tollgate.yaml", &(policy(&upstream, 2_000_000) + KEYS));
    until_amount(&gateway, 2_000_000).await;
}

#[tokio::test]
async fn a_table_that_is_replaced_all_the_time_holds_nothing_up() {
    changes_come_into_force(2, rename_over).await;
}

#[tokio::test]
async fn nor_does_one_that_is_rewritten_in_place() {
    changes_come_into_force(120, overwrite).await;
}

#[tokio::test]
async fn nor_does_one_that_gains_rows() {
    changes_come_into_force(10, append).await;
}

#[tokio::test]
async fn a_table_that_is_written_slowly_is_loaded_when_it_is_whole() {
    let upstream = Upstream::echo();
    let (gateway, path) = start(&upstream, "ann,revoked\n");
    // Every part of it is a sound table, in which Ann is not revoked.
    let mut file = File::create(&path).unwrap();
    file.write_all(HEADER.as_bytes()).unwrap();
    let mut rows = file.try_clone().unwrap();
    let writer = every(40, move |turn| rows.write_all(format!("k{turn},a\n").as_bytes()).unwrap());
    assert!(gateway.wait_for_log("still being written").contains("keys.csv"));
    assert!(is_revoked(&gateway, "ann").await);
    drop(writer);
    file.write_all(b"ann,revoked\nbob,revoked\n").unwrap();
    eventually("the whole table", async || is_revoked(&gateway, "bob").await).await;
    assert_eq!(reloads(&gateway).await, 1);
}

#[tokio::test]
async fn a_stream_of_reloads_does_not_flood_the_log() {
    let upstream = Upstream::echo();
    let (gateway, path) = start(&upstream, "");
    let _writer = every(20, move |turn| rename_over(&path, turn));
    eventually("many reloads", async || reloads(&gateway).await >= 8).await;
    // A failure is news all the same, and so is its end.
    save(&gateway, "tollgate.yaml", "limits: [");
    gateway.wait_for_log("policy not reloaded");
    assert_eq!(gateway.log().matches("policy reloaded").count(), 5);
    save(&gateway, "tollgate.yaml", &(policy(&upstream, 9) + KEYS));
    eventually("the cure", async || gateway.log().matches("policy reloaded").count() == 6).await;
}
