//! Where things live in a checkout, and the environment that every command runs in.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub const WASM_TARGET: &str = "wasm32-unknown-unknown";

pub struct Workspace {
    pub root: PathBuf,
    pub tools: PathBuf,
    pub target: PathBuf,
}

impl Workspace {
    pub fn open() -> Result<Self> {
        let root = real_directory(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))?;
        // These two may be links to a cache. A Python environment records its own path, so use the real one.
        let tools = real_directory(&root.join(".tools"))?;
        let target = real_directory(&root.join("target"))?;
        fs::create_dir_all(tools.join("bin"))?;
        Ok(Self {
            root,
            tools,
            target,
        })
    }

    pub fn tool(&self, name: &str) -> PathBuf {
        self.tools.join("bin").join(name)
    }

    /// A second Rust toolchain, present only where the first could not be given the Wasm target.
    pub fn wasm_toolchain(&self) -> PathBuf {
        self.tools.join("rust")
    }

    pub fn web(&self) -> PathBuf {
        self.root.join("web")
    }

    pub fn dist(&self) -> PathBuf {
        self.target.join("dist")
    }

    pub fn filter(&self) -> PathBuf {
        self.dist().join("weir_filter.wasm")
    }

    pub fn module(&self) -> PathBuf {
        self.dist().join("libweir.so")
    }

    /// A command that runs from the root and finds the installed tools first.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .env("PATH", search_path(&[self.tools.join("bin")]))
            .env("CARGO_TARGET_DIR", &self.target)
            .env("WEIR_ASSETS", self.dist())
            .env("WEIR_FILTER", self.filter());
        // `cargo run` describes xtask in these. Build scripts that watch them would rebuild for nothing.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                command.env_remove(&name);
            }
        }
        command
    }

    /// As [`Self::command`], with a Rust toolchain that has the Wasm target.
    pub fn wasm_command(&self, program: &str) -> Command {
        let mut command = self.command(program);
        let first = [self.wasm_toolchain().join("bin"), self.tools.join("bin")];
        command.env("PATH", search_path(&first));
        command
    }

    pub fn npm(&self, args: &[&str]) -> Command {
        let mut command = self.command("npm");
        command.current_dir(self.web()).args(args);
        command
    }
}

fn real_directory(path: &Path) -> Result<PathBuf> {
    fs::create_dir_all(path)
        .and_then(|()| path.canonicalize())
        .with_context(|| format!("cannot create {}", path.display()))
}

fn search_path(first: &[PathBuf]) -> OsString {
    let mut path = OsString::new();
    for directory in first {
        path.push(directory);
        path.push(":");
    }
    path.push(env::var_os("PATH").unwrap_or_default());
    path
}

/// Runs a command to its end, with an error that quotes it.
pub trait Run {
    fn run(&mut self) -> Result<()>;
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed ({status})", quote(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| cannot_start(self))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`{}` failed: {}",
            quote(self),
            complaint.trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

fn quote(command: &Command) -> String {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    words.join(" ")
}
