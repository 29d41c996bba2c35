//! One policy file, enforced by real Envoy and open in the playground.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::build::{self, Part, Profile};
use crate::setup::{self, Tool};
use crate::workspace::Workspace;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);

pub fn run(workspace: &Workspace, fleet: bool) -> Result<()> {
    setup::ensure(workspace, &[Tool::Envoy])?;
    build::parts(workspace, &[Part::Cli], Profile::Dev)?;

    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    let (name, text, proxies) = if fleet {
        ("demo-fleet.yaml", include_str!("demo-fleet.yaml"), 3)
    } else {
        ("demo.yaml", include_str!("demo.yaml"), 1)
    };
    // A copy, so that trying things out leaves the checkout clean.
    let policy = workspace.target.join(name);
    fs::write(&policy, text)?;
    let upstream = free_address(0)?;
    let weir = |subcommand| {
        let mut weir = workspace.command(build::cli_path(workspace, Profile::Dev));
        weir.arg(subcommand);
        weir
    };

    let mut services = vec![start_upstream(workspace, upstream)?];
    let ledger = fleet.then(|| free_address(9903)).transpose()?;
    if let Some(address) = ledger {
        let records = workspace.target.join("demo-ledger.redb");
        // Each demo starts with full budgets.
        let _ = fs::remove_file(&records);
        let mut ledger = weir("ledger");
        let ledger = Service::start("weir ledger", ledger.arg("--store").arg(records), address)?;
        services.push(ledger);
    }
    let mut urls = Vec::new();
    for index in 0..proxies {
        let mut run = weir("run");
        run.arg(&policy).arg(format!("--upstream={upstream}"));
        if let Some(ledger) = ledger {
            run.arg(format!("--ledger={ledger}")).arg("--workers=2");
            // The ledger stops with the proxies, so they must not wait for it.
            run.arg("--drain=1s");
            run.env("WEIR_DIGEST_KEY", "a key for the demo alone");
        }
        if index > 0 {
            // Started together, all would find the default ports free.
            run.args(["--admin=0", "--report=0"]);
        }
        let address = free_address(10_000 + index)?;
        services.push(Service::start("weir run", &mut run, address)?);
        urls.push(format!("http://{address}/"));
    }
    let page = free_address(9900)?;
    services.push(Service::start(
        "weir play",
        weir("play").arg(&policy),
        page,
    )?);

    let started = Instant::now();
    let mut announced = false;
    while !stop.load(Ordering::Relaxed) {
        for service in &mut services {
            if let Some(status) = service.child.try_wait()? {
                // Ctrl-C reaches the services too.
                if stop.load(Ordering::Relaxed) {
                    return Ok(());
                }
                bail!("{} stopped ({status})", service.name);
            }
        }
        if !announced && services.iter().all(Service::is_listening) {
            announced = true;
            println!(
                "\nWeir is running. Ctrl-C stops it.\n\n  \
                 Repeat until refused:  curl -i {}\n  \
                 Open the playground:   http://{page}/\n  \
                 Edit and save:         {}\n",
                urls.join(" "),
                policy.display()
            );
        }
        ensure!(
            announced || started.elapsed() < START_TIMEOUT,
            "the demo did not start in time"
        );
        thread::sleep(POLL);
    }
    Ok(())
}

/// A process that is asked to stop, and awaited, when dropped.
struct Service {
    name: &'static str,
    address: SocketAddr,
    child: Child,
}

impl Service {
    fn start(name: &'static str, command: &mut Command, address: SocketAddr) -> Result<Self> {
        Self::spawn(name, command.arg(format!("--listen={address}")), address)
    }

    fn spawn(name: &'static str, command: &mut Command, address: SocketAddr) -> Result<Self> {
        let child = command.spawn();
        let child = child.with_context(|| format!("cannot start {name}"))?;
        Ok(Self {
            name,
            address,
            child,
        })
    }

    fn is_listening(&self) -> bool {
        TcpStream::connect(self.address).is_ok()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // Not SIGKILL: `weir run` has an Envoy of its own to end.
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            let _ = self.child.wait();
        }
    }
}

/// Another Envoy, which answers every request itself.
fn start_upstream(workspace: &Workspace, address: SocketAddr) -> Result<Service> {
    let filters = "type.googleapis.com/envoy.extensions.filters";
    let reply = json!({ "status": 200, "body": { "inline_string": "Hello from the upstream.\n" } });
    let route = json!({ "match": { "prefix": "/" }, "direct_response": reply });
    let router = json!({ "@type": format!("{filters}.http.router.v3.Router") });
    let http = json!({
        "@type": format!("{filters}.network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "upstream",
        "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": [route] }] },
        "http_filters": [{ "name": "router", "typed_config": router }],
    });
    let listener = json!({
        "address": { "socket_address": { "address": address.ip(), "port_value": address.port() } },
        "filter_chains": [{ "filters": [{ "name": "http", "typed_config": http }] }],
    });
    let config = json!({ "static_resources": { "listeners": [listener] } });
    let mut envoy = workspace.command(workspace.tool("envoy"));
    envoy.args([
        "--disable-hot-restart",
        "--concurrency",
        "1",
        "--log-level",
        "error",
    ]);
    envoy.args(["--config-yaml", &config.to_string()]);
    Service::spawn("the upstream", &mut envoy, address)
}

/// The preferred port if it is free, else any.
fn free_address(preferred: u16) -> Result<SocketAddr> {
    let candidates = [preferred, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    Ok(TcpListener::bind(&candidates[..])?.local_addr()?)
}
