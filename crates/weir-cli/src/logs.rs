//! Reading access logs, for `weir replay` and `weir suggest`.

use std::env;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::HumanBytes;
use weir_replay::{Decimal, Format, Log, LogReader, Mapping, Spill};

use crate::input;
use crate::progress::Progress;

const CHUNK: usize = 128 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading the log")]
pub struct LogArgs {
    /// Access logs, plain or gzipped, in any order; `-` is standard input
    #[arg(required = true, help_heading = None)]
    log: Vec<PathBuf>,
    /// [default: recognised from each file]
    #[arg(long, value_parser = format_parser())]
    format: Option<Format>,
    /// The field that holds a request's time, and whether that is its start or its end
    #[arg(long, value_name = "FIELD[:start|:end]")]
    time: Option<String>,
    /// A strftime pattern, or the unit of a number: s, ms, us, ns, or a spreadsheet's days
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The offset of times that state none [default: +00:00]
    #[arg(long, value_name = "OFFSET", allow_hyphen_values = true)]
    zone: Option<String>,
    /// The decimal mark: point for 1,250.5, comma for 1.250,5 [default: as the numbers show]
    #[arg(long, value_name = "MARK", value_parser = decimal)]
    decimal: Option<Decimal>,
    /// The field that holds a key, such as ip=x_forwarded_for; repeat it for several
    #[arg(long, value_name = "KEY=FIELD")]
    key: Vec<String>,
    /// The field that holds a cost, or a sum such as tokens=input+output
    #[arg(long, value_name = "[COST=]FIELD")]
    cost: Vec<String>,
    /// The field that holds the reply's status
    #[arg(long, value_name = "FIELD")]
    status: Option<String>,
    /// The field that holds how long a request took, in s, ms, us or ns
    #[arg(long, value_name = "FIELD[:UNIT]")]
    duration: Option<String>,
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::ALL.map(Format::name)).try_map(|name| {
        Format::ALL
            .into_iter()
            .find(|format| format.name() == name)
            .ok_or("unknown format")
    })
}

fn decimal(text: &str) -> Result<Decimal, &'static str> {
    match text {
        "point" | "." => Ok(Decimal::Point),
        "comma" | "," => Ok(Decimal::Comma),
        _ => Err("write point or comma"),
    }
}

pub fn proxy_digest_key() -> Option<Vec<u8>> {
    let key = env::var_os(weir_deploy::DIGEST_KEY).filter(|key| !key.is_empty());
    key.map(OsStringExt::into_vec)
}

pub fn random_key() -> Result<Vec<u8>> {
    let mut key = vec![0; 16];
    getrandom::fill(&mut key).map_err(|error| anyhow!("cannot make a random key: {error}"))?;
    Ok(key)
}

impl LogArgs {
    pub fn mapping(&self) -> Mapping {
        Mapping {
            format: self.format,
            time: self.time.clone(),
            time_format: self.time_format.clone(),
            zone: self.zone.clone(),
            decimal: self.decimal,
            status: self.status.clone(),
            duration: self.duration.clone(),
            keys: self.key.clone(),
            costs: self.cost.clone(),
        }
    }

    pub fn read(
        &self,
        reader: impl FnOnce(Box<dyn Spill>) -> weir_replay::Result<LogReader>,
    ) -> Result<Log> {
        let spill =
            tempfile::tempfile().context("cannot make a temporary file to sort the log in")?;
        let mut reader = reader(Box::new(spill))?;
        let size = |path: &PathBuf| Some(path.metadata().ok().filter(|file| file.is_file())?.len());
        let total = self.log.iter().map(size).sum::<Option<u64>>();
        let progress = if total.is_some() {
            Progress::new()
        } else {
            Progress::without_end()
        };
        let mut read = 0;
        for path in &self.log {
            let name = if path == "-" {
                "standard input".into()
            } else {
                path.to_string_lossy()
            };
            reader.start_file(&name)?;
            let mut file = BufReader::with_capacity(CHUNK, input::open(path)?);
            while let chunk @ [_, ..] = file.fill_buf().with_context(|| input::cannot_read(path))? {
                let length = chunk.len();
                reader.feed(chunk)?;
                file.consume(length);
                read += length as u64;
                let done = read as f64 / total.unwrap_or(u64::MAX) as f64;
                progress.set(done, || format!("{} read", HumanBytes(read)));
            }
        }
        Ok(reader.finish()?)
    }
}
