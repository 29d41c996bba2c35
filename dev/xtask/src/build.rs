//! Builds the filter, the native module, the page, and the `weir` binary that carries them.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use crate::setup::{self, Tool};
use crate::workspace::{Run, WASM_TARGET, Workspace};
use crate::{files, glibc, imports};

/// For the module that the first result waits for. Functions that are not inlined, and whose names
/// sort by their types, compress better.
const SMALL: &[&str] = &[
    "--config",
    "target.wasm32-unknown-unknown.rustflags = \
     ['-Csymbol-mangling-version=v0', '-Cllvm-args=-inlinehint-threshold=30']",
];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    /// target/dist/weir_filter.wasm
    Filter,
    /// target/dist/libweir.so, on Linux
    Module,
    /// target/dist/web/
    Page,
    /// target/dist/weir, with the others inside it
    Cli,
}

/// How the `weir` binary is built. The modules are always release builds.
#[derive(Clone, Copy)]
pub enum Profile {
    Dev,
    Release,
}

pub fn parts(workspace: &Workspace, parts: &[Part], profile: Profile) -> Result<()> {
    let with_cli = parts.contains(&Part::Cli);
    if with_cli || parts.contains(&Part::Filter) {
        filter(workspace)?;
    }
    if cfg!(target_os = "linux") && (with_cli || parts.contains(&Part::Module)) {
        native_module(workspace)?;
    }
    if with_cli || parts.contains(&Part::Page) {
        page(workspace)?;
    }
    if with_cli {
        cli(workspace, profile)?;
    }
    Ok(())
}

pub fn cli_path(workspace: &Workspace, profile: Profile) -> PathBuf {
    match profile {
        Profile::Dev => workspace.target.join("debug/weir"),
        Profile::Release => workspace.dist().join("weir"),
    }
}

/// One cargo command for each module: built together, the filter would gain the page's imports.
pub fn wasm_module(
    workspace: &Workspace,
    package: &str,
    profile: &str,
    options: &[&str],
) -> Result<PathBuf> {
    setup::ensure(workspace, &[Tool::WasmTarget])?;
    workspace
        .wasm_command("cargo")
        .args([
            "build",
            "--profile",
            profile,
            "--target",
            WASM_TARGET,
            "--package",
            package,
        ])
        .args(options)
        .run()?;
    let file = format!("{WASM_TARGET}/{profile}/{}.wasm", package.replace('-', "_"));
    Ok(workspace.target.join(file))
}

fn filter(workspace: &Workspace) -> Result<()> {
    let module = fs::read(wasm_module(workspace, "weir-filter", "release", &[])?)?;
    imports::check(&module)?;
    files::write(&workspace.filter(), &module)
}

fn native_module(workspace: &Workspace) -> Result<()> {
    let mut cargo = workspace.command("cargo");
    cargo.args(["build", "--release", "--package", "weir-native"]);
    cargo.run()?;
    let module = fs::read(workspace.target.join("release/libweir_native.so"))?;
    if std::env::var_os("WEIR_ANY_GLIBC").is_none() {
        glibc::check(&module)?;
    }
    files::write(&workspace.module(), &module)
}

fn page(workspace: &Workspace) -> Result<()> {
    setup::ensure(workspace, &[Tool::WasmBindgen, Tool::NpmPackages])?;
    for (package, options) in [("weir-web", SMALL), ("weir-web-logs", &[])] {
        let module = wasm_module(workspace, package, "page", options)?;
        workspace
            .command("wasm-bindgen")
            .args(["--target", "web", "--out-dir", "web/pkg"])
            .args(["--omit-default-module-path", "--remove-producers-section"])
            .arg(module)
            .run()?;
    }
    workspace.npm(&["run", "--silent", "build"]).run()?;
    files::copy_tree(&workspace.web().join("dist"), &workspace.dist().join("web"))
}

fn cli(workspace: &Workspace, profile: Profile) -> Result<()> {
    let mut cargo = workspace.command("cargo");
    cargo.args(["build", "--package", "weir-cli"]);
    match profile {
        Profile::Dev => cargo.run(),
        Profile::Release => {
            cargo.arg("--release").run()?;
            let built = workspace.target.join("release/weir");
            files::copy_file(&built, &cli_path(workspace, profile))
        }
    }
}
