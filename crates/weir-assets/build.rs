//! Finds or builds the filter, the native module and the page, and writes the expressions that embed them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

/// What tools write into a checkout.
const NOT_SOURCE: [&str; 6] = [
    ".git",
    ".tools",
    "target",
    "node_modules",
    "web/pkg",
    "web/dist",
];

fn main() {
    if let Err(error) = locate().and_then(|assets| embed(&assets)) {
        for line in format!("{error:#}").lines() {
            println!("cargo::error={line}");
        }
    }
}

/// The directory that holds `weir_filter.wasm`, `libweir.so` and `web/`.
fn locate() -> Result<PathBuf> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    if env::var("PROFILE")? == "debug" {
        let dist = root.join("target/dist");
        fs::create_dir_all(&dist)?;
        return Ok(dist);
    }
    println!("cargo::rerun-if-env-changed=WEIR_ASSETS");
    match env::var_os("WEIR_ASSETS") {
        Some(directory) => Ok(directory.into()),
        None => build_in_copy(&root.canonicalize()?),
    }
}

/// `cargo install` runs no xtask, so run it here: in a copy, since a build script must leave its sources alone.
fn build_in_copy(root: &Path) -> Result<PathBuf> {
    let copy = out_dir()?.join("workspace");
    let sources = WalkDir::new(root)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| {
            !NOT_SOURCE.iter().any(|name| entry.path().ends_with(name))
                && !copy.starts_with(entry.path())
        });
    for entry in sources {
        let entry = entry?;
        if entry.file_type().is_file() {
            watch(entry.path());
            let destination = copy.join(entry.path().strip_prefix(root)?);
            fs::create_dir_all(destination.parent().unwrap_or(&copy))?;
            fs::copy(entry.path(), destination)?;
        }
    }
    let output = Command::new(env::var("CARGO")?)
        .args([
            "run",
            "--quiet",
            "--locked",
            "--package=xtask",
            "--",
            "build",
            "filter",
            "module",
            "page",
        ])
        .current_dir(&copy)
        .env("CARGO_TARGET_DIR", copy.join("target"))
        .env("WEIR_ANY_GLIBC", "1")
        // These describe the native build, and would mislead the Wasm ones.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    let cause = log.lines().skip_while(|line| !line.starts_with("error"));
    let cause = cause.collect::<Vec<_>>().join("\n");
    ensure!(
        output.status.success(),
        "cannot build the filter and the page:\n{cause}"
    );
    Ok(copy.join("target/dist"))
}

fn embed(assets: &Path) -> Result<()> {
    let (filter, page) = (assets.join("weir_filter.wasm"), assets.join("web"));
    if env::var("PROFILE")? != "debug" {
        for required in [&filter, &page.join("index.html")] {
            fs::metadata(required)
                .with_context(|| format!("cannot embed {}", required.display()))?;
        }
    }
    // Cargo reruns a script every time while a watched path is missing.
    let module = assets.join("libweir.so");
    for path in [&filter, &module, &page] {
        watch(if path.exists() { path } else { assets });
    }

    let include = |path: &Path| format!("include_bytes!({path:?})");
    for (path, file) in [(&filter, "filter.rs"), (&module, "module.rs")] {
        let bytes = path.exists().then(|| include(path));
        fs::write(out_dir()?.join(file), bytes.as_deref().unwrap_or("&[]"))?;
    }

    let mut files = String::new();
    if page.exists() {
        for entry in WalkDir::new(&page).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(&page)?;
                files += &format!("({name:?}, {}),", include(entry.path()));
            }
        }
    }
    Ok(fs::write(
        out_dir()?.join("page.rs"),
        format!("&[{files}]"),
    )?)
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

fn out_dir() -> Result<PathBuf> {
    Ok(env::var("OUT_DIR")?.into())
}
