//! How closely three proxies, two ledgers and Valkey come to one ideal limiter, which is the core
//! in one process, given the same requests at the times that they were sent.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::{sleep, sleep_until};
use weir_core::{Decision, End, Limiter, MemoryCells, Now, PlainRequest, Setup};
use weir_e2e::{Call, Ledger, Plan, Upstream, Valkey, Workers};
use weir_policy::Span;

use crate::contender::Contender;
use crate::policies::{per_key, policy, with};
use crate::table::{Table, percent, quantile};

const LIMIT: usize = 200;
const LENGTH: Duration = Duration::from_secs(10);
const PHASE: Duration = Duration::from_secs(3);
const KINDS: [&str; 3] = ["token_bucket", "fixed_window", "sliding_window"];

/// One request, with times since the Unix epoch.
struct Exchange {
    sent: Duration,
    answered: Duration,
    admitted: bool,
}

/// Returns whether every promise held.
pub async fn run() -> bool {
    let title = "Three proxies that share a limit of 200 a second";
    let columns = [
        "",
        "Offered/s",
        "On one proxy",
        "Admitted",
        "Of the ideal",
        "Peak, of the promise",
        "p99",
    ];
    let mut table = Table::new(title, &columns);
    let mut store = Valkey::start("appendonly yes").await;
    let mut ledgers = join_all(
        [store.url(), store.url()]
            .iter()
            .map(|url| Ledger::start(url)),
    )
    .await;
    let upstream = Upstream::start().await;
    upstream.stop_recording();
    let shared = with(
        limits(),
        json!({ "fleet": { "cluster": "ledger", "on_failure": "closed" } }),
    );
    let (mut proxies, mut workers) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let plan = Plan::in_fleet(&shared.to_string(), &ledgers, upstream.address()).await;
        let proxy = Contender::Weir(shared.clone()).adapt(plan, 2).start().await;
        workers.push(proxy.workers().await);
        proxies.push(proxy);
    }

    let mut kept = true;
    for (offered, skew) in [(400, 1.0 / 3.0), (400, 0.9), (180, 0.9)] {
        let key = format!("{offered}-{skew}");
        let runs = KINDS.map(|kind| offer(&workers, kind, &key, offered, skew, LENGTH));
        for (kind, exchanges) in KINDS.into_iter().zip(join_all(runs).await) {
            let admitted = Vec::from_iter(exchanges.iter().filter(|it| it.admitted));
            let peak = peak(kind, &admitted);
            kept &= peak <= 1.0;
            let waits = exchanges
                .iter()
                .map(|it| (it.answered - it.sent).as_secs_f64());
            table.row([
                format!("`{kind}`"),
                offered.to_string(),
                format!("{:.0}%", skew * 100.0),
                admitted.len().to_string(),
                percent(admitted.len(), ideal(kind, &exchanges)),
                format!("{:.1}%", peak * 100.0),
                format!("{:.1} ms", quantile(waits, 0.99) * 1e3),
            ]);
        }
    }
    table.print();
    faults(&workers, &mut ledgers[0], &mut store).await;
    kept
}

/// An overloaded bucket under `closed`, which admits nothing for long without a ledger.
async fn faults(proxies: &[Workers], ledger: &mut Ledger, store: &mut Valkey) {
    let title = "A shared bucket of 200 a second, offered 400, through faults";
    let mut table = Table::new(title, &["", "Admitted/s", "Longest wait"]);
    let mut phases = Vec::new();
    let script = async {
        // The first pause uses up the burst.
        let mut phase = async |name| {
            let start = now();
            sleep(PHASE).await;
            phases.push((name, start..now()));
        };
        sleep(PHASE).await;
        phase("No fault").await;
        ledger.process.kill();
        phase("One ledger of two killed").await;
        store.process.stall();
        phase("The store stalled").await;
        store.process.resume();
        phase("The store resumed").await;
        store.process.kill();
        phase("The store killed").await;
        store.restart().await;
        phase("The store restarted").await;
    };
    let load = offer(proxies, KINDS[0], "faults", 400, 1.0 / 3.0, PHASE * 7);
    let (exchanges, ()) = tokio::join!(load, script);
    for (name, span) in phases {
        let during = || exchanges.iter().filter(|it| span.contains(&it.sent));
        let admitted = during().filter(|it| it.admitted).count() as f64;
        let longest = during().map(|it| it.answered - it.sent).max();
        table.row([
            name.to_owned(),
            format!("{:.0}", admitted / (span.end - span.start).as_secs_f64()),
            format!("{} ms", longest.unwrap_or_default().as_millis()),
        ]);
    }
    table.print();
}

