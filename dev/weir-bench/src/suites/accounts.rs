//! An operator's work on each kind of store: exact exports, changes under load, and a million callers.

use std::cell::Cell;
use std::collections::HashMap;
use std::process::Stdio;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::time::sleep;
use weir_core::wire::{self, Annotations, Ask, Item, Label, LeaseTotals, MAX_ITEMS, RecordId};
use weir_core::{Action, DigestKey, Limiter, MemoryCells, Now, PlainRequest, Setup};
use weir_e2e::ledger_client::lease_call;
use weir_e2e::{Ledger, Shop, StoreKind, eventually};
use weir_policy::Amount;

use crate::table::{Table, median, quantile};

const CUSTOMERS: usize = 5000;
const CALLERS: usize = 1_000_000;

/// False if an export is wrong.
pub async fn run() -> bool {
    let columns = [
        "Store",
        "Wrong counts",
        "Grant",
        "Reset",
        "Block",
        "Read, median",
        "Read, p99",
        "Export",
        "Rows",
        "Ledger's growth",
        "Slowest lease",
    ];
    let (mut table, mut is_exact) = (Table::new("Accounts", &columns), true);
    for store in [StoreKind::File, StoreKind::Valkey, StoreKind::Cluster] {
        let shop = Shop::start(store, &[]).await;
        let served = shop.serve_customers(CUSTOMERS).await;
        let wrong = count_wrong(&served, &Shop::used(&shop.export().await));
        shop.upstream.stop_recording();
        let mut cells = vec![format!("{store:?}"), format!("{wrong} of {}", served.len())];
        cells.extend(under_load(&shop, changes(&shop)).await.0.map(milliseconds));

        let before = shop.export().await.len();
        add_callers(&shop).await;
        let reads = reads(&shop).await;
        cells
            .extend([median(reads.clone()), quantile(reads, 0.99)].map(|it| format!("{it:.1} ms")));
        let ((time, rows, growth), slowest) = under_load(&shop, export(&shop)).await;
        cells.extend([
            format!("{:.1} s", time.as_secs_f64()),
            rows.to_string(),
            format!("{} MB", growth >> 20),
            milliseconds(slowest),
        ]);
        // The load adds callers of its own.
        is_exact &= wrong == 0 && rows >= before + CALLERS;
        table.row(cells);
    }
    table.print();
    is_exact
}

fn milliseconds(time: Duration) -> String {
    format!("{} ms", time.as_millis())
}

fn count_wrong(served: &HashMap<String, u64>, exported: &HashMap<String, u64>) -> usize {
    let wrong = served
        .iter()
        .filter(|(account, count)| exported.get(*account) != Some(count));
    wrong.count() + exported.len().saturating_sub(served.len())
}

/// Runs `work` while new callers arrive, each of whom needs a lease. Also gives the slowest of them.
async fn under_load<T>(shop: &Shop, work: impl Future<Output = T>) -> (T, Duration) {
    let (slowest, is_done) = (Cell::new(Duration::ZERO), Cell::new(false));
    let caller = async |turn: usize| {
        while !is_done.get() {
            let (call, sent) = (
                Shop::call(&format!("load-{}", fastrand::u64(..))),
                Instant::now(),
            );
            assert_eq!(shop.connections[turn % 3].send(&call).await.status, 200);
            slowest.set(slowest.get().max(sent.elapsed()));
            sleep(Duration::from_millis(20)).await;
        }
    };
    let work = async {
        let result = work.await;
        is_done.set(true);
        result
    };
    let (result, _) = tokio::join!(work, join_all((0..12).map(&caller)));
    (result, slowest.get())
}

