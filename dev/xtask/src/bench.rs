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
const SUITES_THAT_RUN_WEIR: [&str; 7] = [
    "accounts",
    "cli",
    "fleet",
    "fleet-blocks",
    "fleet-soak",
    "ledger",
    "sharing",
];

pub fn run(workspace: &Workspace, args: &[String]) -> Result<()> {
    let has = |word| args.iter().any(|arg| arg == word);
    let mut bench = workspace.command(workspace.target.join("driver/weir-bench"));
    let mut cargo = workspace.command("cargo");
    cargo.args(["build", "--profile=driver", "--package=weir-bench"]);
    if !has("--help") && !has("-h") {
        setup::ensure(workspace, &TOOLS)?;
        build::parts(workspace, &[Part::Filter, Part::Module], Profile::Release)?;
        let floor = build::wasm_module(workspace, "weir-floor", "release")?;
        bench.env("WEIR_FLOOR", floor);
        if SUITES_THAT_RUN_WEIR.into_iter().any(has) {
            build::parts(workspace, &[Part::Page], Profile::Release)?;
            cargo.arg("--package=weir-cli");
            bench.env("WEIR_BIN", workspace.target.join("driver/weir"));
        }
        if has("fleet") || has("fleet-blocks") {
            bench.env("WEIR_LIMITADOR", limitador::build(workspace)?);
        }
    }
    cargo.run()?;
    Err(bench.args(args).exec()).context("cannot start weir-bench")
}
