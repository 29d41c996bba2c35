//! `weir check`.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::input::Source;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Policies in YAML or JSON; `-` is standard input
    #[arg(required = true)]
    policy: Vec<PathBuf>,
    /// Check them for `weir run --store`, which gives a policy without `fleet` a ledger
    #[arg(long)]
    store: bool,
    /// Also print the hash by which `weir top` shows each
    #[arg(long)]
    hash: bool,
}

pub fn run(args: Args) -> Result<()> {
    let check = |path: &PathBuf| {
        let source = Source::read(path)?;
        let policy = source.parse(|text| match args.store {
            true => weir_policy::parse_in_fleet(text, weir_deploy::OWN_LEDGER_CLUSTER),
            false => weir_policy::parse(text),
        })?;
        let mut summary = output::counted(policy.limits.len(), "limit");
        let warnings = weir_policy::warnings(&source.text);
        if !warnings.is_empty() {
            let (name, colour) = (
                path.display().to_string(),
                output::has_colour(&io::stderr()),
            );
            output::note(weir_yaml::render_warnings(
                &warnings,
                &source.text,
                &name,
                colour,
            ));
            summary += &format!(", {}", output::counted(warnings.len(), "warning"));
        }
        if args.hash {
            summary += &format!(", hash {}", policy.hash);
        }
        output::print(format!("{}: ok, {summary}\n", path.display()))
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
