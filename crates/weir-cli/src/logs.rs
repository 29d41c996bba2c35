//! Reading access logs, for `weir replay` and `weir suggest`.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use flate2::bufread::MultiGzDecoder;
use indicatif::HumanBytes;
use weir_policy::Policy;
use weir_replay::{Format, Log, LogReader, Mapping};

use crate::input;
use crate::progress::Progress;

const CHUNK: usize = 256 << 10;
const GZIP: &[u8] = b"\x1f\x8b";

#[derive(clap::Args)]
#[command(next_help_heading = "Reading the log")]
pub struct LogArgs {
    /// Access logs, plain or gzipped, in any order; `-` is standard input
    #[arg(required = true, help_heading = None)]
    log: Vec<PathBuf>,
    /// [default: recognised from each file]
    #[arg(long, value_parser = format_parser())]
    format: Option<Format>,
    /// The field that holds a request's start
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    /// A strftime pattern, or the unit of a number: s, ms, us or ns
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The offset of times that state none [default: +00:00]
    #[arg(long, value_name = "OFFSET", allow_hyphen_values = true)]
    zone: Option<String>,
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

impl LogArgs {
    pub fn mapping(&self) -> Mapping {
        Mapping {
            format: self.format,
            time: self.time.clone(),
            time_format: self.time_format.clone(),
            zone: self.zone.clone(),
            status: self.status.clone(),
            duration: self.duration.clone(),
            keys: self.key.clone(),
            costs: self.cost.clone(),
        }
    }

    pub fn read(&self, policies: &[&Policy]) -> Result<Log> {
        let spill =
            tempfile::tempfile().context("cannot make a temporary file to sort the log in")?;
        let mut reader = LogReader::new(&self.mapping(), policies, Box::new(spill))?;
        let size = |path: &PathBuf| Some(path.metadata().ok().filter(|file| file.is_file())?.len());
        let total = self.log.iter().map(size).sum::<Option<u64>>();
        let progress = if total.is_some() {
            Progress::new()
        } else {
            Progress::without_end()
        };
        let read = Cell::new(0);
        for path in &self.log {
            let name = if path == "-" {
                "standard input".into()
            } else {
                path.to_string_lossy()
            };
            reader.start_file(&name)?;
            let unreadable = || input::cannot_read(path);
            let mut file = BufReader::with_capacity(
                CHUNK,
                Counted {
                    inner: input::open(path)?,
                    read: &read,
                },
            );
            let mut text: Box<dyn BufRead> =
                match file.fill_buf().with_context(unreadable)?.starts_with(GZIP) {
                    true => Box::new(BufReader::with_capacity(CHUNK, MultiGzDecoder::new(file))),
                    false => Box::new(file),
                };
            while let chunk @ [_, ..] = text.fill_buf().with_context(unreadable)? {
                let length = chunk.len();
                reader.feed(chunk)?;
                text.consume(length);
                let done = read.get() as f64 / total.unwrap_or(u64::MAX) as f64;
                progress.set(done, || format!("{} read", HumanBytes(read.get())));
            }
        }
        Ok(reader.finish()?)
    }
}

/// Counts bytes before they are unpacked, since only that total is known.
struct Counted<'a> {
    inner: Box<dyn Read + Send>,
    read: &'a Cell<u64>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner
            .read(buffer)
            .inspect(|length| self.read.update(|read| read + *length as u64))
    }
}
