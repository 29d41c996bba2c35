//! `weir ledger backup` and `restore`. The file is gzipped, which also shows whether it is whole.

use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use weir_ledger::admin::backup::{HEAD, JOB, MAX_LINES, Mode, PATH, Restored};

use super::client::{Client, LedgerArgs};
use crate::{input, output};

/// Keeps a call far below the ledger's bound, however large its last line is.
const BATCH_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct BackupArgs {
    /// Where to write the backup; - for standard output
    file: PathBuf,
    #[command(flatten)]
    ledger: LedgerArgs,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// What `weir ledger backup` wrote
    file: PathBuf,
    #[command(flatten)]
    ledger: LedgerArgs,
    /// Overwrite records that have changed since the backup
    #[arg(long)]
    replace: bool,
    /// Also put back the jobs that the store lacks; one that has run since the backup runs again
    #[arg(long)]
    jobs: bool,
}

pub fn backup(args: BackupArgs) -> Result<()> {
    let client = args.ledger.client(PATH)?;
    let (records, jobs) = match args.file == Path::new("-") {
        true if io::stdout().is_terminal() => bail!("a backup is binary; name a file"),
        true => download(&client, io::stdout().lock())?,
        false => {
            let cannot_write = || format!("cannot write {}", args.file.display());
            // Private, and renamed into place only when whole, so that an earlier backup survives a failure.
            let dir = args.file.parent().filter(|dir| *dir != Path::new(""));
            let draft = tempfile::NamedTempFile::new_in(dir.unwrap_or(Path::new(".")));
            let draft = draft.with_context(cannot_write)?;
            let counts = download(&client, draft.as_file())?;
            draft.as_file().sync_all().with_context(cannot_write)?;
            let saved = draft.persist(&args.file).map_err(|failed| failed.error);
            saved.with_context(cannot_write)?;
            counts
        }
    };
    output::note(format_args!(
        "Backed up {} and {}.",
        output::counted(records, "record"),
        output::counted(jobs, "job")
    ));
    Ok(())
}

/// Says how many records and jobs there are.
fn download(client: &Client, file: impl Write) -> Result<(usize, usize)> {
    let body = BufReader::new(client.get("", &[])?.into_body().into_reader());
    let (mut gzip, mut count, mut jobs) = (GzEncoder::new(file, Compression::fast()), 0_usize, 0);
    for line in body.lines() {
        let line = line.context("the ledger stopped before the backup was whole")? + "\n";
        gzip.write_all(line.as_bytes())
            .context("cannot write the backup")?;
        count += 1;
        jobs += usize::from(line.starts_with(JOB));
    }
    let finished = gzip.finish().and_then(|mut file| file.flush());
    finished.context("cannot write the backup")?;
    Ok((count.saturating_sub(1 + jobs), jobs))
}

pub fn restore(args: RestoreArgs) -> Result<()> {
    let client = args.ledger.client(PATH)?;
    let mut file = Vec::new();
    let read = input::open(&args.file)?.read_to_end(&mut file);
    read.with_context(|| input::cannot_read(&args.file))?;
    // Nothing is written until the whole file has been read, and compared with the store.
    let send = |mode| send(&client, &file, mode, args.jobs);
    let (found, jobs_left_out) = send(Mode::Check).context("nothing was restored")?;
    ensure!(
        args.replace || found.differing == 0,
        "nothing was restored: the store has other contents for {} of the backup, and what it has \
         counted in them would be lost. To overwrite them, pass --replace",
        output::counted(found.differing, "record")
    );
    let mode = if args.replace {
        Mode::Replace
    } else {
        Mode::Add
    };
    let (done, _) = send(mode).context("only a part was restored; run this again")?;
    let (replaced, kept) = match mode {
        Mode::Replace => (done.differing, 0),
        _ => (0, done.differing),
    };
    output::note(format_args!(
        "Restored {}, of which {replaced} replaced another. {} had expired.",
        output::counted(done.added + replaced, "record"),
        done.expired
    ));
    if args.jobs {
        output::note(format_args!(
            "Restored {}.",
            output::counted(done.jobs, "job")
        ));
    } else if jobs_left_out > 0 {
        let jobs = output::counted(jobs_left_out, "job");
        output::note(format_args!(
            "Left out {jobs}, which might run twice; --jobs restores them."
        ));
    }
    ensure!(
        kept == 0,
        "proxies wrote {} meanwhile, which stayed; to overwrite them, pass --replace",
        output::counted(kept, "record")
    );
    Ok(())
}

/// Also says how many jobs it left out.
fn send(client: &Client, file: &[u8], mode: Mode, has_jobs: bool) -> Result<(Restored, usize)> {
    const DAMAGED: &str = "the file is not a whole backup";
    let mut lines = BufReader::new(GzDecoder::new(file)).lines().peekable();
    let head = lines.next().context(DAMAGED)?.context(DAMAGED)?;
    ensure!(
        head == HEAD,
        "the file is not a backup, or is of a later release"
    );
    let (mut total, mut left_out) = (Restored::default(), 0);
    while lines.peek().is_some() {
        let mut batch = String::new();
        for line in lines.by_ref().take(MAX_LINES) {
            match line.context(DAMAGED)? {
                line if line.starts_with(JOB) && !has_jobs => left_out += 1,
                line => batch.extend([&line, "\n"]),
            }
            if batch.len() >= BATCH_BYTES {
                break;
            }
        }
        let answer = client.send(&format!("?mode={}", mode.name()), batch.as_bytes(), None)?;
        let part: Restored = serde_json::from_str(&answer)?;
        total.added += part.added;
        total.differing += part.differing;
        total.expired += part.expired;
        total.jobs += part.jobs;
    }
    Ok((total, left_out))
}
