//! One Envoy process.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Call, Reply, eventually, tools};

/// What Envoy logs when a filter traps or panics, or when it crashes itself.
const SIGNS_OF_A_CRASH: [&str; 4] = ["Uncaught", "panicked at", "Function: proxy_", "[backtrace]"];

/// How to start Envoy.
pub struct Launch {
    pub binary: PathBuf,
    pub workers: usize,
    pub env: Vec<(String, String)>,
    pub log_level: &'static str,
    /// Holds the bootstrap, the log and any file that the configuration names. Removed with Envoy.
    pub dir: TempDir,
}

impl Default for Launch {
    fn default() -> Self {
        Self {
            binary: tools::envoy(),
            workers: 4,
            env: Vec::new(),
            log_level: "info",
            dir: TempDir::with_prefix("weir-").expect("a temporary directory"),
        }
    }
}

/// Killed on drop, which panics if the log shows a crash.
pub struct Envoy {
    child: Child,
    launch: Launch,
    admin: SocketAddr,
    expects_crash: bool,
}

impl Envoy {
    /// Returns once every worker is listening. The admin interface is put on a free port.
    pub async fn start(bootstrap: &Value, launch: Launch) -> Self {
        let file = |name| launch.dir.path().join(name);
        let mut bootstrap = bootstrap.clone();
        bootstrap["admin"]["address"] =
            json!({ "socket_address": { "address": "127.0.0.1", "port_value": 0 } });
        fs::write(file("envoy.json"), bootstrap.to_string()).expect("a written bootstrap");
        let log = File::create(file("envoy.log")).expect("a log file");
        let child = Command::new(&launch.binary)
            .arg("--config-path")
            .arg(file("envoy.json"))
            .arg("--admin-address-path")
            .arg(file("admin-address"))
            .args(["--concurrency", &launch.workers.to_string()])
            .args(["--log-level", launch.log_level])
            .args(["--file-flush-interval-msec", "100", "--disable-hot-restart"])
            .envs(launch.env.iter().cloned())
            .stdin(Stdio::null())
            .stdout(File::create(file("stdout.log")).expect("a log file"))
            .stderr(log)
            .spawn()
            .expect("Envoy to start");
        let mut envoy = Self {
            child,
            launch,
            admin: ([127, 0, 0, 1], 0).into(),
            expects_crash: false,
        };
        eventually("Envoy's workers", async || envoy.has_started().await).await;
        envoy
    }

    async fn has_started(&mut self) -> bool {
        let exit = self.child.try_wait().expect("Envoy's status");
        assert!(exit.is_none(), "Envoy exited while starting");
        let Ok(admin) = self.read("admin-address").trim().parse() else {
            return false;
        };
        self.admin = admin;
        self.stat("listener_manager.workers_started").await == 1
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn dir(&self) -> &Path {
        self.launch.dir.path()
    }

    pub fn workers(&self) -> usize {
        self.launch.workers
    }

    pub fn admin_address(&self) -> SocketAddr {
        self.admin
    }

    pub async fn admin(&self, path: &str) -> Reply {
        Call::get(path).send(self.admin).await
    }

    /// The address of the listener with this name, which may have asked for port 0.
    pub async fn listener(&self, name: &str) -> SocketAddr {
        let all = self.admin("/listeners?format=json").await.json();
        let mut listeners = all["listener_statuses"].as_array().into_iter().flatten();
        let found = listeners.find(|listener| listener["name"] == name);
        let found = found.unwrap_or_else(|| panic!("no listener is named {name}: {all}"));
        let socket = &found["local_address"]["socket_address"];
        let ip = socket["address"].as_str().and_then(|ip| ip.parse().ok());
        let port = socket["port_value"].as_u64().expect("a port");
        SocketAddr::new(ip.expect("an address"), port as u16)
    }

    /// The counters and gauges whose names fit a regular expression.
    pub async fn stats(&self, pattern: &str) -> BTreeMap<String, u64> {
        let text = self.admin(&format!("/stats?filter={pattern}")).await.text();
        let stat = |line: &str| {
            let (name, value) = line.rsplit_once(": ")?;
            Some((name.to_owned(), value.parse().ok()?))
        };
        text.lines().filter_map(stat).collect()
    }

    /// Zero if it does not exist yet.
    pub async fn stat(&self, name: &str) -> u64 {
        self.stats(name).await.remove(name).unwrap_or(0)
    }

    /// Bytes of memory in use, including that of the Wasm VMs.
    pub fn resident_bytes(&self) -> u64 {
        crate::process::resident_bytes("-p", self.pid())
    }

    /// Bytes allocated on Envoy's heap, where shared data lives. Steadier than resident memory.
    pub async fn heap_bytes(&self) -> u64 {
        let memory = self.admin("/memory").await.json();
        let allocated = memory["allocated"].as_str().and_then(|it| it.parse().ok());
        allocated.expect("a count of bytes")
    }

    /// Envoy's own log.
    pub fn log(&self) -> String {
        self.read("envoy.log")
    }

    /// A file in [`Self::dir`]; empty if it is not there yet. Standard output is `stdout.log`.
    pub fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.dir().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Replaces a file by renaming, which is the only change that Envoy watches for.
    pub fn replace_file(&self, path: &Path, contents: &str) {
        let draft = path.with_extension("draft");
        fs::write(&draft, contents).expect("a written file");
        fs::rename(draft, path).expect("a renamed file");
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("a running Envoy");
    }

    /// Waits for Envoy to end by itself.
    pub async fn exit_status(&mut self) -> ExitStatus {
        let child = &mut self.child;
        eventually("Envoy to exit", async || {
            !matches!(child.try_wait(), Ok(None))
        })
        .await;
        child.wait().expect("Envoy's status")
    }

    /// For a test that kills a VM on purpose.
    pub fn expect_crash(&mut self) {
        self.expects_crash = true;
    }
}

impl Drop for Envoy {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let log = self.log();
        let crashed = SIGNS_OF_A_CRASH.iter().any(|sign| log.contains(sign));
        let unexpected = crashed != self.expects_crash;
        if unexpected || std::thread::panicking() {
            let routine = |line: &&str| line.contains("][info][") && !line.contains("[wasm]");
            let lines = log.lines().filter(|line| !routine(line)).take(60);
            eprintln!("Envoy's log:\n{}", lines.collect::<Vec<_>>().join("\n"));
        }
        if unexpected && !std::thread::panicking() {
            panic!(
                "Envoy's log shows {} crash",
                if crashed { "a" } else { "no" }
            );
        }
    }
}
