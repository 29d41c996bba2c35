//! `weir ledger`, as a user runs it.

use std::net::SocketAddr;
use std::process::Command;

use weir_deploy::LEDGER_TOKEN;

use crate::ledger_client;
use crate::{Call, Process, tools};

const READY: &str = "The ledger is ready on http";

pub struct Ledger {
    pub process: Process,
    pub address: SocketAddr,
}

impl Ledger {
    pub const TOKEN: &str = "the-ledger's-token";
    /// What the rig's proxies have as `WEIR_DIGEST_KEY`.
    pub const DIGEST_KEY: &str = "the fleet's digest key";

    /// `store` is a URL, or a file in the process's own directory.
    pub async fn start(store: &str) -> Self {
        let started = Self::start_with(store, |_| {}).await;
        started.unwrap_or_else(|log| panic!("the ledger did not start: {log}"))
    }

    /// Fails with the ledger's log.
    pub async fn start_with(store: &str, adjust: impl Fn(&mut Command)) -> Result<Self, String> {
        loop {
            // Not port 0, so that it comes back at the same address.
            let address = SocketAddr::from(([127, 0, 0, 1], tools::free_port()));
            let mut command = Command::new(tools::weir());
            command.args(["ledger", "--store", store, "--listen", &address.to_string()]);
            adjust(command.env(LEDGER_TOKEN, Self::TOKEN));
            let mut process = Process::spawn(command);
            match process.until_it_says(READY).await {
                Err(log) if log.contains("Address already in use") => {}
                said => return said.map(|_| Self { process, address }),
            }
        }
    }

    /// After SIGKILL, at the same address and on the same store.
    pub async fn restart(&mut self) {
        self.process.restart();
        self.process.until_it_says(READY).await.expect("a restart");
    }

    /// What is used or reserved of a limit, and what is lent, in whole units. `user` is the
    /// caller's `x-user`, and the request is to the path `/LIMIT`. It changes nothing.
    pub async fn usage(&self, policy: &str, limit: &str, user: &str) -> (u64, u64) {
        ledger_client::usage(self.address, policy, limit, user).await
    }

    pub async fn is_healthy(&self) -> bool {
        Call::get("/healthz").send(self.address).await.status == 200
    }

    /// A sample of `/metrics`, by what follows `weir_ledger_` in its name and labels.
    pub async fn metric(&self, name: &str) -> Option<f64> {
        let text = Call::get("/metrics").send(self.address).await.text();
        let prefix = format!("weir_ledger_{name} ");
        let sample = text.lines().find_map(|line| line.strip_prefix(&prefix));
        sample.map(|sample| sample.parse().expect("a number"))
    }
}
