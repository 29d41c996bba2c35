//! Builds what the benchmarks measure, then becomes `weir-bench`.

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use crate::build::{self, Part, Profile};
use crate::limitador;
use crate::setup::{self, Tool};
use crate::workspace::{Run, Workspace};

const TOOLS: [Tool; 6] = [
    Tool::Envoy,
    Tool::Wrk,
    Tool::H2load,
    Tool::Nginx,
    Tool::Time,
    Tool::Valkey,
];
const SUITES_THAT_RUN_WEIR: [&str; 9] = [
    "accounts",
    "cli",
    "fleet",
    "fleet-blocks",
    "fleet-soak",
    "jobs",
    "jobs-waiting",
    "ledger",
    "sharing",
];

pub fn run(workspace: &Workspace, args: &[String]) -> Result<()> {
    let has = |word| args.iter().any(|arg| arg == word);
    let mut bench = workspace.command(workspace.target.join("release/weir-bench"));
    let mut cargo = workspace.command("cargo");
    cargo.args(["build", "--release", "--package=weir-bench"]);
    if !has("--help") && !has("-h") {
        setup::ensure(workspace, &TOOLS)?;
        build::parts(workspace, &[Part::Filter, Part::Module], Profile::Release)?;
        let floor = build::wasm_module(workspace, "weir-floor", "release", &[])?;
        bench.env("WEIR_FLOOR", floor);
        if SUITES_THAT_RUN_WEIR.into_iter().any(has) {
            build::parts(workspace, &[Part::Cli], Profile::Release)?;
            bench.env("WEIR_BIN", build::cli_path(workspace, Profile::Release));
        }
        if has("fleet") || has("fleet-blocks") {
            bench.env("WEIR_LIMITADOR", limitador::build(workspace)?);
        }
    }
    cargo.run()?;
    Err(bench.args(args).exec()).context("cannot start weir-bench")
}
