//! The Wasm target, and the wasm-bindgen that matches the lock file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::{announce, cargo_install, conda_install};
use crate::workspace::{Run, WASM_TARGET, Workspace};

/// conda-forge has no Wasm library for 1.95, the oldest Rust that builds Weir.
const CONDA_TOOLCHAIN: &[&str] = &["rust=1.96.0", "rust-std-wasm32-unknown-unknown=1.96.0"];

pub fn wasm_target(workspace: &Workspace) -> Result<()> {
    let library = workspace
        .wasm_command("rustc")
        .args(["--print", "target-libdir", "--target", WASM_TARGET])
        .read();
    if library.is_ok_and(|directory| Path::new(&directory).is_dir()) {
        return Ok(());
    }
    announce(WASM_TARGET);
    let toolchain = workspace.wasm_toolchain();
    if toolchain.exists() {
        fs::remove_dir_all(&toolchain)?;
    }
    workspace
        .command("rustup")
        .args(["target", "add", WASM_TARGET])
        .run()
        .or_else(|error| {
            eprintln!("{error:#}; taking a toolchain from conda-forge");
            conda_install(workspace, &toolchain, CONDA_TOOLCHAIN)
        })
        .with_context(|| {
            format!("the Wasm target is missing; run `rustup target add {WASM_TARGET}`")
        })
}

/// The tool reads a format private to its own version of the library, so no other version will do.
pub fn wasm_bindgen(workspace: &Workspace) -> Result<()> {
    let lock = fs::read_to_string(workspace.root.join("Cargo.lock"))?;
    let version = locked_version(&lock, "wasm-bindgen").context("Cargo.lock lacks wasm-bindgen")?;
    let installed = workspace.command("wasm-bindgen").arg("--version").read();
    if installed.is_ok_and(|line| line.split(' ').nth(1) == Some(version)) {
        return Ok(());
    }
    let package = format!("wasm-bindgen-cli@{version}");
    announce(&package);
    cargo_install(workspace, &package)
        .with_context(|| format!("wasm-bindgen is missing; run `cargo install --locked {package}`"))
}

fn locked_version<'a>(lock: &'a str, package: &str) -> Option<&'a str> {
    let name = format!("name = \"{package}\"");
    let version = lock.lines().skip_while(|line| *line != name).nth(1)?;
    version.split('"').nth(1)
}

#[cfg(test)]
mod tests {
    use super::locked_version;

    #[test]
    fn the_locked_version_is_that_of_the_exact_name() {
        let lock =
            "name = \"a-macro\"\r\nversion = \"2.0.0\"\r\nname = \"a\"\r\nversion = \"1.2.3\"\r\n";
        assert_eq!(locked_version(lock, "a"), Some("1.2.3"));
        assert_eq!(locked_version(lock, "b"), None);
    }
}
