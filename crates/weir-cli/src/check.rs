//! `weir check`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{input, output};

#[derive(clap::Args)]
pub struct Args {
    /// Policies in YAML or JSON; `-` is standard input
    #[arg(required = true)]
    policy: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let check = |path: &PathBuf| {
        let limits = output::counted(input::policy(path)?.limits.len(), "limit");
        output::print(format!("{}: ok, {limits}\n", path.display()))
    };
    if let [only] = &args.policy[..] {
        return check(only);
    }
    let errors = args.policy.iter().filter_map(|path| check(path).err());
    let failed = errors.inspect(output::report).count();
    ensure!(
        failed == 0,
        "{failed} of {} policies failed",
        args.policy.len()
    );
    Ok(())
}
