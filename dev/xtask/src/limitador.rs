//! Builds the fleet benchmark's peer, which is outside the workspace.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::files;
use crate::workspace::{Run, Workspace};

const VERSION: &str = "0.14.0";
/// As published, the crate's Redis storage compiles only beside its disk storage, which takes
/// RocksDB. These two items are all that it lacks, so a copy has their condition removed.
const CONDITION: &str = "#[cfg(feature = \"disk_storage\")]";
const FILES: [&str; 2] = ["src/counter.rs", "src/storage/keys.rs"];

/// Returns its binary.
pub fn build(workspace: &Workspace) -> Result<PathBuf> {
    let dir = workspace.target.join("limitador");
    if !dir.join("source").exists() {
        let draft = dir.join("draft");
        fs::create_dir_all(&draft)?;
        files::copy_tree(&download(workspace, &dir)?, &draft)?;
        for file in FILES.map(|file| draft.join(file)) {
            fs::write(&file, fs::read_to_string(&file)?.replace(CONDITION, ""))?;
        }
        fs::rename(draft, dir.join("source"))?;
    }
    workspace
        .command("cargo")
        .args(["build", "--release"])
        .arg("--manifest-path=dev/weir-bench/limitador/Cargo.toml")
        .env("CARGO_TARGET_DIR", &dir)
        .run()
        .context("cannot build Limitador, which needs pkg-config and OpenSSL's headers")?;
    Ok(dir.join("release/limitador-front"))
}

/// Has Cargo fetch the crate for a package that only depends on it, and says where it is.
fn download(workspace: &Workspace, dir: &Path) -> Result<PathBuf> {
    let manifest = dir.join("fetch/Cargo.toml");
    fs::create_dir_all(dir.join("fetch"))?;
    let package = format!(
        "workspace = {{}}\npackage = {{ name = 'fetch', edition = '2024' }}\nlib.path = 'none.rs'\n\
         dependencies.limitador = {{ version = '={VERSION}', default-features = false }}\n"
    );
    fs::write(&manifest, package)?;
    let mut cargo = workspace.command("cargo");
    cargo.args(["metadata", "--format-version=1", "--manifest-path"]);
    let metadata: Value = serde_json::from_str(&cargo.arg(manifest).read()?)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let found = packages.find(|package| package["name"] == "limitador");
    let source = found.and_then(|found| Path::new(found["manifest_path"].as_str()?).parent());
    Ok(source.context("Cargo did not fetch limitador")?.to_owned())
}