/// The longest that a grant, a reset and a block took to reach all the proxies, in five tries.
async fn changes(shop: &Shop) -> [Duration; 3] {
    let changes = [
        ("grants", json!({ "limit": "monthly", "amount": 100 }), 200),
        ("resets", json!({ "limit": "monthly" }), 200),
        ("blocks", json!({}), 403),
    ];
    let mut longest = [Duration::ZERO; 3];
    for round in 0..5 {
        for ((resource, body, status), longest) in changes.iter().zip(&mut longest) {
            let account = format!("{resource}-{round}");
            let (call, mut body) = (Shop::call(&account), Value::clone(body));
            let until = async |turn, status| {
                while shop.send(turn, &call).await != status {
                    sleep(Duration::from_millis(5)).await;
                }
            };
            join_all((0..3).map(|turn| until(turn, 429))).await;
            body["keys"] = json!({ "account": account });
            let sent = Instant::now();
            assert_eq!(shop.operator.post(resource, body).await.status, 200);
            join_all((0..3).map(|turn| until(turn, *status))).await;
            *longest = sent.elapsed().max(*longest);
        }
    }
    longest
}

/// Reports one request for each, as a proxy would.
async fn add_callers(shop: &Shop) {
    let (first, secret) = (
        first_ask(),
        DigestKey::from_text(Ledger::DIGEST_KEY.as_bytes()),
    );
    let item = |n: usize| {
        let account = format!("m-{n}");
        let key = secret.caller([secret.hash(account.as_bytes())].into_iter());
        let ask = Ask {
            record: RecordId {
                key,
                ..first.record
            },
            totals: LeaseTotals {
                spent: Amount::ONE,
                ..LeaseTotals::default()
            },
            need: Amount::ZERO,
            want: Amount::ZERO,
            ..first
        };
        let label = Some(Label {
            caller: format!("account:{account}"),
            shown: 1,
            own_budget: 0,
        });
        Item::AnnotatedAsk(
            ask,
            Box::new(Annotations {
                label,
                notify: None,
            }),
        )
    };
    let send = async |start: usize| {
        let items = Vec::from_iter((start..CALLERS.min(start + MAX_ITEMS)).map(item));
        let call = lease_call(wire::encode(&items));
        eventually("a commit", async || {
            call.send(shop.ledger.address).await.status == 200
        })
        .await;
    };
    for starts in Vec::from_iter((0..CALLERS).step_by(MAX_ITEMS)).chunks(8) {
        join_all(starts.iter().copied().map(&send)).await;
    }
}

fn first_ask() -> Ask {
    let policy = weir_policy::parse(Shop::POLICY).expect("a policy");
    let mut limiter = Limiter::new(policy, Setup::default(), MemoryCells::default());
    let now = Now {
        monotonic: weir_core::Instant(1),
        ..Now::default()
    };
    limiter.handle_request(now, 0, &PlainRequest::default());
    limiter.handle_tick(now);
    let ask = std::iter::from_fn(|| limiter.poll_action()).find_map(|action| match action {
        Action::Call { body, .. } => match wire::decode(&body).ok()?.first()? {
            Item::Ask(ask) | Item::AnnotatedAsk(ask, _) => Some(*ask),
            _ => None,
        },
        _ => None,
    });
    ask.expect("an ask")
}

/// Milliseconds for each, on a new connection.
async fn reads(shop: &Shop) -> Vec<f64> {
    let mut times = Vec::new();
    for _ in 0..500 {
        let body = json!({ "keys": { "account": format!("m-{}", fastrand::usize(..CALLERS)) } });
        let sent = Instant::now();
        let reply = shop.operator.post("usage", body).await;
        times.push(sent.elapsed().as_secs_f64() * 1e3);
        assert_eq!(reply.json()[0]["used"], 1);
    }
    times
}

/// Its time and rows, and the most that the ledger's memory grew by.
async fn export(shop: &Shop) -> (Duration, usize, u64) {
    let (before, started) = (shop.ledger.process.resident_bytes(), Instant::now());
    let mut command = shop.operator.command("usage --limit monthly --csv");
    let mut weir = command.stdout(Stdio::piped()).spawn().expect("weir");
    let mut output = weir.stdout.take().expect("a pipe");
    let (mut buffer, mut lines, mut peak) = (vec![0; 1 << 20], 0, before);
    while let length @ 1.. = output.read(&mut buffer).await.expect("a read") {
        let more = buffer[..length]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count();
        if (lines + more) / 100_000 > lines / 100_000 {
            peak = peak.max(shop.ledger.process.resident_bytes());
        }
        lines += more;
    }
    assert!(weir.wait().await.expect("an exit").success());
    (started.elapsed(), lines - 1, peak - before)
}
