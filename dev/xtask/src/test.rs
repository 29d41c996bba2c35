//! The linters and every test, in stages. A failed stage does not stop the later ones.

use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde_json::json;

use crate::build::{self, Part, Profile};
use crate::cycles;
use crate::setup::{self, EnvoyVersion, Tool};
use crate::workspace::{Run, WASM_TARGET, Workspace};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Stage {
    /// rustfmt, Clippy, import cycles, the page's linter, tsc, and the mesh exports against their schemas
    Lint,
    /// The tests of every crate that runs natively, but for those of the `envoy` stage
    Native,
    /// The built filter in real Envoy
    Envoy,
    /// The same tests on the native module, which needs Linux, in the newest Envoy; and its threads under loom
    Module,
    /// wasm-pack test in headless Chromium
    Wasm,
    /// The built page in headless Chromium and Firefox, beside `weir`, Envoy and real clients
    Web,
}

impl Stage {
    pub const ALL: &[Self] = &[
        Self::Lint,
        Self::Native,
        Self::Envoy,
        Self::Module,
        Self::Wasm,
        Self::Web,
    ];

    fn tools(self) -> &'static [Tool] {
        match self {
            Self::Lint => &[Tool::WasmTarget],
            Self::Native => &[Tool::Envoy, Tool::Valkey],
            Self::Envoy | Self::Module => &[
                Tool::Envoy,
                Tool::Valkey,
                Tool::PythonClients,
                Tool::Nginx,
                Tool::Caddy,
                Tool::Traefik,
                Tool::Haproxy,
            ],
            Self::Wasm => &[
                Tool::WasmTarget,
                Tool::WasmBindgen,
                Tool::WasmPack,
                Tool::Chromium,
            ],
            Self::Web => &[
                Tool::Chromium,
                Tool::Firefox,
                Tool::Envoy,
                Tool::PythonClients,
                Tool::GoClient,
            ],
        }
    }

    fn parts(self) -> &'static [Part] {
        match self {
            Self::Lint => &[Part::Page],
            Self::Native | Self::Envoy | Self::Module | Self::Web => {
                &[Part::Filter, Part::Module, Part::Page]
            }
            Self::Wasm => &[],
        }
    }
}

/// Crates that are only ever built for Wasm.
const WASM_ONLY: [&str; 4] = ["weir-filter", "weir-floor", "weir-web", "weir-web-logs"];

pub fn run(
    workspace: &Workspace,
    stages: &[Stage],
    envoy: EnvoyVersion,
    args: &[String],
) -> Result<()> {
    let started = Instant::now();
    let parts: Vec<_> = stages
        .iter()
        .flat_map(|stage| stage.parts())
        .copied()
        .collect();
    build::parts(workspace, &parts, Profile::Dev)?;
    let mut summary = vec![format!(
        "build   ok      {:4} s",
        started.elapsed().as_secs()
    )];

    let mut failures = 0;
    for &stage in stages {
        let name = format!("{stage:?}").to_lowercase();
        eprintln!("\n== {name}");
        let started = Instant::now();
        let result = setup::ensure(workspace, stage.tools()).and_then(|()| match stage {
            Stage::Lint => lint(workspace),
            Stage::Native => native(workspace, envoy, args),
            Stage::Envoy => in_envoy(workspace, envoy, "wasm", args),
            Stage::Module => module(workspace, args),
            Stage::Wasm => wasm(workspace, args),
            Stage::Web => web(workspace, envoy),
        });
        let seconds = started.elapsed().as_secs();
        failures += usize::from(result.is_err());
        summary.push(match result {
            Ok(()) => format!("{name:7} ok      {seconds:4} s"),
            Err(error) => format!("{name:7} FAILED  {seconds:4} s  {error:#}"),
        });
    }
    eprintln!("\n{}", summary.join("\n"));
    ensure!(
        failures == 0,
        "{failures} of {} stages failed",
        stages.len()
    );
    Ok(())
}

