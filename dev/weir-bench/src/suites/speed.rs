//! What Weir costs a proxied request.

use serde_json::{Value, json};

use crate::compare::{Comparison, Entry, Score};
use crate::contender::Contender::{self, Bare, Floor, Weir, WeirLoggingKeys};
use crate::load::Load;
use crate::nginx::Nginx;
use crate::policies::{PLENTY, charging, per_key, policy, roomy_bucket, with};
use crate::table::Table;

const COLUMNS: [&str; 4] = ["", "Requests/s", "CPU/request", "÷ floor"];

pub async fn overhead(rounds: usize) {
    let columns = [
        &COLUMNS[..],
        &["÷ bare", "Added CPU", "÷ `local_ratelimit`"],
    ]
    .concat();
    let mut table = Table::new("Overhead, with 10,000 keys", &columns);
    let three = [
        roomy_bucket(),
        window("fixed_window"),
        window("sliding_window"),
    ];
    let on = |prefix: String, limit| with(limit, json!({ "match": { "prefix": prefix } }));
    let elsewhere = (0..97).map(|n| on(format!("/api/service-{n}"), roomy_bucket()));
    let hundred = elsewhere.chain(three.clone().map(|limit| on("/api".into(), limit)));
    let spent = per_key("token_bucket", json!({ "rate": "1/h", "burst": 1 }));
    let entries = [
        Entry::new("Bare Envoy", Bare),
        Entry::new(
            "`local_ratelimit`",
            Contender::local_ratelimit(PLENTY, PLENTY, "1s"),
        ),
        Entry::new("Floor filter", Floor),
        Entry::new("1 limit", one(roomy_bucket())),
        Entry::new("3 limits", Weir(policy(three))),
        Entry::new("3 of 100 limits", Weir(policy(hundred))),
        Entry::refusing("refusing", one(spent)),
    ];
    let (peers, natives) = (3, Vec::from_iter(entries[3..].iter().map(Entry::native)));
    let three_buckets = Contender::local_ratelimits(3, PLENTY, PLENTY, "1s");
    let last = Entry::new("`local_ratelimit`, 3 limits", three_buckets);
    let entries = Vec::from_iter(entries.into_iter().chain(natives).chain([last]));
    let nginx = Nginx::start(&[]).await;
    let scores = Comparison::new(&nginx, rounds).run(&entries).await;
    let [bare, one_bucket, floor, .., three_buckets] = &scores[..] else {
        unreachable!("there are more entries");
    };
    let row = |name: String, score: &Score| {
        let peer = if name.contains('3') {
            three_buckets
        } else {
            one_bucket
        };
        let added = score.added_cpu(bare);
        let mut cells = score.cells(&[floor, bare]);
        cells[0] = name;
        cells.extend([
            format!("{added:.1} µs"),
            format!("{:.2}", added / peer.added_cpu(bare)),
        ]);
        cells
    };
    let (wasm, native) = scores[peers..scores.len() - 1].split_at((scores.len() - peers) / 2);
    for score in [bare, one_bucket, three_buckets, floor] {
        table.row(row(score.name.into(), score));
    }
    for (host, scores) in [("Wasm", wasm), ("Native", native)] {
        for score in scores {
            table.row(row(format!("{host}, {}", score.name), score));
        }
    }
    table.print();
}

