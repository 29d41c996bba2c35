//! Whole `weir` commands on an input and on one ten times as large, beside a peer where there is one.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;
use weir_e2e::tools;

use crate::contender::Contender;
use crate::policies::{PLENTY, policy, roomy_bucket, with};
use crate::table::{Table, median};

const LIMITS: usize = 100;
const REQUESTS: usize = 100_000;
const TEST_CASES: usize = 1000;
const CALLERS: f64 = 50_000.0;
const PER_IP: &str = "limits: [{ name: ip, per: ip, fixed_window: { limit: 10, window: 1m } }]";
/// In both, the first field is the address, and the fourth starts with the minute.
const AWK_REFUSALS: &str = "++seen[$1, substr($4, 1, 18)] > 10 { refused++ } END { print refused }";
const AWK_PEAKS: &str = "(n = ++seen[$1, substr($4, 1, 18)]) > peak[$1] { peak[$1] = n }
    END { for (ip in peak) callers[peak[ip]]++; for (n in callers) print n, callers[n] }";

struct Case {
    weir: &'static [&'static str],
    /// The size of the small input, and its unit.
    input: (usize, &'static str),
    /// A program and its arguments.
    peer: Option<(&'static str, &'static [&'static str])>,
}

const CASES: [Case; 6] = [
    Case {
        weir: &["check", "limits.json"],
        input: (LIMITS, "limits"),
        peer: Some(("envoy", &["--mode", "validate", "-c", "envoy.json"])),
    },
    Case {
        weir: &[
            "export",
            "envoy",
            "limits.json",
            "--upstream=127.0.0.1:8080",
        ],
        input: (LIMITS, "limits"),
        peer: None,
    },
    Case {
        weir: &["test", "ip.yaml", "cases.yaml"],
        input: (TEST_CASES, "cases"),
        peer: None,
    },
    Case {
        weir: &["simulate", "ip.yaml", "scenario.yaml"],
        input: (REQUESTS, "requests"),
        peer: None,
    },
    Case {
        weir: &["replay", "ip.yaml", "access.log", "--json"],
        input: (REQUESTS, "lines"),
        peer: Some(("awk", &[AWK_REFUSALS, "access.log"])),
    },
    Case {
        weir: &["suggest", "access.log"],
        input: (REQUESTS, "lines"),
        peer: Some(("awk", &[AWK_PEAKS, "access.log"])),
    },
];

pub async fn run(rounds: usize) {
    let columns = [
        "",
        "Time",
        "÷ small",
        "Peak memory",
        "Peer",
        "Its time",
        "Its memory",
        "Time ÷ peer's",
        "CPU ÷ peer's",
    ];
    let mut table = Table::new("Commands", &columns);
    let inputs = [(1, write_inputs(1).await), (10, write_inputs(10).await)];
    for case in &CASES {
        let mut small = None;
        for (scale, dir) in &inputs {
            let (own, peer) = case.measure(dir.path(), rounds).await;
            let (size, unit) = case.input;
            let [time, memory] = cells(&own);
            let growth = millis(&own) / *small.get_or_insert(millis(&own));
            let mut row = vec![
                format!("`{}`, {} {unit}", case.weir[0], size * scale),
                time,
                format!("{growth:.1}"),
                memory,
            ];
            if let Some((program, _)) = case.peer {
                let ratio =
                    |of: fn(&Run) -> f64| median(own.iter().zip(&peer).map(|(a, b)| of(a) / of(b)));
                row.push(format!("`{program}`"));
                row.extend(cells(&peer));
                row.push(format!("{:.2}", ratio(|run| run.millis)));
                // GNU time counts in hundredths of a second.
                if peer.iter().all(|run| run.cpu_seconds >= 0.5) {
                    row.push(format!("{:.2}", ratio(|run| run.cpu_seconds)));
                }
            }
            row.resize(columns.len(), String::new());
            table.row(row);
        }
    }
    table.print();
}

impl Case {
    /// Weir's runs and the peer's, which take turns.
    async fn measure(&self, dir: &Path, rounds: usize) -> (Vec<Run>, Vec<Run>) {
        let (mut own, mut peer) = (Vec::new(), Vec::new());
        for _ in 0..rounds {
            own.push(Run::of(&tools::weir(), self.weir, dir).await);
            if let Some((program, args)) = self.peer {
                peer.push(Run::of(program.as_ref(), args, dir).await);
            }
        }
        if self.weir[0] == "replay" {
            let json = |run: &Run| serde_json::from_slice::<Value>(&run.output).expect("JSON");
            assert_eq!(json(&own[0])["refused"], json(&peer[0]), "refusals");
        }
        (own, peer)
    }
}

struct Run {
    millis: f64,
    cpu_seconds: f64,
    megabytes: f64,
    output: Vec<u8>,
}

impl Run {
    /// Through GNU time, since a child of this process would count this one's memory in its peak.
    async fn of(program: &Path, args: &[&str], dir: &Path) -> Self {
        let mut time = Command::new("time");
        time.args(["--format=%M %U %S", "--output=usage"])
            .arg(program);
        time.args(args).current_dir(dir).kill_on_drop(true);
        let started = Instant::now();
        let output = time.output().await.expect("GNU time to start");
        let millis = started.elapsed().as_secs_f64() * 1e3;
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{time:?} failed: {errors}");
        let usage = fs::read_to_string(dir.join("usage")).expect("the usage");
        let usage = usage
            .split_whitespace()
            .map(|it| it.parse::<f64>().expect("a number"));
        let [kibibytes, user, system] = Vec::from_iter(usage).try_into().expect("three numbers");
        Self {
            millis,
            cpu_seconds: user + system,
            megabytes: kibibytes * 1024.0 / 1e6,
            output: output.stdout,
        }
    }
}

fn millis(runs: &[Run]) -> f64 {
    median(runs.iter().map(|run| run.millis))
}

fn cells(runs: &[Run]) -> [String; 2] {
    let megabytes = median(runs.iter().map(|run| run.megabytes));
    [
        format!("{:.1} ms", millis(runs)),
        format!("{megabytes:.0} MB"),
    ]
}

async fn write_inputs(scale: usize) -> TempDir {
    let dir = TempDir::with_prefix("weir-cli-").expect("a temporary directory");
    let routes = || (0..LIMITS * scale).map(|n| json!({ "prefix": format!("/service-{n}") }));
    let limits = routes().map(|route| with(roomy_bucket(), json!({ "match": route })));

    // The same limits in Envoy's terms: a route for each, with its own `local_ratelimit`.
    let peer = Contender::local_ratelimit(PLENTY, PLENTY, "1s");
    let mut plan = peer.plan(1, |_| {}).await;
    let limit = plan.manager()["http_filters"][0]["typed_config"].clone();
    for route in routes() {
        plan.add_route(json!({
            "match": route,
            "route": { "cluster": "upstream" },
            "typed_per_filter_config": { "peer": limit },
        }));
    }
    let scenario = format!(
        "duration: {}s\ncallers: [{{ name: a, count: {CALLERS}, arrivals: {{ poisson: 1000/s }} }}]",
        REQUESTS * scale / 1000
    );
    let case = |n| {
        let request = format!("{{ path: /products/{n}, headers: {{ x-api-key: k-{n} }} }}");
        format!(
            "  - name: case {n}
    steps:
      - {{ request: {request}, times: 2, expect: {{ remaining: {{ ip: 8 }} }} }}
      - wait: 1m
      - {{ request: {request}, response: 404, expect: 404 }}\n"
        )
    };
    let cases = String::from_iter((0..TEST_CASES * scale).map(case));
    for (name, text) in [
        ("cases.yaml", format!("cases:\n{cases}")),
        ("limits.json", format!("{:#}", policy(limits))),
        ("envoy.json", plan.bootstrap.to_string()),
        ("ip.yaml", PER_IP.into()),
        ("scenario.yaml", scenario),
    ] {
        fs::write(dir.path().join(name), text).expect("a written file");
    }
    write_log(&dir.path().join("access.log"), REQUESTS * scale).expect("a written log");
    dir
}

/// The combined format at 1,000 lines a second, most of them from a few callers.
fn write_log(path: &Path, lines: usize) -> std::io::Result<()> {
    let (mut log, mut random) = (
        BufWriter::new(File::create(path)?),
        fastrand::Rng::with_seed(1),
    );
    let agent = "a".repeat(160);
    for line in 0..lines {
        let [high, low] = ((CALLERS * random.f64().powi(3)) as u16).to_be_bytes();
        let (minute, second) = (line / 60_000, line / 1000 % 60);
        writeln!(
            log,
            r#"10.0.{high}.{low} - - [01/Mar/2024:00:{minute:02}:{second:02} +0000] "GET /products/{line} HTTP/1.1" 200 5120 "-" "{agent}""#
        )?;
    }
    log.flush()
}
