//! `weir export envoy`.

use std::fs;
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use weir_deploy::{Deployment, Endpoint, Options};

use crate::config_dir::ConfigDir;
use crate::input::Source;
use crate::output;
use crate::proxy_args::{ProxyArgs, ensure_host_reads_keys, ensure_ledgers_are_used};

const BOOTSTRAP: &str = "envoy.yaml";
/// Starts the bootstrap's last line, which tells what was exported from what a person has changed.
const CHECKSUM: &str = "# Checksum as exported: ";

#[derive(clap::Args)]
pub struct Args {
    /// A policy in YAML or JSON
    policy: PathBuf,
    /// The service to protect: HOST:PORT, or https://HOST[:PORT]
    #[arg(long, value_name = "SERVER", default_value_t = Options::default().upstream)]
    upstream: Endpoint,
    /// Write a configuration here, with the filter; exporting again reloads the policy in place
    #[arg(long, conflicts_with = "filter")]
    dir: Option<PathBuf>,
    /// Where Envoy will find the filter
    #[arg(long, value_name = "FILE", default_value_t = Options::default().filter, conflicts_with = "native")]
    filter: String,
    #[command(flatten)]
    proxy: ProxyArgs,
}

pub fn run(args: Args) -> Result<()> {
    let mut options = Options {
        filter: args.filter,
        ..args.proxy.options(args.upstream)?
    };
    let dir = args.dir.map(path::absolute).transpose()?.map(ConfigDir);
    if let Some(dir) = &dir {
        options = dir.options(options);
    }
    let deployment = Source::read(&args.policy)?.parse(|text| Deployment::new(text, options))?;
    ensure_ledgers_are_used(&args.proxy.ledger, deployment.ledger_cluster())?;
    ensure_host_reads_keys(&deployment)?;
    for need in deployment.needs() {
        output::note(format_args!("warning: {need}"));
    }
    match dir {
        Some(dir) => write(&dir, &deployment),
        None => output::print(deployment.envoy_yaml()),
    }
}

fn write(dir: &ConfigDir, deployment: &Deployment) -> Result<()> {
    let path = dir.path(BOOTSTRAP);
    let bootstrap = deployment.envoy_yaml();
    let (is_due, advice) = match Earlier::read(path.as_ref())? {
        None => (
            true,
            format!("Start it with `{}`.", deployment.command(&path)),
        ),
        Some(earlier) if earlier.exported == Some(checksum(&bootstrap)) => (
            false,
            "An Envoy that runs it reloads the policy, and keeps its usage.".to_owned(),
        ),
        Some(earlier) if earlier.exported == Some(earlier.now) => (
            true,
            format!("{BOOTSTRAP} has changed too, so restart Envoy."),
        ),
        Some(_) => bail!(
            "this export needs another {path}, and that file has edits of your own; move it away, \
             export again, and repeat the edits"
        ),
    };
    fs::create_dir_all(&dir.0).with_context(|| format!("cannot make {}", dir.0.display()))?;
    dir.write_filter(&deployment.options)?;
    dir.write_policy(deployment)?;
    if is_due {
        dir.replace(
            &path,
            format!("{bootstrap}{CHECKSUM}{}\n", checksum(&bootstrap)),
        )?;
    }
    output::note(format_args!("Wrote {}. {advice}", dir.0.display()));
    Ok(())
}

/// The checksums of a bootstrap that is already there.
struct Earlier {
    exported: Option<u32>,
    now: u32,
}

impl Earlier {
    fn read(path: &Path) -> Result<Option<Self>> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let line = text.lines().find(|line| line.starts_with(CHECKSUM));
        Ok(Some(Self {
            exported: line.and_then(|line| line[CHECKSUM.len()..].parse().ok()),
            now: checksum(&text),
        }))
    }
}

/// Of what is not a comment.
fn checksum(text: &str) -> u32 {
    let mut sum = flate2::Crc::new();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.for_each(|line| sum.update(line.as_bytes()));
    sum.sum()
}
