//! Which commands have a state file, and where.

use std::fs;
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::support::{Gateway, Launch, ReservedPort, Signal, Upstream, eventually, get};

const KEY: &str = "sk-0123456789abcdef0123456789abcdef";

/// A policy's folder and a state folder, which outlive the gateways.
struct Host {
    folder: TempDir,
    upstream: Upstream,
}

impl Host {
    fn new(store: &str) -> Self {
        let host = Self { folder: TempDir::new().unwrap(), upstream: Upstream::echo() };
        fs::write(host.path("api.yaml"), host.policy(store)).unwrap();
        host
    }

    fn policy(&self, store: &str) -> String {
        let limits = "limits: {api: {by: header.X-Api-Key, rate: 10/month}}\nalways: api";
        format!("upstream: {}\n{limits}\n{store}", self.upstream.url())
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    fn command(&self, args: &[&str]) -> Launch {
        Gateway::with_args(args).env("STATE_DIRECTORY", &self.path("state"))
    }

    fn run(&self, policy: &str) -> Launch {
        self.command(&["run", &self.path(policy), "--listen", "0"])
    }

    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path(folder)).into_iter().flatten();
        files.map(|file| file.unwrap().path()).collect()
    }
}

async fn remaining(gateway: &Gateway) -> u64 {
    gateway.send(get("/").header("X-Api-Key", KEY)).await.number("x-ratelimit-remaining")
}

/// What one request leaves, at a gateway that then stops.
async fn visit(launch: Launch) -> u64 {
    let mut gateway = launch.start();
    let remaining = remaining(&gateway).await;
    gateway.signal(Signal::TERM);
    assert!(gateway.wait_for_exit().success());
    remaining
}

#[tokio::test]
async fn the_default_file_appears_with_the_first_usage_and_is_private() {
    let host = Host::new("");
    let mut gateway = host.run("api.yaml").start();
    let named = gateway.wait_for_log("state file");
    assert_eq!(host.files("state").len(), 0);
    remaining(&gateway).await;
    let is_saved = |file: &PathBuf| named.contains(file.to_str().unwrap());
    eventually("a file", async || host.files("state").iter().any(is_saved)).await;
    gateway.signal(Signal::TERM);
    gateway.wait_for_exit();

    let [file] = &host.files("state")[..] else { panic!("not one file") };
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains(KEY));
    assert_eq!(visit(host.run("api.yaml")).await, 8);
}

#[tokio::test]
async fn flags_have_a_file_and_each_address_its_own() {
    let (host, port) = (Host::new(""), ReservedPort::new());
    let (upstream, fixed) = (host.upstream.url(), port.address().to_string());
    let run = |listen| {
        host.command(&["run", "--upstream", &upstream, "--limit", "10/day", "--listen", listen])
    };
    assert_eq!([visit(run("0")).await, visit(run("0")).await], [9, 8]);
    let moved = run(&fixed).start();
    moved.wait_for_log("is for the same policy");
    assert_eq!(remaining(&moved).await, 9);
    host.run("api.yaml").start().wait_for_log("is for the same address");
}

#[tokio::test]
async fn a_policy_keeps_its_file_by_a_relative_path_and_through_a_config_map() {
    let host = Host::new("");
    for version in ["..1", "..2"] {
        fs::create_dir(host.path(version)).unwrap();
        fs::write(host.path(&format!("{version}/mounted.yaml")), host.policy("")).unwrap();
    }
    symlink("..1", host.path("..data")).unwrap();
    symlink("..data/mounted.yaml", host.path("mounted.yaml")).unwrap();
    assert_eq!(visit(host.run("mounted.yaml")).await, 9);
    fs::remove_file(host.path("..data")).unwrap();
    symlink("..2", host.path("..data")).unwrap();
    assert_eq!(visit(host.run("mounted.yaml")).await, 8);

    // The gateway's working folder is beside the host's.
    let relative = Path::new("./..").join(host.folder.path().file_name().unwrap());
    let relative = format!("{}/mounted.yaml", relative.display());
    assert_eq!(visit(host.command(&["run", &relative, "--listen", "0"])).await, 7);
}

#[tokio::test]
async fn without_a_state_directory_it_is_under_xdg_or_home() {
    let host = Host::new("");
    let run = || host.run("api.yaml").env("STATE_DIRECTORY", "").env("HOME", &host.path("home"));
    visit(run().env("XDG_STATE_HOME", &host.path("xdg"))).await;
    visit(run().env("XDG_STATE_HOME", "not/absolute")).await;
    visit(run().env("STATE_DIRECTORY", &format!("{}:{}", host.path("a"), host.path("b")))).await;
    for folder in ["xdg/tollgate", "home/.local/state/tollgate", "a"] {
        assert_eq!(host.files(folder).len(), 1, "{folder}");
    }
}

