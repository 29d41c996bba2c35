//! How much of a limit is really used while callers wait for it: every hand-over to a waiter loses a little.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use weir_e2e::{Call, Proxy, Script};

use crate::contender::Contender;
use crate::policies::{policy, with};
use crate::table::{Table, percent};

const CALLERS: usize = 200;
const SETTLE: Duration = Duration::from_secs(1);
const LENGTH: Duration = Duration::from_secs(5);

pub async fn run() {
    let title = "Use of a limit under a backlog of 200 callers on 4 workers";
    let mut table = Table::new(title, &["", "Used"]);
    for millis in [50, 10] {
        let name = format!("`concurrency` of 10, {millis} ms a request");
        table.row([name, bulkhead(10, Duration::from_millis(millis)).await]);
    }
    for rate in [1000, 5000] {
        table.row([
            format!("`leaky_bucket` at {rate}/s"),
            leaky_bucket(rate).await,
        ]);
    }
    table.print();
}

/// The upstream's mean count of requests in flight, over the limit.
async fn bulkhead(limit: usize, service: Duration) -> String {
    let proxy = Arc::new(start(json!({ "concurrency": { "limit": limit } })).await);
    proxy.upstream.answer(move |_| Script::ok().sleep(service));
    let observed = Arc::clone(&proxy);
    // On a thread of its own, so that samples do not fall in step with the upstream's timers.
    let sample = move || {
        let (started, mut busy, mut available) = (Instant::now(), 0, 0);
        while started.elapsed() < LENGTH {
            busy += observed.upstream.in_flight();
            available += limit;
            std::thread::sleep(Duration::from_micros(700));
        }
        percent(busy, available)
    };
    under_backlog(&proxy, async {
        spawn_blocking(sample).await.expect("samples")
    })
    .await
}

/// Arrivals at the upstream, over what the rate allows.
async fn leaky_bucket(rate: usize) -> String {
    let proxy = start(json!({ "leaky_bucket": { "rate": format!("{rate}/s") } })).await;
    let count = async {
        let (arrivals, times) = std::sync::mpsc::channel();
        proxy.upstream.answer(move |seen| {
            let _ = arrivals.send(seen.at);
            Script::ok()
        });
        let end = Instant::now() + LENGTH;
        sleep(LENGTH).await;
        times.try_iter().filter(|&at| at < end).count()
    };
    percent(
        under_backlog(&proxy, count).await,
        rate * LENGTH.as_secs() as usize,
    )
}

async fn start(limit: Value) -> Proxy {
    let limit = with(limit, json!({ "queue": { "wait": "10s" } }));
    Contender::Weir(policy([limit]))
        .start(4, |options| options.upstream_http2 = true)
        .await
}

async fn under_backlog<T>(proxy: &Proxy, measurement: impl Future<Output = T>) -> T {
    let (workers, call) = (proxy.workers().await, Call::get("/"));
    let caller = async |n| {
        while workers.nth(n).send(&call).await.status == 200 {}
        panic!("a waiting caller was refused");
    };
    tokio::select! {
        _ = join_all((0..CALLERS).map(caller)) => unreachable!("the callers never stop"),
        result = async { sleep(SETTLE).await; measurement.await } => result,
    }
}