/// One limit of each kind, under a path of its name.
fn limits() -> Value {
    policy(KINDS.map(|kind| {
        let terms = match kind {
            "token_bucket" => json!({ "rate": format!("{LIMIT}/s"), "burst": LIMIT }),
            _ => json!({ "limit": LIMIT, "window": "1s" }),
        };
        with(
            per_key(kind, terms),
            json!({ "match": { "prefix": format!("/{kind}") } }),
        )
    }))
}

/// Poisson arrivals, of which `skew` go to the first proxy.
async fn offer(
    proxies: &[Workers],
    kind: &str,
    key: &str,
    rate: u32,
    skew: f64,
    length: Duration,
) -> Vec<Exchange> {
    let call = Call::get(&format!("/{kind}")).header("x-key", key);
    let (started, mut due) = (Instant::now(), Duration::ZERO);
    let (mut random, mut tasks) = (fastrand::Rng::with_seed(kind.len() as u64), Vec::new());
    while due < length {
        sleep_until((started + due).into()).await;
        due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / f64::from(rate));
        let proxy = if random.f64() < skew {
            0
        } else {
            random.usize(1..proxies.len())
        };
        let (connection, call) = (proxies[proxy].nth(tasks.len()).clone(), call.clone());
        tasks.push(tokio::spawn(async move {
            let sent = now();
            let admitted = connection.send(&call).await.status == 200;
            Exchange {
                sent,
                answered: now(),
                admitted,
            }
        }));
    }
    let exchanges = join_all(tasks).await.into_iter();
    exchanges.map(|it| it.expect("a reply")).collect()
}

fn now() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .expect("a clock")
}

fn ideal(kind: &str, exchanges: &[Exchange]) -> usize {
    let policy = weir_policy::parse(&limits().to_string()).expect("a policy");
    let setup = Setup {
        default_name: "ideal",
        digest_key: None,
        seed: 1,

        ..Setup::default()
    };
    let mut limiter = Limiter::new(policy, setup, MemoryCells::default());
    let request = PlainRequest {
        path: format!("/{kind}"),
        ..PlainRequest::default()
    };
    let mut admitted = 0;
    for (id, exchange) in (0..).zip(exchanges) {
        let wall = Span(exchange.sent.as_micros() as u64);
        let now = Now {
            monotonic: weir_core::Instant(wall.0),
            wall,
        };
        if let Decision::Admit(admission) = limiter.handle_request(now, id, &request) {
            limiter.handle_end(now, admission, End::Complete);
            admitted += 1;
        }
    }
    admitted
}

/// The most that was admitted in any span, over what the kind promises for that span. A request
/// counts in a span if it was both sent and answered in it.
fn peak(kind: &str, admitted: &[&Exchange]) -> f64 {
    let (limit, second) = (LIMIT as f64, Duration::from_secs(1));
    let from = |first: usize| {
        let (start, later) = (admitted[first].sent, &admitted[first..]);
        let share_before = |end| later.iter().filter(|it| it.answered < end).count() as f64 / limit;
        match kind {
            "fixed_window" => share_before(Duration::from_secs(start.as_secs() + 1)),
            "sliding_window" => share_before(start + second),
            _ => {
                let mut ends = Vec::from_iter(later.iter().map(|it| it.answered - start));
                ends.sort_unstable();
                let share = |(count, span): (u32, Duration)| {
                    f64::from(count) / (limit + limit * span.as_secs_f64())
                };
                (1..).zip(ends).map(share).fold(0.0, f64::max)
            }
        }
    };
    (0..admitted.len()).map(from).fold(0.0, f64::max)
}
