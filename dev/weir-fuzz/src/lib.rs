//! Each target takes any bytes and must not panic, overflow or hang. Its folder in `inputs/` holds
//! seeds, and every input that has broken it.

mod bodies;
mod host;

use std::io::Cursor;
use std::sync::{Arc, Mutex};

use weir_core::store::{EntryId, MemoryData, Pages, SharedData, Version};
use weir_core::{Framing, JsonPaths, JsonScanner, MemoryCells};
use weir_ledger_core::MemoryLedger;
use weir_policy::{JsonTerm, Span};
use weir_replay::{LogReader, Mapping, Options, Replay};

use crate::host::{Host, Message};

pub fn target(name: &str) -> Option<fn(&[u8])> {
    Some(match name {
        "scanner" => scanner,
        "body" => bodies::body,
        "llm-reply" => bodies::llm_reply,
        "request" => request,
        "pages" => pages,
        "ledger" => ledger,
        "log" => log,
        "policy" => policy,
        _ => return None,
    })
}

/// The charge must not depend on where the body is cut.
fn scanner(input: &[u8]) {
    let term = |path: &str| JsonTerm {
        any: vec![path.split('.').map(Into::into).collect()],
        times: 2.0,
    };
    let paths = Arc::new(JsonPaths::new(&[
        term("usage.total"),
        term("n"),
        term("a.*.n"),
    ]));
    for framing in [Framing::Json, Framing::EventStream, Framing::AwsEventStream] {
        let [whole, bytes, pieces] = [input.len().max(1), 1, 7].map(|size| {
            let mut scanner = JsonScanner::new(paths.clone(), framing);
            input.chunks(size).for_each(|piece| scanner.feed(piece));
            scanner.total()
        });
        assert_eq!((whole, whole), (bytes, pieces));
    }
}

/// Lines of `name value`. Each serves as a request, and as the head and trailers of its response.
fn request(input: &[u8]) {
    let mut host = Host::new(false, MemoryCells::default());
    for message in input.split(|&byte| byte == 0).take(8) {
        host.exchange(&Message::of(message));
    }
    host.assert_settles();
}

/// A store that damages what is read from it, as another plugin or a broken host might.
#[derive(Clone)]
struct Damaging(MemoryData, Arc<Mutex<std::vec::IntoIter<u8>>>);

impl SharedData for Damaging {
    fn read(&self, entry: EntryId) -> (Vec<u8>, Version) {
        let (mut bytes, version) = self.0.read(entry);
        let mut damage = self.1.lock().expect("one thread");
        if !bytes.is_empty()
            && let (Some(position @ 1..), Some(value)) = (damage.next(), damage.next())
        {
            let position = usize::from(position - 1) % bytes.len();
            bytes[position] = value;
        }
        (bytes, version)
    }

    fn swap(&self, entry: EntryId, expected: Version, bytes: &[u8]) -> bool {
        self.0.swap(entry, expected, bytes)
    }
}

const PLAIN: &[u8] = b":path /api/7\nx-user a\n:status 200\nx-cost 3";

fn pages(input: &[u8]) {
    for in_fleet in [false, true] {
        let damage = Arc::new(Mutex::new(Vec::from(input).into_iter()));
        let store = Pages::new(Damaging(MemoryData::default(), damage));
        let mut host = Host::new(in_fleet, store);
        (0..6).for_each(|_| host.exchange(&Message::of(PLAIN)));
        host.rest();
    }
}

/// The input is a call to the ledger, and the ledger's answer to a proxy.
fn ledger(input: &[u8]) {
    let mut ledger = MemoryLedger::default();
    for seconds in [0, 1, 20, 40 * 86_400] {
        let _ = ledger.handle(input, Span::secs(1_800_000_000 + seconds));
    }
    let mut host = Host::new(true, MemoryCells::default());
    host.ledger_answer = input.into();
    (0..3).for_each(|_| host.exchange(&Message::of(PLAIN)));
    host.assert_settles();
}

fn log(input: &[u8]) {
    let text = "limits: [{ name: a, per: [ip, path], count: { status: 2xx }, fixed_window: { limit: 1, window: 1mo }, scope: proxy },
        { name: b, concurrency: { limit: 1 }, queue: {} }]";
    let policy = weir_policy::parse(text).expect("a sound policy");
    let play = || {
        let mut reader = LogReader::new(
            &Mapping::default(),
            &[&policy],
            Box::new(Cursor::new(Vec::new())),
        )?;
        reader.start_file("a.log")?;
        input.chunks(61).try_for_each(|piece| reader.feed(piece))?;
        let log = reader.finish()?;
        let mut replay = Replay::new(&log, &policy, Options::default())?;
        while replay.advance(1000)? < 1.0 {}
        let report = replay.finish();
        assert_eq!(report.admitted + report.refused, report.requests);
        Ok::<_, weir_replay::Error>(())
    };
    let _ = play();
}

/// A policy that is accepted must also run. The same reader takes scenarios.
fn policy(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else {
        return;
    };
    let _ = weir_sim::Scenario::parse(text);
    match weir_policy::parse(text) {
        Ok(policy) => {
            let mut host = Host::with_policy(policy, MemoryCells::default());
            (0..3).for_each(|_| host.exchange(&Message::of(PLAIN)));
        }
        Err(errors) => assert!(
            errors
                .iter()
                .all(|error| text.get(error.start..error.end).is_some())
        ),
    }
}
