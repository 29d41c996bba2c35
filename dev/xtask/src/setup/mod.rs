//! Installs what a machine with only Rust, Node and Python lacks. Each check is cheap enough to run before every task.

mod go;
mod npm;
mod programs;
mod python;
mod rust;

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::workspace::{Run, Workspace};
pub use python::{EnvoyVersion, envoy};

#[derive(Clone, Copy, ValueEnum)]
pub enum Tool {
    WasmTarget,
    WasmBindgen,
    WasmPack,
    NpmPackages,
    Envoy,
    PythonClients,
    GoClient,
    Firefox,
    Chromium,
    Valkey,
    Wrk,
    H2load,
    Nginx,
    Caddy,
    Traefik,
    Haproxy,
    Time,
    Kubernetes,
    Prometheus,
    SystemdAnalyze,
}

impl Tool {
    pub const FOR_TESTS: &[Self] = &[
        Self::WasmTarget,
        Self::WasmBindgen,
        Self::WasmPack,
        Self::NpmPackages,
        Self::Envoy,
        Self::PythonClients,
        Self::GoClient,
        Self::Firefox,
        Self::Chromium,
        Self::Valkey,
        Self::Nginx,
        Self::Caddy,
        Self::Traefik,
        Self::Haproxy,
    ];

    fn ensure(self, workspace: &Workspace) -> Result<()> {
        match self {
            Self::WasmTarget => rust::wasm_target(workspace),
            Self::WasmBindgen => rust::wasm_bindgen(workspace),
            Self::WasmPack => programs::WASM_PACK.ensure(workspace),
            Self::NpmPackages => npm::packages(workspace),
            Self::Envoy => python::default_envoy(workspace),
            Self::PythonClients => python::clients(workspace),
            Self::GoClient => go::client(workspace),
            Self::Firefox => programs::FIREFOX.ensure(workspace),
            Self::Chromium => programs::CHROMIUM
                .ensure(workspace)
                .and_then(|()| programs::CHROMEDRIVER.ensure(workspace)),
            Self::Valkey => programs::VALKEY.ensure(workspace),
            Self::Wrk => programs::WRK.ensure(workspace),
            Self::H2load => programs::H2LOAD.ensure(workspace),
            Self::Time => programs::TIME.ensure(workspace),
            Self::Kubernetes => programs::KUBERNETES
                .iter()
                .try_for_each(|it| it.ensure(workspace)),
            Self::Prometheus => programs::PROMETHEUS.ensure(workspace),
            Self::SystemdAnalyze => programs::SYSTEMD_ANALYZE.ensure(workspace),
            Self::Nginx => programs::NGINX.ensure(workspace),
            Self::Caddy => programs::CADDY.ensure(workspace),
            Self::Traefik => programs::TRAEFIK.ensure(workspace),
            Self::Haproxy => programs::HAPROXY.ensure(workspace),
        }
    }
}

/// Installs every tool that it can, then names all that it could not.
pub fn ensure(workspace: &Workspace, tools: &[Tool]) -> Result<()> {
    let lock = File::create(workspace.tools.join("lock"))?;
    lock.lock()?;
    let missing: Vec<_> = tools
        .iter()
        .filter_map(|tool| tool.ensure(workspace).err())
        .map(|error| format!("\n  - {error:#}"))
        .collect();
    ensure!(
        missing.is_empty(),
        "set-up is incomplete:{}",
        missing.concat()
    );
    Ok(())
}

/// Installs unless `stamp` records that exactly `pins` were installed. An interrupted install leaves no stamp.
fn install_once(
    name: &str,
    stamp: &Path,
    pins: &str,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if !fs::read_to_string(stamp).is_ok_and(|installed| installed == pins) {
        announce(name);
        install()?;
        fs::write(stamp, pins)?;
    }
    Ok(())
}

fn announce(name: &str) {
    eprintln!("  Installing {name}");
}

fn conda_install(workspace: &Workspace, prefix: &Path, packages: &[&str]) -> Result<()> {
    // micromamba refuses the remains of an interrupted install.
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    workspace
        .command("micromamba")
        .args(["create", "--yes", "--quiet", "--override-channels"])
        .args(["--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .run()
}

fn cargo_install(workspace: &Workspace, package: &str) -> Result<()> {
    workspace
        .command("cargo")
        .args(["install", "--locked", "--force", package, "--root"])
        .arg(&workspace.tools)
        // These tools run for a second or two, so full optimisation would never repay its build time.
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1")
        .env_remove("CARGO_TARGET_DIR")
        .run()
}
