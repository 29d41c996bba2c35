//! `weir run`, as a user runs it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;
use weir_deploy::{DIGEST_KEY, LEDGER_TOKEN};

use crate::{Call, Ledger, Process, eventually, process, tools};

const POLICY: &str = "policy.yaml";

/// Stopped on drop. Its directory holds `policy.yaml` and `access.log`.
pub struct Run {
    pub process: Process,
    /// The traffic listener.
    pub address: SocketAddr,
    pub report_address: SocketAddr,
    pub admin_address: SocketAddr,
}

impl Run {
    pub async fn start(
        policy: &str,
        upstream: impl std::fmt::Display,
        adjust: impl FnOnce(&mut Command),
    ) -> Self {
        let dir = TempDir::with_prefix("weir-").expect("a directory");
        fs::write(dir.path().join(POLICY), policy).expect("a written policy");
        let mut weir = Command::new(tools::weir());
        weir.args(["run", POLICY, "--access-log=access.log"])
            .args(["--listen=0", "--admin=0", "--report=0"])
            .arg(format!("--upstream={upstream}"))
            .args(tools::host_flag())
            .arg("--envoy")
            .arg(tools::envoy())
            .env("TMPDIR", dir.path());
        adjust(&mut weir);
        let mut process = Process::spawn_in(weir, dir);
        let [address, report_address, admin_address] = addresses(&mut process).await;
        Self {
            process,
            address,
            report_address,
            admin_address,
        }
    }

    /// With two workers, and these further flags.
    pub async fn in_fleet(
        policy: &str,
        ledger: &Ledger,
        upstream: SocketAddr,
        flags: &[&str],
    ) -> Self {
        Self::start(policy, upstream, |weir| {
            weir.args(["--workers=2", &format!("--ledger={}", ledger.address)]);
            weir.args(flags);
            weir.envs([
                (DIGEST_KEY, Ledger::DIGEST_KEY),
                (LEDGER_TOKEN, Ledger::TOKEN),
            ]);
        })
        .await
    }

    /// Sends SIGTERM and waits. Fails with the log unless it exits with 0.
    pub async fn stop(&mut self) -> Result<(), String> {
        self.process.terminate();
        let status = self.process.until_it_exits().await;
        status
            .success()
            .then_some(())
            .ok_or_else(|| self.process.log())
    }

    /// On other ports. Kills it if it is running.
    pub async fn restart(&mut self) {
        self.process.restart();
        [self.address, self.report_address, self.admin_address] =
            addresses(&mut self.process).await;
    }

    pub fn policy_file(&self) -> PathBuf {
        self.process.dir().join(POLICY)
    }

    pub fn save(&self, policy: &str) {
        fs::write(self.policy_file(), policy).expect("a written policy");
    }

    /// Returns once the new policy is in force.
    pub async fn reload(&self, policy: &str) {
        let reloads = || self.process.log().matches("Reloaded ").count();
        let before = reloads();
        self.save(policy);
        eventually("a reload", async || reloads() > before).await;
    }

    /// On a new connection, which any worker may take.
    pub async fn send(&self, call: &Call) -> crate::Reply {
        call.send(self.address).await
    }

    /// What `weir top` reads.
    pub async fn report(&self) -> Value {
        Call::get("/").send(self.report_address).await.json()
    }

    /// Bytes of memory that its Envoy uses. Needs Linux.
    pub fn resident_bytes(&self) -> u64 {
        process::resident_bytes("--ppid", self.process.pid())
    }
}

/// With signals that it can handle, so that it ends its Envoy on any system.
impl Drop for Run {
    fn drop(&mut self) {
        while self.process.status().is_none() {
            self.process.terminate();
            thread::sleep(Duration::from_millis(50));
        }
    }
}

async fn addresses(process: &mut Process) -> [SocketAddr; 3] {
    let ready = process.until_it_says("/stats/prometheus").await;
    ready.unwrap_or_else(|log| panic!("`weir run` did not start: {log}"));
    let log = process.log();
    let log = log.replace("ready on https://", "ready on http://");
    ["ready on http://", "--report ", "metrics  http://"].map(|words| {
        let rest = log.split_once(words).expect("an address").1;
        let address = rest.split([',', '/', '\n']).next();
        address.and_then(|it| it.parse().ok()).expect("an address")
    })
}
