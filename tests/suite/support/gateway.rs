//! The real binary, running in a folder of its own.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, ExitStatus};

use rustix::process::Signal;
use tempfile::TempDir;

use super::client::{Call, Client, Reply, get};
use super::process::Process;

const POLICY: &str = "tollgate.yaml";
const LISTENING: &str = "listening on http";

pub struct Gateway {
    process: Process,
    address: SocketAddr,
    folder: TempDir,
}

impl Gateway {
    /// Runs `policy` on a free port, and returns once it listens.
    pub fn start(policy: &str) -> Self {
        Self::with_policy(policy).start()
    }

    /// As `start`, with room for files, arguments and variables.
    pub fn with_policy(policy: &str) -> Launch {
        Self::with_args(&["run", POLICY, "--listen", "127.0.0.1:0"]).file(POLICY, policy)
    }

    /// As `with_policy`, for a policy with a `listen` of its own. `address` is the first listener's.
    pub fn with_listeners(policy: &str) -> Launch {
        Self::with_args(&["run", POLICY]).file(POLICY, policy)
    }

    /// Any command line that makes the binary listen. Nothing is added to it.
    pub fn with_args(args: &[&str]) -> Launch {
        let folder = TempDir::new().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tollgate"));
        command.current_dir(&folder).env_remove("RUST_LOG").args(args);
        command.env("STATE_DIRECTORY", folder.path());
        Launch { command, folder }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address of the first listener with TLS.
    pub fn tls_address(&self) -> SocketAddr {
        address_in(&self.wait_for_log("listening on https://"))
    }

    /// The admin listener's address. The policy needs `admin: 127.0.0.1:0`, or the call `--admin`.
    pub fn admin_address(&self) -> SocketAddr {
        address_in(&self.wait_for_log("admin on http://"))
    }

    /// Sends one request to the admin listener.
    pub async fn admin(&self, call: Call) -> Reply {
        call.send(self.admin_address()).await
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Its working folder, which holds `tollgate.yaml`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub async fn get(&self, target: &str) -> Reply {
        self.send(get(target)).await
    }

    /// Sends one request on a connection of its own.
    pub async fn send(&self, call: Call) -> Reply {
        call.send(self.address).await
    }

    /// Opens a connection for many requests.
    pub async fn connect(&self) -> Client {
        Client::connect(self.address).await
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// What it has written so far, to either stream.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Blocks until a line contains `text`, and returns that line.
    pub fn wait_for_log(&self, text: &str) -> String {
        self.process.wait_for_log(text)
    }

    /// While paused, nothing reads its output, and the pipe fills.
    pub fn pause_log(&self, is_paused: bool) {
        self.process.pause_log(is_paused);
    }

    /// The value of one series, written as `/metrics` writes it.
    pub async fn metric(&self, series: &str) -> Option<u64> {
        let reply = self.admin(get("/metrics")).await;
        reply.text().lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.process.wait_for_exit()
    }
}

/// A gateway that is about to start.
pub struct Launch {
    command: Command,
    folder: TempDir,
}

impl Launch {
    /// Puts a file beside the policy.
    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), contents).unwrap();
        self
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Starts it under the shell's `ulimit` with `options`, such as `-n 256`.
    pub fn ulimit(mut self, options: &str) -> Self {
        let (inner, script) = (self.command, format!("ulimit {options} && exec \"$@\""));
        self.command = Command::new("sh");
        self.command.args(["-c", &script, "sh"]).arg(inner.get_program()).args(inner.get_args());
        self.command.current_dir(&self.folder);
        for (name, value) in inner.get_envs() {
            match value {
                Some(value) => self.command.env(name, value),
                None => self.command.env_remove(name),
            };
        }
        self
    }

    pub fn start(self) -> Gateway {
        let process = Process::spawn(self.command);
        let address = address_in(&process.wait_for_log(LISTENING));
        Gateway { process, address, folder: self.folder }
    }

    /// For a gateway that should not start: its exit status and its log.
    pub fn run_to_exit(self) -> (ExitStatus, String) {
        let mut process = Process::spawn(self.command);
        (process.wait_for_exit(), process.whole_log())
    }
}

fn address_in(line: &str) -> SocketAddr {
    let (_, rest) = line.split_once("://").unwrap();
    rest.split(['"', ' ', '/']).next().unwrap().parse().unwrap()
}
