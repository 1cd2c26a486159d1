//! Files that cannot be used, and disks that cannot be written.

use std::fs;
use std::path::Path;

use redb::{Database, ReadableDatabase as _, TableDefinition};
use tempfile::TempDir;

use super::format::fixture;
use super::{open, store, try_open};
use crate::behaviour::*;

/// Why the file is refused. It must be as it was.
async fn refusal(file: &Path) -> String {
    let before = fs::read(file).unwrap();
    let error = try_open(file, 100, START).await.err().expect("it opened").to_string();
    assert!(error.contains(file.to_str().unwrap()), "{error}");
    assert!(fs::read(file).unwrap() == before, "it was changed");
    error
}

fn put(file: &Path, table: &str, key: &str, value: u64) {
    let database = Database::create(file).unwrap();
    let transaction = database.begin_write().unwrap();
    let table = TableDefinition::<&str, u64>::new(table);
    transaction.open_table(table).unwrap().insert(key, value).unwrap();
    transaction.commit().unwrap();
}

#[tokio::test]
async fn a_truncated_or_foreign_file_is_refused_and_left_alone() {
    let (folder, sound) = (TempDir::new().unwrap(), fixture());
    let file = folder.path().join("state");
    let truncated = [0, 5, 100, 400, 4_096, 5_000, 8_192].map(|length| sound[..length].to_vec());
    for contents in truncated.into_iter().chain([b"upstream: x\n".repeat(999), vec![0; 99_999]]) {
        fs::write(&file, contents).unwrap();
        assert!(refusal(&file).await.contains("damaged, or not a state file"));
    }
    fs::remove_file(&file).unwrap();
    put(&file, "another program's", "key", 1);
    assert!(refusal(&file).await.contains("damaged, or not a state file"));
}

#[tokio::test]
async fn damage_anywhere_is_refused_or_harmless() {
    let (folder, api) = (TempDir::new().unwrap(), limit(FixedWindow, "10/day"));
    let file = folder.path().join("state");
    let rig = open(&file, START).await;
    rig.hit(&api).await;
    store(&rig).stop().await;
    let (sound, mut refused) = (fs::read(&file).unwrap(), 0);
    let written: Vec<_> = (0..sound.len()).filter(|&place| sound[place] != 0).collect();
    let mut random = fastrand::Rng::with_seed(429);
    for _ in 0..100 {
        let (mut damaged, place) = (sound.clone(), written[random.usize(..written.len())]);
        match random.u8(..4) {
            0 => damaged.truncate(place),
            _ => damaged[place] ^= random.u8(1..),
        }
        fs::write(&file, &damaged).unwrap();
        match try_open(&file, 100, START).await {
            Ok(rig) => {
                assert_eq!(rig.remaining(&api).await, 9, "{place}");
                store(&rig).stop().await;
            }
            Err(error) => {
                assert!(error.to_string().contains("damaged"), "{place}: {error}");
                assert!(fs::read(&file).unwrap() == damaged);
                refused += 1;
            }
        }
    }
    assert!(refused > 10);
}

#[tokio::test]
async fn a_later_version_is_refused_and_a_further_table_is_kept() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("state");
    fs::write(&file, fixture()).unwrap();
    put(&file, "further", "key", 7);
    store(&open(&file, START).await).stop().await;
    {
        let database = Database::open(&file).unwrap();
        let table = TableDefinition::<&str, u64>::new("further");
        let table = database.begin_read().unwrap().open_table(table).unwrap();
        assert_eq!(table.get_owned("key").unwrap().unwrap().value(), 7);
    }
    put(&file, "tollgate", "version", 2);
    assert!(refusal(&file).await.contains("version 2"));
}

#[tokio::test]
async fn a_file_serves_one_gateway_at_a_time() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("state");
    let first = open(&file, START).await;
    let error = try_open(&file, 100, START).await.err().unwrap().to_string();
    assert!(error.contains("another process has locked it"), "{error}");
    store(&first).stop().await;
    open(&file, START).await;
}

#[tokio::test]
async fn a_crash_while_the_file_is_created_leaves_nothing_in_the_way() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("state.new"), &fixture()[..5_000]).unwrap();
    let rig = open(&folder.path().join("state"), START).await;
    assert_eq!(store(&rig).memory().budgets(), 0);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

/// A bound on the size of its files fails the gateway's writes as a full disk does.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_gateway_that_cannot_write_serves_says_so_and_catches_up() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use crate::support::{Gateway, Signal, Upstream, eventually, get};

    let (upstream, folder) = (Upstream::echo(), TempDir::new().unwrap());
    let policy = format!(
        "admin: 0\nupstream: {}\nstore: {{file: {}/state}}\nlimits: {{api: 10/month}}\nalways: api",
        upstream.url(),
        folder.path().display()
    );
    let mut gateway = Gateway::start(&policy);
    let allow = |current| {
        let pid = Pid::from_raw(gateway.pid().cast_signed());
        prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    allow(Some(4_096));
    gateway.get("/").await;
    gateway.wait_for_log("cannot write the state file");
    let metrics = async || gateway.admin(get("/metrics")).await;
    eventually("the metric", async || metrics().await.text().contains("state_file_failing 1"))
        .await;
    assert_eq!(gateway.get("/").await.number("x-ratelimit-remaining"), 8);
    allow(None);
    gateway.wait_for_log("can be written again");
    gateway.signal(Signal::KILL);
    gateway.wait_for_exit();
    assert_eq!(Gateway::start(&policy).get("/").await.number("x-ratelimit-remaining"), 7);
}
