//! One policy file, enforced by real Envoy and open in the playground.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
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
    let upstream = serve_upstream()?;
    let weir = |subcommand| {
        let mut weir = workspace.command(build::cli_path(workspace, Profile::Dev));
        weir.arg(subcommand);
        weir
    };

    let mut services = Vec::new();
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

/// A `weir` process that is asked to stop, and awaited, when dropped.
struct Service {
    name: &'static str,
    address: SocketAddr,
    child: Child,
}

impl Service {
    fn start(name: &'static str, command: &mut Command, address: SocketAddr) -> Result<Self> {
        let child = command.arg(format!("--listen={address}")).spawn();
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

fn serve_upstream() -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let server =
        tiny_http::Server::from_listener(listener, None).map_err(|error| anyhow!(error))?;
    thread::spawn(move || {
        for request in server.incoming_requests() {
            // A caller who left needs no answer.
            let _ = request.respond(tiny_http::Response::from_string(
                "Hello from the upstream.\n",
            ));
        }
    });
    Ok(address)
}

/// The preferred port if it is free, else any.
fn free_address(preferred: u16) -> Result<SocketAddr> {
    let candidates = [preferred, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    Ok(TcpListener::bind(&candidates[..])?.local_addr()?)
}
