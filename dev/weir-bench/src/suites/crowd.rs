//! A crowd arrives at once, and each caller comes back when `Retry-After` says.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, interval, sleep};
use weir_e2e::{Call, Connection};

use crate::contender::Contender;
use crate::policies::{per_key, policy};
use crate::table::{Table, percent};

const CALLERS: usize = 1000;
const ATTEMPTS: usize = 3;
const RATE: u32 = 100;
/// Other traffic on the same key: 50 a second, never retried.
const BACKGROUND_GAP: Duration = Duration::from_millis(20);
const BACKGROUND_HEAD_START: Duration = Duration::from_secs(3);

pub async fn run() {
    let mut table = Table::new(
        "A crowd of 1,000 against 100/s, with three attempts each",
        &[
            "",
            "Served",
            "Within 2 attempts",
            "Attempts each",
            "Over in",
            "Other traffic served",
        ],
    );
    let weir = Contender::Weir(policy([per_key(
        "token_bucket",
        json!({ "rate": format!("{RATE}/s") }),
    )]));
    let envoy = Contender::local_ratelimit(RATE, RATE, "1s");
    for (name, contender, background) in [
        ("Weir", &weir, false),
        ("Weir, beside 50/s", &weir, true),
        ("`local_ratelimit`", &envoy, false),
        ("`local_ratelimit`, beside 50/s", &envoy, true),
    ] {
        table.row(
            [name.into()]
                .into_iter()
                .chain(measure(contender, background).await),
        );
    }
    table.print();
}

async fn measure(contender: &Contender, background: bool) -> [String; 5] {
    let proxy = contender
        .start(4, |options| options.upstream_http2 = true)
        .await;
    let workers = proxy.workers().await;
    let call = Call::get("/").header("x-key", "crowd");

    let mut others = Vec::new();
    let steady = async {
        let mut ticks = interval(BACKGROUND_GAP);
        loop {
            ticks.tick().await;
            if background {
                let reply = workers.nth(others.len()).send(&call).await;
                others.push((Instant::now(), reply.status == 200));
            }
        }
    };
    let crowd = async {
        if background {
            sleep(BACKGROUND_HEAD_START).await;
        }
        let arrival = Instant::now();
        (
            arrival,
            join_all((0..CALLERS).map(|n| attempts_until_served(workers.nth(n), &call))).await,
        )
    };
    let (arrival, outcomes) = tokio::select! {
        crowd = crowd => crowd,
        _ = steady => unreachable!("the other traffic never ends"),
    };

    let served_within = |most| {
        outcomes
            .iter()
            .flatten()
            .filter(|&&attempts| attempts <= most)
            .count()
    };
    let attempts: usize = outcomes
        .iter()
        .map(|outcome| outcome.unwrap_or(ATTEMPTS))
        .sum();
    others.retain(|&(at, _)| at >= arrival);
    let others_served = others.iter().filter(|&&(_, served)| served).count();
    [
        served_within(ATTEMPTS).to_string(),
        served_within(2).to_string(),
        format!("{:.2}", attempts as f64 / CALLERS as f64),
        format!("{:.1} s", arrival.elapsed().as_secs_f64()),
        if background {
            percent(others_served, others.len())
        } else {
            String::new()
        },
    ]
}

/// `None` if the caller gave up.
async fn attempts_until_served(connection: &Connection, call: &Call) -> Option<usize> {
    for attempt in 1..=ATTEMPTS {
        let reply = connection.send(call).await;
        if reply.status == 200 {
            return Some(attempt);
        }
        assert_eq!(reply.status, 429, "{reply:?}");
        if attempt < ATTEMPTS {
            sleep(Duration::from_secs(reply.number("retry-after"))).await;
        }
    }
    None
}
