//! An upstream with a fixed pool, offered twice what it can do, loses half of the pool and regains it.

use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use weir_e2e::{Call, Connection, Proxy, Script};

use crate::contender::Contender;
use crate::policies::policy;
use crate::table::{Table, median, quantile};

const POOL: usize = 20;
const SERVICE: Duration = Duration::from_millis(40);
/// Envoy enforces it: callers who hung up this often would look like an HTTP/2 reset attack.
const TIMEOUT: &str = "1s";
const PHASE: Duration = Duration::from_secs(10);
/// The share of the pool that works in each phase.
const PHASES: [f64; 3] = [1.0, 0.5, 1.0];

pub async fn run() {
    let mut table = Table::new(
        "Overload: goodput as a share of capacity, and p99 over the unloaded latency",
        &["", "Whole pool", "Half lost", "Regained", "All 30 s"],
    );
    // A ceiling: the upstream's timers overshoot by a millisecond or so.
    let capacity = POOL as f64 / SERVICE.as_secs_f64();
    let unloaded = unloaded_latency().await;
    for (name, contender) in [
        (
            "Weir, `adaptive: {}`",
            Contender::Weir(policy([json!({ "adaptive": {} })])),
        ),
        ("`adaptive_concurrency`", Contender::adaptive_concurrency()),
        ("No limiter", Contender::Bare),
    ] {
        let served = overload(&contender, 2.0 * capacity).await;
        let cell = |phases: std::ops::Range<usize>| {
            let span = PHASE * phases.start as u32..PHASE * phases.end as u32;
            let possible = capacity * PHASE.as_secs_f64() * PHASES[phases].iter().sum::<f64>();
            let within = served
                .iter()
                .filter(|request| span.contains(&request.ended));
            let latencies: Vec<_> = within
                .map(|request| request.latency.as_secs_f64())
                .collect();
            let goodput = 100.0 * latencies.len() as f64 / possible;
            match latencies.is_empty() {
                true => "0%".to_owned(),
                false => format!(
                    "{goodput:.0}%, {:.1}×",
                    quantile(latencies, 0.99) / unloaded
                ),
            }
        };
        table.row(
            [name.into()]
                .into_iter()
                .chain([0..1, 1..2, 2..3, 0..3].map(cell)),
        );
    }
    table.print();
    println!(
        "Capacity {capacity:.0}/s; unloaded latency {:.1} ms.",
        unloaded * 1e3
    );
}

async fn start(contender: &Contender) -> Proxy {
    let mut plan = contender
        .plan(4, |options| options.upstream_http2 = true)
        .await;
    let route = json!({ "cluster": "upstream", "timeout": TIMEOUT });
    plan.add_route(json!({ "match": { "path": "/timed" }, "route": route }));
    plan.upstream.answer(|_| Script::ok().sleep(SERVICE));
    plan.start().await
}

/// Seconds for a lone request through bare Envoy.
async fn unloaded_latency() -> f64 {
    let proxy = start(&Contender::Bare).await;
    let connection = Connection::http2(proxy.address).await;
    let mut latencies = Vec::new();
    for _ in 0..15 {
        let sent = Instant::now();
        connection.send(&Call::get("/timed")).await;
        latencies.push(sent.elapsed().as_secs_f64());
    }
    median(latencies)
}

struct Served {
    /// Since the start of the run.
    ended: Duration,
    latency: Duration,
}

/// Poisson arrivals, the same for every contender. The limiter starts cold.
async fn overload(contender: &Contender, rate: f64) -> Vec<Served> {
    let proxy = start(contender).await;
    let pool = proxy.upstream.pool(POOL);
    let workers = proxy.workers().await;
    let began = Instant::now();
    let outage = async {
        sleep(PHASE).await;
        // Waits its turn in the upstream's queue, so that a long queue only delays the loss.
        let _lost = pool.acquire_many(POOL as u32 / 2).await;
        sleep_until(began + 2 * PHASE).await;
    };
    let arrivals = async {
        let (mut random, mut requests) = (fastrand::Rng::with_seed(1), JoinSet::new());
        let mut outcomes = Vec::new();
        let mut due = began;
        while due < began + PHASE * PHASES.len() as u32 {
            sleep_until(due).await;
            let connection = workers.nth(outcomes.len() + requests.len()).clone();
            requests.spawn(async move {
                let sent = Instant::now();
                let reply = connection.send(&Call::get("/timed")).await;
                (reply.status == 200).then(|| Served {
                    ended: began.elapsed(),
                    latency: sent.elapsed(),
                })
            });
            due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / rate);
            while let Some(outcome) = requests.try_join_next() {
                outcomes.push(outcome.expect("a caller that does not panic"));
            }
        }
        outcomes.extend(requests.join_all().await);
        outcomes
    };
    let ((), outcomes) = tokio::join!(outage, arrivals);
    outcomes.into_iter().flatten().collect()
}
