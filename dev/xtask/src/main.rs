//! `cargo xtask`: one entry point that takes a fresh checkout to a running, tested or packaged Weir.

mod bench;
mod build;
mod cycles;
mod demo;
mod dist;
mod files;
mod fuzz;
mod glibc;
mod imports;
mod limitador;
mod setup;
mod test;
mod verify;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use build::{Part, Profile};
use setup::{EnvoyVersion, Tool};
use test::Stage;
use workspace::Workspace;

/// Sets up, builds, tests and packages Weir. Each task installs the tools that it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start Envoy with the filter and a sample upstream, and serve the playground
    Demo {
        /// Start three Envoys that share their limit through a ledger
        #[arg(long)]
        fleet: bool,
    },
    /// Run the linters and the tests
    Test {
        /// Stages to run [default: all]
        stages: Vec<Stage>,
        /// The Envoy release to test on
        #[arg(long, default_value = "1.40")]
        envoy: EnvoyVersion,
        /// Passed to the Rust test binaries, such as part of a test's name
        #[arg(last = true)]
        test_args: Vec<String>,
    },
    /// Build into target/dist
    Build {
        /// Parts to build [default: all]
        parts: Vec<Part>,
    },
    /// Build everything, with a release archive and OCI images of the filter and of weir
    Dist {
        /// Package what is already in target/dist
        #[arg(long)]
        no_build: bool,
    },
    /// Try what `dist` made, and the exports, on the real things; needs Linux and root
    Verify {
        /// Checks to run [default: all]
        checks: Vec<verify::Check>,
    },
    /// Measure Weir beside its peers; `bench --help` lists the suites
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Fuzz the parsers; needs a C++ compiler
    Fuzz {
        /// Folders of dev/weir-fuzz/inputs [default: all]
        targets: Vec<String>,
        /// How long to run each
        #[arg(long, default_value_t = 60)]
        seconds: u32,
    },
    /// Install tools into .tools
    Setup {
        /// Tools to install [default: all that the tests need]
        tools: Vec<Tool>,
    },
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    let workspace = Workspace::open()?;
    match task {
        Task::Demo { fleet } => demo::run(&workspace, fleet),
        Task::Test {
            stages,
            envoy,
            test_args,
        } => test::run(&workspace, or_all(&stages, Stage::ALL), envoy, &test_args),
        Task::Build { parts } => {
            build::parts(&workspace, or_all(&parts, &[Part::Cli]), Profile::Release)
        }
        Task::Dist { no_build } => dist::run(&workspace, !no_build),
        Task::Verify { checks } => {
            verify::run(&workspace, or_all(&checks, verify::Check::value_variants()))
        }
        Task::Bench { args } => bench::run(&workspace, &args),
        Task::Fuzz { targets, seconds } => fuzz::run(&workspace, &targets, seconds),
        Task::Setup { tools } => setup::ensure(&workspace, or_all(&tools, Tool::FOR_TESTS)),
    }
}

fn or_all<'a, T>(chosen: &'a [T], all: &'a [T]) -> &'a [T] {
    if chosen.is_empty() { all } else { chosen }
}
