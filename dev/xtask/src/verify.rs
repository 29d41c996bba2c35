//! Checks of a release that are too slow for every run of the tests, or need root.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::dist;
use crate::setup::{self, Tool};
use crate::workspace::{Run, Workspace};

#[derive(Clone, Copy, ValueEnum)]
pub enum Check {
    /// The image, unpacked in a chroot, serves leases
    Image,
    /// A real API server takes the ledger's manifests
    Kubernetes,
    /// systemd-analyze takes the ledger's unit
    Systemd,
    /// Prometheus gives a mesh's stats their labels
    Prometheus,
    /// The tutorial runs on the `weir` of the archive
    Archive,
    /// The tutorial runs on a `weir` that cargo installs from this repository's last commit
    Git,
}

const TUTORIAL: &str = "tutorial::";

pub fn run(workspace: &Workspace, checks: &[Check]) -> Result<()> {
    for check in checks {
        let built = || workspace.dist().join("weir");
        let (tool, weir, tests) = match check {
            Check::Image => (None, built(), "release::image"),
            Check::Kubernetes => (Some(Tool::Kubernetes), built(), "release::kubernetes"),
            Check::Systemd => (Some(Tool::SystemdAnalyze), built(), "release::systemd"),
            Check::Prometheus => (Some(Tool::Prometheus), built(), "release::prometheus"),
            Check::Archive => (None, unpack(workspace)?, TUTORIAL),
            Check::Git => (None, install(workspace)?, TUTORIAL),
        };
        ensure!(
            weir.exists(),
            "{} is missing: run `cargo xtask dist`",
            weir.display()
        );
        setup::ensure(
            workspace,
            &Vec::from_iter(tool.into_iter().chain([Tool::Envoy])),
        )?;
        workspace
            .command("cargo")
            .args(["test", "--package", "weir-e2e", "--test", "envoy", "--"])
            .args(["--include-ignored", tests])
            .env("WEIR_BIN", weir)
            .run()?;
    }
    Ok(())
}

fn unpack(workspace: &Workspace) -> Result<PathBuf> {
    let (dir, name) = (empty_dir(workspace, "archive")?, dist::archive_name());
    let archive = workspace.dist().join(format!("{name}.tar.gz"));
    let mut tar = workspace.command("tar");
    tar.arg("-xzf").arg(archive).arg("-C").arg(&dir).run()?;
    Ok(dir.join(name).join("weir"))
}

/// As a user would, so with nothing of this checkout's builds.
fn install(workspace: &Workspace) -> Result<PathBuf> {
    let dir = empty_dir(workspace, "git")?;
    let mut url = OsString::from("file://");
    url.push(&workspace.root);
    std::process::Command::new("cargo")
        .args(["install", "--locked", "weir-cli", "--git"])
        .arg(url)
        .arg("--root")
        .arg(&dir)
        .current_dir(&dir)
        .env_remove("WEIR_ASSETS")
        .env_remove("CARGO_TARGET_DIR")
        .run()?;
    Ok(dir.join("bin/weir"))
}

fn empty_dir(workspace: &Workspace, name: &str) -> Result<PathBuf> {
    let dir = workspace.target.join("verify").join(name);
    if dir.exists() {
        fs::remove_dir_all(&dir)?;
    }
    fs::create_dir_all(&dir)?;
    Ok(dir)
}
