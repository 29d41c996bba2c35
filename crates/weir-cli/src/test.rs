//! `weir test`.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use weir_cases::{BOUNDS, Options};

use crate::input::{self, Source};
use crate::{logs, output};

#[derive(clap::Args)]
pub struct Args {
    /// A policy in YAML or JSON; `-` is standard input
    policy: PathBuf,
    /// Files of cases
    #[arg(required = true)]
    cases: Vec<PathBuf>,
    /// Run only the cases whose names hold this text
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    only: String,
}

pub fn run(args: Args) -> Result<()> {
    let (policy, digest_key) = (input::policy(&args.policy)?, logs::proxy_digest_key());
    let options = Options {
        digest_key: digest_key.as_deref(),
        only: &args.only,
    };
    let (mut total, mut failed) = (0, 0);
    for path in &args.cases {
        let source = Source::read_within(path, BOUNDS.bytes)?;
        let results = source.parse(|text| weir_cases::run(&policy, text, options))?;
        let mut summary = format!("{} passed", output::counted(results.passed, "case"));
        if results.failed > 0 {
            output::note(
                source.render(&results.failures, output::has_colour(&io::stderr())) + "\n",
            );
            summary += &format!(", {} failed", results.failed);
        }
        if results.failed > results.failures.len() {
            summary += &format!(" (the first {} are shown)", results.failures.len());
        }
        output::print(format!("{}: {summary}\n", path.display()))?;
        (total, failed) = (
            total + results.passed + results.failed,
            failed + results.failed,
        );
    }
    ensure!(total > 0, "no case's name holds {:?}", args.only);
    ensure!(
        failed == 0,
        "{failed} of {} failed",
        output::counted(total, "case")
    );
    Ok(())
}