fn lint(workspace: &Workspace) -> Result<()> {
    let mut format = workspace.command("cargo");
    format.args(["fmt", "--all", "--check"]);
    let mut native = native_cargo(workspace, "clippy");
    let mut wasm = workspace.wasm_command("cargo");
    wasm.args(["clippy", "--target", WASM_TARGET]);
    wasm.args(WASM_ONLY.map(|package| format!("--package={package}")));
    for clippy in [&mut native, &mut wasm] {
        clippy.args(["--all-targets", "--keep-going", "--", "--deny", "warnings"]);
    }
    let page = ["lint", "typecheck"].map(|script| workspace.npm(&["run", "--silent", script]));

    let schemas = [
        "--prefix=../crates/weir-deploy/tests/schemas",
        "--loglevel=error",
    ];
    let exports = workspace.npm(
        &[
            &schemas[..],
            &["install-ci-test", "--no-audit", "--no-fund"],
        ]
        .concat(),
    );

    let failures: Vec<_> = [format, native, wasm, exports]
        .into_iter()
        .chain(page)
        .filter_map(|mut command| command.run().err())
        .chain(cycles::check(&workspace.root.join("crates")).err())
        .map(|error| format!("{error:#}"))
        .collect();
    ensure!(failures.is_empty(), failures.join("; "));
    Ok(())
}

fn native_cargo(workspace: &Workspace, subcommand: &str) -> Command {
    let mut cargo = workspace.command("cargo");
    cargo.args([subcommand, "--workspace"]);
    cargo.args(WASM_ONLY.map(|package| format!("--exclude={package}")));
    cargo
}

fn native(workspace: &Workspace, envoy: EnvoyVersion, args: &[String]) -> Result<()> {
    native_cargo(workspace, "test")
        .args(["--exclude=weir-e2e", "--no-fail-fast", "--"])
        .args(args)
        .env("WEIR_ENVOY", setup::envoy(workspace, envoy)?)
        .run()
}

fn build_weir(workspace: &Workspace) -> Result<()> {
    // Selecting the whole workspace resolves features once, for the binary and the tests alike.
    native_cargo(workspace, "build")
        .args(["--bin=weir", "--test=envoy"])
        .run()
}

fn web(workspace: &Workspace, envoy: EnvoyVersion) -> Result<()> {
    build_weir(workspace)?;
    (workspace.npm(&["test"]))
        .env("WEIR_ENVOY", setup::envoy(workspace, envoy)?)
        .env("WEIR_BIN", build::cli_path(workspace, Profile::Dev))
        .run()
}

fn module(workspace: &Workspace, args: &[String]) -> Result<()> {
    (workspace.command("cargo"))
        .args(["test", "--package=weir-threads", "--features=loom", "--"])
        .args(args)
        .run()?;
    // One test needs the debug build, which panics on demand.
    native_cargo(workspace, "build")
        .args(["--lib", "--test=envoy"])
        .run()?;
    in_envoy(workspace, EnvoyVersion::Newest, "native", args)
}

fn in_envoy(workspace: &Workspace, envoy: EnvoyVersion, host: &str, args: &[String]) -> Result<()> {
    build_weir(workspace)?;
    // These tests sleep for about half their time.
    let threads = 2 * std::thread::available_parallelism()?.get();
    native_cargo(workspace, "test")
        .args(["--test=envoy", "--"])
        .env("RUST_TEST_THREADS", threads.to_string())
        .env("WEIR_HOST", host)
        .args((host != "native").then_some("--skip=native::"))
        .args(args)
        .env("WEIR_ENVOY", setup::envoy(workspace, envoy)?)
        .env("WEIR_BIN", build::cli_path(workspace, Profile::Dev))
        .run()
}

fn wasm(workspace: &Workspace, args: &[String]) -> Result<()> {
    let mut flags = vec![
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ];
    if rustix::process::geteuid().is_root() {
        flags.push("--no-sandbox");
    }
    let browser = workspace.tool("chromium").canonicalize()?;
    let options = json!({ "goog:chromeOptions": { "binary": browser, "args": flags } });
    let webdriver = workspace.target.join("webdriver.json");
    fs::write(&webdriver, options.to_string())?;
    workspace
        .wasm_command("wasm-pack")
        .args([
            "test",
            "--mode",
            "no-install",
            "--headless",
            "--chrome",
            "--chromedriver",
        ])
        .arg(workspace.tool("chromedriver"))
        .args(["crates/weir-web", "--"])
        .args(args)
        .env("WASM_BINDGEN_TEST_WEBDRIVER_JSON", webdriver)
        .env("WASM_BINDGEN_TEST_TIMEOUT", "180")
        .run()
}
