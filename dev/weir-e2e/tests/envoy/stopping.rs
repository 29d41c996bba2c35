//! Stopping a proxy cuts no request and loses no count, or says what it lost.

use std::net::TcpStream;

use tokio::time::sleep;
use weir_e2e::{Call, Connection, Gate, Ledger, Plan, Run, Script, Upstream, eventually};

use crate::support::{Pending, ms, with_status};

const ALONE: &str = "limits: [{ name: all, token_bucket: { rate: 1000/s } }]";
const IN_FLEET: &str = "
name: shop
fleet: { cluster: ledger, timeout: 2s }
keys: { user: { header: x-user } }
costs: { tokens: { estimate: 500, learn: false, response_header: x-cost } }
limits: [{ name: tokens, per: user, cost: tokens, fixed_window: { limit: 1000000, window: 1mo } }]";

fn ann() -> Call {
    Call::get("/").header("x-user", "ann")
}

/// Ten requests that wait at the upstream for the gate, half of them on HTTP/2. Each costs 10.
async fn ten_in_flight(address: std::net::SocketAddr, upstream: &Upstream, gate: &Gate) -> Pending {
    let slow = upstream.script(ann(), Script::ok().header("x-cost", "10").wait(gate));
    let (mut pending, shared) = (Pending::default(), Connection::http2(address).await);
    for _ in 0..5 {
        pending.send(&shared, &slow);
        pending.send(&Connection::http1(address).await, &slow);
    }
    upstream.until_in_flight(10).await;
    pending
}

async fn alone(upstream: &Upstream, flag: &str) -> Run {
    Run::start(ALONE, upstream.address(), |weir| {
        _ = weir.args(["--workers=2", flag])
    })
    .await
}

#[tokio::test]
async fn a_signal_stops_accepting_finishes_requests_and_hands_back_leases() {
    let (ledger, upstream) = (Ledger::start("ledger.redb").await, Upstream::start().await);
    let mut run = Run::in_fleet(IN_FLEET, &ledger, upstream.address(), &["--drain=2m"]).await;
    let gate = Gate::default();
    let pending = ten_in_flight(run.address, &upstream, &gate).await;
    run.process.terminate();
    run.process
        .until_it_says("finishing 10 requests")
        .await
        .unwrap();
    eventually("a closed port", async || {
        TcpStream::connect(run.address).is_err()
    })
    .await;

    gate.open();
    let replies = pending.replies().await;
    assert_eq!(with_status(200, &replies), 10);
    let closing = replies
        .iter()
        .filter(|it| it.header("connection") == Some("close"));
    assert_eq!(closing.count(), 5);
    assert!(run.process.until_it_exits().await.success());
    assert_eq!(ledger.usage(IN_FLEET, "tokens", "ann").await, (100, 0));
    assert!(!run.process.log().contains("warning"));
}

#[tokio::test]
async fn an_idle_proxy_stops_without_waiting_or_a_word() {
    let upstream = Upstream::start().await;
    let mut run = alone(&upstream, "--drain=1h").await;
    let idle = Connection::http1(run.address).await;
    assert_eq!(idle.send(&ann()).await.status, 200);
    let before = run.process.log();
    run.stop().await.unwrap();
    assert_eq!(run.process.log(), before);
}

#[tokio::test]
async fn a_slow_caller_gets_the_whole_of_a_large_reply() {
    let upstream = Upstream::start().await;
    let mut run = alone(&upstream, "--drain=2m").await;
    let large = upstream.script(ann(), Script::ok().data(vec![b'x'; 6 << 20]));
    let (http1, http2) = (
        Connection::http1(run.address).await,
        Connection::http2(run.address).await,
    );
    let replies = [http1.open(&large).await, http2.open(&large).await];
    run.process.terminate();
    for reply in replies {
        sleep(ms(1000)).await;
        assert_eq!(reply.finish().await.body.len(), 6 << 20);
    }
    assert!(run.process.until_it_exits().await.success());
}

#[tokio::test]
async fn requests_are_cut_when_the_time_is_up_or_at_a_second_signal() {
    for (flag, signals_again) in [("--drain=1s", false), ("--drain=1h", true)] {
        let upstream = Upstream::start().await;
        let mut run = alone(&upstream, flag).await;
        let _pending = ten_in_flight(run.address, &upstream, &Gate::default()).await;
        run.process.terminate();
        run.process.until_it_says("A second signal").await.unwrap();
        if signals_again {
            run.process.terminate();
        }
        run.process.until_it_exits().await;
        assert!(run.process.log().contains("cut off 10 requests"));
    }
}

#[tokio::test]
async fn a_stop_waits_for_a_ledger_that_is_down_and_then_says_what_it_lost() {
    let (mut ledger, upstream) = (Ledger::start("ledger.redb").await, Upstream::start().await);
    upstream.answer(|_| Script::ok().header("x-cost", "10"));
    let start = |flags| Run::in_fleet(IN_FLEET, &ledger, upstream.address(), flags);
    let (mut patient, mut hasty) = tokio::join!(start(&["--drain=2m"]), start(&["--drain=0s"]));
    ledger.process.kill();
    for run in [&patient, &hasty] {
        assert_eq!(run.send(&ann()).await.status, 200);
    }
    patient.process.terminate();
    let log = hasty.stop().await.unwrap_err();
    assert!(
        log.contains("1 lease could not be handed back, because the ledger is unreachable"),
        "{log}"
    );

    ledger.restart().await;
    assert!(patient.process.until_it_exits().await.success());
    assert_eq!(ledger.usage(IN_FLEET, "tokens", "ann").await, (10, 0));
}

/// Istio's agent and Envoy Gateway's shutdown manager make these calls, wait, and end Envoy.
#[tokio::test]
async fn under_a_meshs_drain_an_idle_proxy_hands_everything_back() {
    let (ledgers, upstream) = (
        [Ledger::start("ledger.redb").await],
        Upstream::start().await,
    );
    let proxy = Plan::in_fleet(IN_FLEET, &ledgers, upstream.address())
        .await
        .start()
        .await;
    let gate = Gate::default();
    let pending = ten_in_flight(proxy.address, &upstream, &gate).await;
    for path in [
        "/drain_listeners?inboundonly&graceful&skip_exit",
        "/healthcheck/fail",
    ] {
        let reply = Call::new("POST", path)
            .send(proxy.envoy.admin_address())
            .await;
        assert_eq!(reply.status, 200);
    }
    gate.open();
    assert_eq!(with_status(200, &pending.replies().await), 10);
    eventually("no open lease", async || {
        proxy.report().await["fleet"]["open_leases"] == 0
    })
    .await;
    drop(proxy);
    assert_eq!(ledgers[0].usage(IN_FLEET, "tokens", "ann").await, (100, 0));
}
