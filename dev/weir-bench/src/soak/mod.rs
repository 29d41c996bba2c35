//! A long run of every kind under hang-ups, odd bytes, a flood of new keys and a reload every ten seconds.

mod promises;
mod traffic;

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout};
use weir_e2e::{Call, Gate, Plan, Proxy, Script, Workers};

use crate::checks::Checks;
use traffic::{Clock, Ending};

const REQUEST_GAP: Duration = Duration::from_millis(1);
const RELOAD_GAP: Duration = Duration::from_secs(10);

/// Returns whether every check held.
pub async fn run(length: Duration) -> bool {
    let title = format!("A soak of {} minutes on 4 workers", length.as_secs() / 60);
    let mut checks = Checks::new(&title);
    let mut plan = Plan::with(&policy(0), |options| options.upstream_http2 = true).await;
    plan.manager()["access_log"][0]["typed_config"]["path"] = "/dev/null".into();
    let proxy = plan.start().await;
    let (workers, clock) = (proxy.workers().await, Clock::start());
    let record = traffic::serve(&proxy.upstream, clock);

    let end = Instant::now() + length;
    let (endings, memory) = tokio::join!(offer(&workers, clock, end), reload(&proxy, end));

    for (ending, count) in endings {
        let expected = !matches!(ending, Ending::Unexplained(_) | Ending::NoAnswer);
        checks.add(
            &format!("Requests: {ending:?}"),
            count.to_string(),
            expected,
        );
    }
    let shares = promises::greatest_use(&record.lock().expect("the record"));
    for (promise, share) in shares {
        // A limit that was never pressed has shown nothing.
        checks.add(
            &format!("Greatest use of {promise}"),
            format!("{:.1}%", share * 100.0),
            (0.5..=1.0).contains(&share),
        );
    }
    for route in ["/bulkhead", "/adaptive"] {
        let free = free_permits(&proxy, &workers, route).await;
        checks.add(
            &format!("Permits free on `{route}`"),
            format!("{free} of {PERMITS}"),
            free == PERMITS,
        );
    }
    for gauge in ["in_flight", "waiting"] {
        sleep(Duration::from_secs(1)).await;
        let left = proxy.stat("[a-z-]+", gauge).await;
        checks.add(
            &format!("`{gauge}` at the end"),
            left.to_string(),
            left == 0,
        );
    }
    let traps: u64 = proxy.envoy.stats("wasm.*vm_reload").await.values().sum();
    checks.add(
        &format!("VMs replaced, in {} reloads", memory.len()),
        traps.to_string(),
        traps == 0,
    );
    checks.add_memory("Memory", &memory);
    checks.print()
}

fn policy(generation: usize) -> String {
    include_str!("policy.yaml").replace("RATE", &(100 + generation).to_string())
}

async fn offer(workers: &Workers, clock: Clock, end: Instant) -> BTreeMap<Ending, u64> {
    let mut endings = BTreeMap::new();
    let mut count = |ending| *endings.entry(ending).or_default() += 1;
    let (mut random, mut requests) = (fastrand::Rng::with_seed(1), JoinSet::new());
    let mut ticks = interval(REQUEST_GAP);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    for turn in 0.. {
        if ticks.tick().await >= end {
            break;
        }
        let connection = workers.nth(random.usize(..)).clone();
        requests.spawn(traffic::send(connection, turn, clock, random.fork()));
        while let Some(ending) = requests.try_join_next() {
            count(ending.expect("a caller that does not panic"));
        }
    }
    requests.join_all().await.into_iter().for_each(count);
    endings
}

/// Returns Envoy's resident bytes before each reload.
async fn reload(proxy: &Proxy, end: Instant) -> Vec<f64> {
    let mut memory = Vec::new();
    let mut due = Instant::now() + RELOAD_GAP;
    while due < end {
        sleep_until(due).await;
        let resident = proxy.envoy.resident_bytes() as f64;
        memory.push(resident);
        proxy.reload(&policy(memory.len())).await;
        if memory.len() % 6 == 0 {
            eprintln!("{} s left, {:.0} MB", (end - due).as_secs(), resident / 1e6);
        }
        due += RELOAD_GAP;
    }
    memory
}

/// The limit of `bulkhead`, and the least of `adaptive`.
const PERMITS: usize = 4;

/// How many of as many requests as there are permits can be at the upstream at once.
async fn free_permits(proxy: &Proxy, workers: &Workers, route: &str) -> usize {
    let gate = Gate::default();
    let call = |n: usize| Call::get(route).header("x-key", (n / 2).to_string());
    let calls = (0..PERMITS).map(|n| proxy.upstream.script(call(n), Script::ok().wait(&gate)));
    let count = async {
        let _ = timeout(
            Duration::from_secs(5),
            proxy.upstream.until_in_flight(PERMITS),
        )
        .await;
        let in_flight = proxy.upstream.in_flight();
        gate.open();
        in_flight
    };
    tokio::join!(workers.send_all(calls), count).1
}