#[tokio::test]
async fn a_second_gateway_on_port_0_starts_without_the_file() {
    let host = Host::new("");
    visit(host.run("api.yaml")).await;
    let (first, second) = (host.run("api.yaml").start(), host.run("api.yaml").start());
    second.wait_for_log("nothing is saved");
    assert_eq!([remaining(&first).await, remaining(&second).await], [8, 9]);
}

#[tokio::test]
async fn a_default_place_that_cannot_be_written_warns_and_a_chosen_one_stops_the_start() {
    let host = Host::new("");
    fs::write(host.path("state"), "no folder").unwrap();
    let gateway = host.run("api.yaml").start();
    gateway.wait_for_log("cannot write the state file");
    assert_eq!(remaining(&gateway).await, 9);

    let (status, log) = Host::new("store: {file: missing/state}").run("api.yaml").run_to_exit();
    assert!(status.code() == Some(1) && log.contains("cannot use the state file"), "{log}");
}

#[tokio::test]
async fn a_damaged_default_file_stops_the_start() {
    let host = Host::new("");
    visit(host.run("api.yaml")).await;
    fs::write(&host.files("state")[0], "damaged").unwrap();
    let (status, log) = host.run("api.yaml").run_to_exit();
    assert!(status.code() == Some(1) && log.contains("it is damaged"), "{log}");
}

#[tokio::test]
async fn a_chosen_file_is_relative_to_the_policy_and_reloads_keep_it() {
    for store in ["", "store: {file: own.redb, memory: {max_budgets: 1k}}"] {
        let host = Host::new(store);
        assert_eq!(visit(host.run("api.yaml")).await, 9);
        assert_eq!(fs::exists(host.path("own.redb")).unwrap(), !store.is_empty());
        let gateway = host.run("api.yaml").start();
        gateway.signal(Signal::HUP);
        gateway.wait_for_log("policy reloaded");
        assert_eq!(remaining(&gateway).await, 8);
    }
}

#[tokio::test]
async fn the_memory_store_and_the_other_commands_save_nothing() {
    for store in ["store: memory", "store: {memory: {max_budgets: 1k}}"] {
        let host = Host::new(store);
        assert_eq!([visit(host.run("api.yaml")).await, visit(host.run("api.yaml")).await], [9, 9]);
        let (_, said) = host.command(&["check", &host.path("api.yaml")]).run_to_exit();
        assert!(said.contains("not saved") && said.contains("a restart empties"), "{said}");
    }
    for (store, shown) in [("", "the default state file"), ("store: {file: own.redb}", "own.redb")]
    {
        let host = Host::new(store);
        let policy = host.path("api.yaml");
        let (_, said) = host.command(&["check", &policy]).run_to_exit();
        assert!(said.contains(shown) && !said.contains("a restart empties"), "{said}");
        let tests = "[{name: one, steps: [{send: GET /, expect: 200}]}]";
        fs::write(host.path("api.test.yaml"), tests).unwrap();
        let log = fs::canonicalize("tests/logs/nginx.log").unwrap();
        for args in [
            &["explain", &policy, "GET /"][..],
            &["test", &policy],
            &["replay", &policy, log.to_str().unwrap()],
        ] {
            let (status, said) = host.command(args).run_to_exit();
            assert!(status.success(), "{said}");
        }
        assert_eq!(host.files("").len(), 2);
    }
}

#[tokio::test]
async fn the_library_saves_only_to_a_chosen_file() {
    use axum::{Router, body::Body, http::Request};
    use tower::ServiceExt as _;

    let peer = tollgate::Peer(([192, 0, 2, 1], 1).into());
    for (store, expected) in [("", ["9", "9"]), ("store: {file: own.redb}", ["9", "8"])] {
        let host = Host::new(store);
        for expected in expected {
            let limiter = tollgate::Limiter::from_file(host.path("api.yaml")).await.unwrap();
            let app = Router::new().fallback(async || "hello").layer(limiter.clone());
            let request = Request::get("/").header("X-Api-Key", KEY).extension(peer);
            let request = request.body(Body::empty()).unwrap();
            let response = app.oneshot(request).await.unwrap();
            assert_eq!(response.headers()["x-ratelimit-remaining"], expected);
            limiter.stop().await;
        }
    }
}
