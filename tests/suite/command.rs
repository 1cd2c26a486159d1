//! The command line: what each command does, says and exits with.

use std::net::{Ipv6Addr, TcpListener};
use std::process::Command;

use crate::support::{Gateway, Launch, Upstream, get};

const SMALLEST: &str = "upstream: http://127.0.0.1:3000\nlimits: {api: 100/min}\nalways: [api]\n";

fn command(line: &str) -> Launch {
    Gateway::with_args(&line.split_whitespace().collect::<Vec<_>>())
}

#[track_caller]
fn assert_exit(launch: Launch, code: i32, says: &str) {
    let (status, output) = launch.run_to_exit();
    assert_eq!(status.code(), Some(code), "{output}");
    assert!(output.contains(says), "{says:?} is not in: {output}");
}

#[tokio::test]
async fn two_flags_limit_an_api() {
    let upstream = Upstream::echo();
    let line = format!("run --upstream {} --limit 2/h --listen 0", upstream.url());
    let gateway = command(&line).start();
    for status in [200, 200, 429] {
        assert_eq!(gateway.get("/").await.status, status);
    }
}

#[tokio::test]
async fn by_and_burst_shape_the_limit() {
    let upstream = Upstream::echo();
    let flags = "--limit 9/day --by header.X-Key --burst 1 --listen 0";
    let gateway = command(&format!("run --upstream {} {flags}", upstream.url())).start();
    for (key, status) in [("a", 200), ("a", 429), ("b", 200)] {
        assert_eq!(gateway.send(get("/").header("X-Key", key)).await.status, status);
    }
}

#[tokio::test]
async fn run_reads_tollgate_yaml_and_flags_override_it() {
    let upstream = Upstream::echo();
    let busy = upstream.address();
    let policy = format!("upstream: http://{busy}\nlisten: {busy}\nstore: redis://{busy}\n");
    let gateway = command("run --listen 0 --store memory").file("tollgate.yaml", policy).start();
    assert_eq!(gateway.get("/").await.status, 200);
    assert_eq!(upstream.connections(), 1, "nothing took it for Redis");
}

#[tokio::test]
async fn a_bare_colon_listens_on_ipv4_and_ipv6() {
    let upstream = Upstream::echo();
    let line = format!("run --upstream {} --limit 9/s --listen :0", upstream.url());
    let gateway = command(&line).start();
    let mut peers = vec!["127.0.0.1"];
    if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok() {
        peers.push("::1");
    }
    for peer in peers {
        get("/").send(std::net::SocketAddr::new(peer.parse().unwrap(), gateway.port())).await;
        assert_eq!(upstream.last().header("x-forwarded-for"), Some(peer));
    }
}

#[tokio::test]
async fn the_demo_does_what_it_says() {
    let demo = command("demo --admin 0 --listen 127.0.0.1:0").start();
    demo.wait_for_log(&format!("curl -i {}/hello", demo.url()));
    let mut client = demo.connect().await;
    assert_eq!(client.get("/hello").await.json()["path"], "/hello");
    for status in [200, 200, 200, 200, 429] {
        assert_eq!(client.get("/hello").await.status, status);
    }
    assert_eq!(client.get("/health").await.status, 200);
}

#[test]
fn check_describes_a_good_policy() {
    assert_exit(command("check").file("tollgate.yaml", SMALLEST), 0, "100/min");
    assert_exit(command("check other.yaml").file("other.yaml", SMALLEST), 0, "100/min");
}

#[test]
fn a_bad_or_missing_policy_exits_with_1() {
    for verb in ["run", "check"] {
        let bad = SMALLEST.replace("always", "allways");
        assert_exit(command(verb).file("tollgate.yaml", bad), 1, "tollgate.yaml:3");
        assert_exit(command(&format!("{verb} absent.yaml")), 1, "absent.yaml");
    }
    assert_exit(command("run"), 1, "--upstream");
}

#[test]
fn a_busy_port_exits_with_1() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap();
    let says = format!("cannot listen on {address}");
    assert_exit(command(&format!("demo --listen {address}")), 1, &says);
}

#[test]
fn a_wrong_call_exits_with_2() {
    for (line, says) in [
        ("", "Usage"),
        ("walk", "walk"),
        ("run --upstream http://127.0.0.1:3000", "--limit"),
        ("run --limit 1/s", "--upstream"),
        ("run --burst 5", "--limit"),
        ("run policy.yaml --upstream http://127.0.0.1:3000 --limit 1/s", "cannot be used with"),
        ("run --upstream http://127.0.0.1:3000 --limit 100", "100/min"),
        ("run --upstream localhost:3000 --limit 1/s", "http://"),
        ("check policy.yaml --store nowhere", "--store"),
        ("demo --listen nowhere", "--listen"),
        ("demo --admin nowhere", "--admin"),
        ("check policy.yaml --admin nowhere", "--admin"),
        ("demo --log-format xml", "json"),
    ] {
        assert_exit(command(line).file("policy.yaml", SMALLEST), 2, says);
    }
}

#[test]
fn logs_are_json_off_a_terminal_unless_told_otherwise() {
    let line = command("demo --admin 0 --listen 0").start().wait_for_log("listening");
    let line: serde_json::Value = serde_json::from_str(&line).unwrap();
    assert_eq!(line["level"], "INFO");

    let line =
        command("demo --admin 0 --listen 0 --log-format text").start().wait_for_log("listening");
    assert!(line.contains(" INFO listening on http://127.0.0.1:"), "{line}");
}

#[tokio::test]
async fn rust_log_sets_the_level() {
    let demo = command("demo --admin 0 --listen 0").env("RUST_LOG", "debug").start();
    crate::support::raw(demo.address(), "not http\r\n\r\n").await;
    assert!(demo.wait_for_log("connection failed").contains("DEBUG"));
}

#[test]
fn closed_output_is_no_failure() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tollgate.yaml"), SMALLEST).unwrap();
    for (args, code) in [(&["check"][..], 0), (&["--help"], 0), (&["check", "absent.yaml"], 1)] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tollgate"));
        command.args(args).current_dir(&folder).stdout(closed.try_clone().unwrap()).stderr(closed);
        assert_eq!(command.status().unwrap().code(), Some(code), "{args:?}");
    }
}

#[test]
fn completions_know_the_commands_in_each_shell() {
    let folder = tempfile::tempdir().unwrap();
    for (shell, hook) in
        [("bash", "complete -F"), ("zsh", "#compdef tollgate"), ("fish", "complete -c tollgate")]
    {
        let mut tollgate = Command::new(env!("CARGO_BIN_EXE_tollgate"));
        let output = tollgate.args(["completions", shell]).output().unwrap();
        let script = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success());
        for word in [hook, "replay", "unban", "log-format"] {
            assert!(script.contains(word), "{shell} lacks {word}");
        }
        std::fs::write(folder.path().join(shell), script).unwrap();
    }
    let parsed = Command::new("bash").arg("-n").arg(folder.path().join("bash")).status();
    assert!(parsed.unwrap().success());
    assert_exit(command("completions cmd"), 2, "bash");
}