pub async fn features(rounds: usize) {
    let columns = [
        "",
        "Wasm: added CPU",
        "÷ floor",
        "Native: added CPU",
        "÷ bare",
    ];
    let mut table = Table::new("Kinds and features, with 10,000 keys", &columns);
    let bucket_with = |fields| one(with(roomy_bucket(), fields));
    let gold = |n| {
        let key = format!("user-{:08}", n * 10);
        json!({ "match": { "keys": { "key": key } }, "token_bucket": { "rate": "2000000/s" } })
    };
    let overrides: Vec<_> = (0..1000).map(gold).collect();
    let features = [
        Entry::new("`token_bucket`", one(roomy_bucket())),
        Entry::new(
            "`leaky_bucket`",
            one(per_key("leaky_bucket", json!({ "rate": "1000/s" }))),
        ),
        Entry::new("`fixed_window`", one(window("fixed_window"))),
        Entry::new("`sliding_window`", one(window("sliding_window"))),
        Entry::new(
            "`concurrency`",
            one(per_key("concurrency", json!({ "limit": 100 }))),
        ),
        Entry::new("`adaptive`", one(json!({ "adaptive": { "min": 100 } }))),
        Entry::new("`breaker`", one(json!({ "breaker": {} }))),
        Entry::new(
            "`upstream_backoff`",
            one(per_key("upstream_backoff", json!({}))),
        ),
        Entry::new("`per: [ip]`", bucket_with(json!({ "per": ["ip"] }))),
        Entry::new(
            "`count`",
            bucket_with(json!({ "count": { "status": 401 } })),
        ),
        Entry::new("`shadow`", bucket_with(json!({ "shadow": true }))),
        Entry::new(
            "Cost from a header",
            Weir(charging(json!({ "response_header": "x-cost" }))),
        ),
        Entry::new(
            "Keys for the access log",
            WeirLoggingKeys(policy([roomy_bucket()])),
        ),
        Entry::new(
            "1,000 overrides",
            bucket_with(json!({ "overrides": overrides })),
        ),
        Entry::new(
            "Half of all requests queued",
            one(
                json!({ "concurrency": { "limit": 16 }, "queue": { "wait": "1s", "fair": "key" } }),
            ),
        ),
    ];
    let mut entries = vec![
        Entry::new("Bare Envoy", Bare),
        Entry::new("Floor filter", Floor),
    ];
    for feature in features {
        let native = feature.native();
        entries.extend([feature, native]);
    }
    let nginx = Nginx::start(&[]).await;
    let scores = Comparison::new(&nginx, rounds).run(&entries).await;
    let ([[bare, floor], features @ ..], []) = scores.as_chunks() else {
        unreachable!("the entries come in pairs");
    };
    for [wasm, native] in features {
        let cells = [(wasm, floor), (native, bare)].map(|(own, peer)| {
            let ratio = own.against(peer, |own, peer| own.throughput() / peer.throughput());
            [
                format!("{:.1} µs", own.added_cpu(bare)),
                format!("{ratio:.2}"),
            ]
        });
        table.row([wasm.name.into()].into_iter().chain(cells.concat()));
    }
    table.print();
}

pub async fn traffic(rounds: usize) {
    let mut table = Table::new("One token bucket under other traffic", &COLUMNS);
    let nginx = Nginx::start(&[("large", &"x".repeat(1 << 20))]).await;
    let usual = Load::default();
    let hot = Load { keys: 1, ..usual };
    // A slow bucket keeps every key in the table.
    let lasting = per_key("token_bucket", json!({ "rate": "1/h", "burst": PLENTY }));
    for (name, load, workers, warm_up) in [
        ("One key", hot, 1, 1),
        (
            "A million keys",
            Load {
                keys: 1_000_000,
                ..usual
            },
            1,
            1_000_000,
        ),
        ("Two workers", usual, 2, usual.keys),
        ("Two workers, one key", hot, 2, 1),
        ("HTTP/2, one key", Load { http2: true, ..hot }, 1, 1),
        (
            "1 MiB replies",
            Load {
                path: "/files/large",
                ..usual
            },
            1,
            1,
        ),
    ] {
        let entries = [
            Entry::new("Floor", Floor),
            Entry::new(name, one(lasting.clone())),
        ];
        let comparison = Comparison {
            nginx: &nginx,
            load,
            workers,
            rounds,
            warm_up,
        };
        let scores = comparison.run(&entries).await;
        table.row(scores[1].cells(&[&scores[0]]));
    }
    table.print();
}

fn one(limit: Value) -> Contender {
    Weir(policy([limit]))
}

fn window(kind: &str) -> Value {
    per_key(kind, json!({ "limit": PLENTY, "window": "1m" }))
}
