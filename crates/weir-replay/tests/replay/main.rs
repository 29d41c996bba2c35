mod fitting;
mod formats;
mod playing;
mod producers;
mod suggesting;
mod tables;

use std::io::Cursor;

use weir_policy::Policy;
use weir_replay::{Log, LogReader, Mapping, Options, Replay, Report, Result, Suggester};

fn policy(text: &str) -> Policy {
    weir_policy::parse(text).unwrap()
}

/// Takes the flags of `weir replay`, as JSON.
fn mapping(json: &str) -> Mapping {
    serde_json::from_str(json).unwrap()
}

fn read(mapping: &Mapping, policies: &[&Policy], files: &[&[u8]]) -> Result<Log> {
    let mut reader = LogReader::new(mapping, policies, Box::new(Cursor::new(Vec::new())))?;
    for file in files {
        reader.start_file("a.log")?;
        reader.feed(file)?;
    }
    reader.finish()
}

fn read_for(suggester: &Suggester, log: &str) -> Log {
    let mut reader = suggester.reader(Box::new(Cursor::new(Vec::new()))).unwrap();
    reader.feed(log.as_bytes()).unwrap();
    reader.finish().unwrap()
}

fn play(log: &Log, policy: &Policy, options: Options<'_>) -> Report {
    let mut replay = Replay::new(log, policy, options).unwrap();
    while replay.advance(7).unwrap() < 1.0 {}
    replay.finish()
}

fn replay(policy_text: &str, mapping_json: &str, log: impl AsRef<[u8]>) -> Result<Report> {
    let policy = policy(policy_text);
    let log = read(&mapping(mapping_json), &[&policy], &[log.as_ref()])?;
    Ok(play(&log, &policy, Options::default()))
}

/// A CSV log whose first column is seconds from a whole hour.
fn table(heading: &str, rows: impl IntoIterator<Item = (f64, String)>) -> String {
    let rows = rows
        .into_iter()
        .map(|(at, rest)| format!("{:.6},{rest}\n", 1_700_002_800.0 + at));
    format!("time,{heading}\n{}", String::from_iter(rows))
}
