//! Builds what the benchmarks measure, then becomes `weir-bench`.

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use crate::build::{self, Part, Profile};
use crate::limitador;
use crate::setup::{self, Tool};
use crate::workspace::{Run, Workspace};

pub fn run(workspace: &Workspace, args: &[String]) -> Result<()> {
    setup::ensure(
        workspace,
        &[
            Tool::Envoy,
            Tool::Wrk,
            Tool::H2load,
            Tool::Nginx,
            Tool::Valkey,
        ],
    )?;
    build::parts(workspace, &[Part::Filter], Profile::Release)?;
    let floor = build::wasm_module(workspace, "weir-floor", "release")?;
    let runs = |suite| args.iter().any(|arg| arg == suite);
    let needs_cli = runs("fleet") || runs("sharing");
    if needs_cli {
        build::parts(workspace, &[Part::Page], Profile::Release)?;
    }
    workspace
        .command("cargo")
        .args(["build", "--profile", "driver", "--package", "weir-bench"])
        .args(needs_cli.then_some("--package=weir-cli"))
        .run()?;
    if runs("fleet") {
        limitador::build(workspace)?;
    }
    let error = workspace
        .command(workspace.target.join("driver/weir-bench"))
        .env("WEIR_FLOOR", floor)
        .env("WEIR_BIN", workspace.target.join("driver/weir"))
        .env("WEIR_LIMITADOR", limitador::binary(workspace))
        .args(args)
        .exec();
    Err(error).context("cannot start weir-bench")
}
