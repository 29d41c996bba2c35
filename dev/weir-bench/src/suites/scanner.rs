//! How fast the filter reads a cost out of a reply's body.

use serde_json::json;
use weir_e2e::Call;

use crate::compare::{Comparison, Entry, Round, Runner};
use crate::contender::Contender::{Bare, Weir};
use crate::load::Load;
use crate::nginx::Nginx;
use crate::policies::{PLENTY, charging};
use crate::table::Table;

const SIZE: usize = 1_000_000;
const TOKENS: u64 = 7;

pub async fn run(rounds: usize) {
    let columns = ["1 MB reply", "Bare Envoy", "With Weir", "Scanning alone"];
    let mut table = Table::new(
        "Reading a cost from the body, in MB per second of CPU",
        &columns,
    );
    let usage = format!(r#""usage":{{"total_tokens":{TOKENS}}}"#);
    let fill = |piece: &str| piece.repeat(SIZE / piece.len());
    let record =
        r#"{"id":1234,"name":"item","tags":["a","b"],"price":{"amount":1.5,"unit":"EUR"}},"#;
    let event =
        r#"data: {"id":"chat-1","choices":[{"index":0,"delta":{"content":"word"}}],"usage":null}"#;
    let prose = r#"Some prose, with a \"quote\" and a line break now and then.\n"#;
    let replies = [
        (
            "Dense JSON",
            "/files/dense.json",
            format!(r#"{{"data":[{}0],{usage}}}"#, fill(record)),
        ),
        (
            "One long string",
            "/files/string.json",
            format!(r#"{{"text":"{}",{usage}}}"#, fill(prose)),
        ),
        (
            "Event stream",
            "/files/events.sse",
            format!("{}data: {{{usage}}}\n\n", fill(&format!("{event}\n\n"))),
        ),
    ];
    let files: Vec<_> = replies
        .iter()
        .map(|(_, path, body)| (&path["/files/".len()..], &**body))
        .collect();
    let nginx = Nginx::start(&files).await;

    let mut policy = charging(json!({ "learn": false, "response_json": ["usage.total_tokens"] }));
    policy["limits"][0]["token_bucket"] = json!({ "rate": "1/h", "burst": PLENTY });
    let entries = [
        Entry::new("Bare", Bare),
        Entry::new("Weir", Weir(policy.clone())),
    ];
    let witness = Runner::start(&Weir(policy), &nginx, 1).await;
    for (name, path, body) in &replies {
        assert_charged(&witness, path).await;
        let load = Load {
            path,
            ..Load::default()
        };
        let comparison = Comparison {
            load,
            warm_up: 1,
            ..Comparison::new(&nginx, rounds)
        };
        let scores = comparison.run(&entries).await;
        let micros = [
            scores[0].median(Round::cpu),
            scores[1].median(Round::cpu),
            scores[1].against(&scores[0], |weir, bare| weir.cpu() - bare.cpu()),
        ];
        let speeds = micros.map(|micros| format!("{:.0}", body.len() as f64 / micros));
        table.row([name.to_string()].into_iter().chain(speeds));
    }
    table.print();
}

/// The cost is at the very end of each reply, so a filter that charges it has read everything.
async fn assert_charged(witness: &Runner, path: &str) {
    let connection = weir_e2e::Connection::http1(witness.proxy.address).await;
    let call = Call::get(path).header("x-key", path);
    let before = connection.send(&call).await.remaining("limit-0");
    let after = connection.send(&call).await.remaining("limit-0");
    assert_eq!(
        before.zip(after).map(|(before, after)| before - after),
        Some(TOKENS),
        "{path}"
    );
}
