//! An upstream with a fixed pool, offered twice what it can do, loses half of the pool and regains it.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use weir_e2e::{Call, Connection, Proxy, Script};

use crate::contender::Contender;
use crate::policies::policy;
use crate::table::{Table, median, quantile};

const POOL: usize = 20;
const SERVICE: Duration = Duration::from_millis(40);
const CALLER_TIMEOUT: Duration = Duration::from_secs(1);
const PHASE: Duration = Duration::from_secs(10);
/// The share of the pool that works in each phase.
const PHASES: [f64; 3] = [1.0, 0.5, 1.0];

pub async fn run() {
    let mut table = Table::new(
        "Overload: goodput as a share of capacity, and p99 over the unloaded latency",
        &["", "Whole pool", "Half lost", "Regained", "All 30 s"],
    );
    let (capacity, unloaded) = calibrate().await;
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
    let proxy = contender
        .start(4, |options| options.upstream_http2 = true)
        .await;
    proxy.upstream.answer(|_| Script::ok().sleep(SERVICE));
    proxy
}

/// Requests a second with the pool always busy, and seconds for a lone request, both through bare Envoy.
async fn calibrate() -> (f64, f64) {
    let proxy = start(&Contender::Bare).await;
    proxy.upstream.pool(POOL);
    let connection = Connection::http2(proxy.address).await;
    let time = async |requests| {
        let (started, call) = (Instant::now(), Call::get("/"));
        join_all((0..requests).map(|_| connection.send(&call))).await;
        started.elapsed().as_secs_f64()
    };
    let mut lone = Vec::new();
    for _ in 0..15 {
        lone.push(time(1).await);
    }
    let backlog = 50 * POOL;
    (backlog as f64 / time(backlog).await, median(lone))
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
        let mut due = began;
        while due < began + PHASE * PHASES.len() as u32 {
            sleep_until(due).await;
            let connection = workers.nth(requests.len()).clone();
            requests.spawn(async move {
                let sent = Instant::now();
                let reply = timeout(CALLER_TIMEOUT, connection.send(&Call::get("/")))
                    .await
                    .ok()?;
                (reply.status == 200).then(|| Served {
                    ended: began.elapsed(),
                    latency: sent.elapsed(),
                })
            });
            due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / rate);
        }
        requests.join_all().await
    };
    let ((), outcomes) = tokio::join!(outage, arrivals);
    outcomes.into_iter().flatten().collect()
}
