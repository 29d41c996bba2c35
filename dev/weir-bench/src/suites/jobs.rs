//! Deferred responses, on a file and on Valkey.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::sleep;
use weir_e2e::jobs::{JobRig, POLICY, backlog, kills};
use weir_e2e::ledger_client::{first_call, lease_call};
use weir_e2e::{Call, Connection, Ledger, StoreKind};

use crate::checks::Checks;
use crate::policies::PLENTY;
use crate::table::median;

const STORES: [(StoreKind, &str); 2] = [(StoreKind::File, "a file"), (StoreKind::Valkey, "Valkey")];
const SERVICE: Duration = Duration::from_millis(250);
const KILLS: usize = 20;

pub async fn run() -> bool {
    let mut all_hold = true;
    for (store, name) in STORES {
        let mut checks = Checks::new(&format!("Jobs on {name}"));
        let rig = JobRig::start(store, POLICY, 1).await;
        let it = backlog(&rig, 100, SERVICE).await;
        drop(rig);
        let counts = [it.runs, it.distinct, it.answered];
        checks.add(
            "1,000 jobs: runs, distinct, answered",
            format!("{counts:?}"),
            counts == [1000; 3],
        );
        checks.add("Most at the upstream", it.peak.to_string(), it.peak <= 10);
        checks.add(
            "Upstream busy",
            format!("{:.1}%", 100.0 * it.busy),
            it.busy >= 0.9,
        );
        let gap = it.longest_gap;
        checks.add(
            "Most jobs of others between two of a caller's",
            gap.to_string(),
            gap <= 30,
        );
        checks.add(
            "Out of order",
            it.out_of_order.to_string(),
            it.out_of_order == 0,
        );

        let mut rig = JobRig::start(store, POLICY, 2).await;
        let it = kills(&mut rig, KILLS, 4, 1).await;
        let counts = format!("{}, {}, {}", it.accepted, it.done, it.interrupted);
        checks.add(
            &format!("{KILLS} kills: accepted, done, interrupted"),
            counts,
            it.done > 0,
        );
        checks.add("Lost", it.lost.to_string(), it.lost == 0);
        checks.add("Ran twice", it.ran_twice.to_string(), it.ran_twice == 0);
        all_hold &= checks.print();
    }
    all_hold
}

const SLOW: &str = "
  - name: slow
    match: { prefix: /slow }
    per: user
    scope: proxy
    token_bucket: { rate: 1/d, burst: 1 }
    defer: { when: always, wait: 2d, size: 101 }
";
const CALLERS: usize = 1000;

/// 1,000 callers have 100 jobs of 1 kB each. The ledger is timed in turns with one that has none.
pub async fn waiting() -> bool {
    let mut all_hold = true;
    for (store, name) in STORES {
        let mut checks = Checks::new(&format!("100,000 waiting jobs on {name}"));
        let rig = JobRig::start(store, &[POLICY, SLOW].concat(), 1).await;
        let (_servers, location) = store.start("", "").await;
        let idle = Ledger::start(&location).await;
        let (connection, mut megabytes) = (Connection::http2(rig.addresses[0]).await, Vec::new());
        let (started, callers) = (Instant::now(), Vec::from_iter(0..CALLERS));
        // Each caller's first job runs, and spends its budget.
        for round in 0..=100 {
            for callers in callers.chunks(100) {
                let submit = async |caller: &usize| {
                    let call =
                        Call::post("/slow", vec![b'x'; 1000]).header("x-user", caller.to_string());
                    assert_eq!(connection.send(&call).await.status, 202);
                };
                join_all(callers.iter().map(submit)).await;
            }
            if round == 0 {
                rig.until_idle("slow").await;
            } else if round % 25 == 0 {
                megabytes.push(rig.ledgers[0].process.resident_bytes() as f64 / 1e6);
            }
        }
        let rate = (101 * CALLERS) as f64 / started.elapsed().as_secs_f64();
        sleep(Duration::from_secs(1)).await;
        let waiting = rig.jobs("slow", "waiting").await;
        checks.add(
            "Waiting",
            format!("{waiting}, stored at {rate:.0} a second"),
            waiting == 100_000,
        );
        let measured = Vec::from_iter(megabytes.iter().map(|it| format!("{it:.1}"))).join(", ");
        checks.add(
            "The ledger's memory at each 25,000, in MB",
            measured,
            megabytes[3] <= megabytes[1] * 1.1,
        );
        let [with, without] = lease_millis([&rig.ledgers[0], &idle]).await;
        let measured = format!("{with:.2} ms, {without:.2} ms");
        checks.add(
            "A lease call with them, and without",
            measured,
            with <= without * 1.2,
        );
        all_hold &= checks.print();
    }
    all_hold
}

/// The median time for a call about 50 keys.
async fn lease_millis(ledgers: [&Ledger; 2]) -> [f64; 2] {
    let connections = join_all(ledgers.map(|it| Connection::http1(it.address))).await;
    let mut times = [Vec::new(), Vec::new()];
    for turn in 0..300 {
        let keys = Vec::from_iter((0..50).map(|key| format!("user-{turn}-{key}")));
        let call = lease_call(first_call(PLENTY as usize, 1, &keys));
        for (connection, times) in connections.iter().zip(&mut times) {
            let started = Instant::now();
            assert_eq!(connection.send(&call).await.status, 200);
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
    }
    times.map(median)
}
