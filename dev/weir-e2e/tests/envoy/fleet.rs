//! Envoys that share their limits through real ledgers and a real store.
//!
//! On a busy machine a call to the ledger may time out, so counts are taken under `closed`, and by
//! going on until the limit itself refuses.

use std::iter::repeat_n;
use std::time::Instant;

use futures_util::future::join_all;
use tokio::time::sleep;
use weir_e2e::{
    Call, Gate, Ledger, Plan, Proxy, Reply, Run, Script, Upstream, Valkey, Workers, eventually,
    tools,
};

use crate::support::{Pending, ms, output, with_status};

const POLICY: &str = "
name: shop
fleet: { cluster: ledgers, timeout: 1s, on_failure: closed }
keys: { user: { header: x-user } }
limits:
  - { name: window, match: { path: /window }, per: user, sliding_window: { limit: 300, window: 1d } }
  - { name: month, match: { path: /month }, per: user, fixed_window: { limit: 300, window: 1mo } }
  - { name: bucket, match: { path: /bucket }, per: user, token_bucket: { rate: 20/s, burst: 50 } }
  - { name: bulkhead, match: { path: /bulkhead }, per: user, concurrency: { limit: 6 } }
  - { name: share, match: { path: /share }, per: user, on_failure: share, sliding_window: { limit: 30, window: 1d } }
  - { name: open, match: { path: /open }, per: user, on_failure: open, sliding_window: { limit: 30, window: 1d } }
";

fn call(limit: &str, user: &str) -> Call {
    Call::get(&format!("/{limit}")).header("x-user", user)
}

struct Member {
    proxy: Proxy,
    workers: Workers,
}

impl Member {
    async fn start(ledgers: &[Ledger], upstream: &Upstream) -> Self {
        let mut plan = Plan::in_fleet(POLICY, ledgers, upstream.address()).await;
        plan.launch.workers = 2;
        let proxy = plan.start().await;
        let workers = proxy.workers().await;
        Self { proxy, workers }
    }

    async fn send(&self, call: &Call, times: usize) -> Vec<Reply> {
        self.workers.send_all(repeat_n(call.clone(), times)).await
    }

    /// Counts what passes until the limit refuses all of ten requests, and not for quota that is held.
    async fn drain(&self, call: &Call) -> usize {
        let mut passed = 0;
        eventually("the limit to refuse", async || {
            let replies = self.send(call, 10).await;
            passed += with_status(200, &replies);
            let is_spent = |it: &Reply| it.status == 429 && it.number("retry-after") > 60;
            replies.iter().all(is_spent)
        })
        .await;
        passed
    }

    async fn until_reachable(&self, reachable: bool) {
        eventually("the proxy to notice the ledger", async || {
            self.send(&call("window", &format!("{:?}", Instant::now())), 2)
                .await;
            self.proxy.report().await["fleet"]["ledger_reachable"] == reachable
        })
        .await;
    }
}

/// Three Envoys and two ledgers on one Valkey, which logs each write.
struct Fleet {
    members: Vec<Member>,
    ledgers: Vec<Ledger>,
    store: Valkey,
    upstream: Upstream,
}

impl Fleet {
    async fn start() -> Self {
        let (store, upstream) = (
            Valkey::start("appendonly yes").await,
            Upstream::start().await,
        );
        let url = store.url();
        let ledgers = join_all([&url[..]; 2].map(Ledger::start)).await;
        let members = join_all([(); 3].map(|()| Member::start(&ledgers, &upstream))).await;
        Self {
            members,
            ledgers,
            store,
            upstream,
        }
    }

    /// Sends each proxy its share at once, and says how many passed.
    async fn offer(&self, call: &Call, shares: [usize; 3]) -> usize {
        let sends = self
            .members
            .iter()
            .zip(shares)
            .map(|(member, times)| member.send(call, times));
        join_all(sends)
            .await
            .iter()
            .map(|replies| with_status(200, replies))
            .sum()
    }

    async fn drain(&self, call: &Call) -> usize {
        join_all(self.members.iter().map(|member| member.drain(call)))
            .await
            .iter()
            .sum()
    }

    async fn until_reachable(&self, reachable: bool) {
        join_all(
            self.members
                .iter()
                .map(|member| member.until_reachable(reachable)),
        )
        .await;
    }

    /// Keeps all three busy with one call during `work`, and counts what passed.
    async fn under_load(members: &[Member], call: &Call, work: impl Future<Output = ()>) -> usize {
        let done = std::cell::Cell::new(false);
        let load = async |member: &Member| {
            let mut passed = 0;
            while !done.get() {
                passed += with_status(200, &member.send(call, 2).await);
                sleep(ms(100)).await;
            }
            passed
        };
        let work = async {
            sleep(ms(200)).await;
            work.await;
            done.set(true);
        };
        tokio::join!(join_all(members.iter().map(load)), work)
            .0
            .iter()
            .sum()
    }
}

#[tokio::test]
async fn even_or_skewed_traffic_never_exceeds_a_shared_limit() {
    let fleet = Fleet::start().await;
    for (user, shares) in [("even", [7, 7, 7]), ("skewed", [18, 1, 1])] {
        for limit in ["window", "month"] {
            let (call, mut passed) = (call(limit, user), 0);
            for _ in 0..20 {
                passed += fleet.offer(&call, shares).await;
            }
            assert_eq!(passed + fleet.drain(&call).await, 300);
        }

        let (started, mut passed) = (Instant::now(), 0);
        while passed < 70 {
            passed += fleet.offer(&call("bucket", user), shares).await;
            assert!(
                passed as f64 <= 50.0 + 20.0 * started.elapsed().as_secs_f64(),
                "{passed}"
            );
            assert!(started.elapsed() < weir_e2e::PATIENCE);
            sleep(ms(20)).await;
        }

        // Callers who overlap, so that permits move between proxies while others are in use.
        let slow = fleet
            .upstream
            .script(call("bulkhead", user), Script::ok().sleep(ms(30)));
        fleet.upstream.until_in_flight(0).await;
        fleet.upstream.take_peak();
        let caller = async |member: &Member| {
            for _ in 0..25 {
                member.send(&slow, 1).await;
                sleep(ms(10)).await;
            }
        };
        let callers = fleet
            .members
            .iter()
            .zip(shares)
            .flat_map(|(member, count)| repeat_n(member, count));
        join_all(callers.map(caller)).await;
        let peak = fleet.upstream.take_peak();
        assert!((2..=6).contains(&peak), "{peak} at the upstream");
    }
    for ledger in &fleet.ledgers {
        assert!(ledger.metric("items_total").await.unwrap() > 0.0);
    }
}

#[tokio::test]
async fn counts_hold_while_a_ledger_and_then_the_store_are_killed() {
    let Fleet {
        members,
        mut ledgers,
        mut store,
        upstream,
    } = Fleet::start().await;
    let steady = call("window", "steady");
    let passed = Fleet::under_load(&members, &steady, async {
        ledgers[0].process.kill();
        let drains = members
            .iter()
            .map(async |member| member.drain(&call("window", "ann")).await);
        assert_eq!(join_all(drains).await.iter().sum::<usize>(), 300);

        store.process.kill();
        join_all(members.iter().map(|member| member.until_reachable(false))).await;
        store.restart().await;
        join_all(members.iter().map(|member| member.until_reachable(true))).await;
    })
    .await;
    let fleet = Fleet {
        members,
        ledgers,
        store,
        upstream,
    };
    assert_eq!(passed + fleet.drain(&steady).await, 300);
    assert_eq!(fleet.drain(&call("window", "ann")).await, 0);
}

#[tokio::test]
async fn while_the_store_is_stalled_each_limit_fails_as_it_says() {
    let fleet = Fleet::start().await;
    for member in &fleet.members {
        let knows_all = async || member.proxy.report().await["fleet"]["proxies"] == 3;
        eventually("three proxies", knows_all).await;
    }
    // A worker reads the count at its next heartbeat.
    sleep(ms(1100)).await;
    let steady = call("window", "steady");
    let passed = Fleet::under_load(&fleet.members, &steady, async {
        fleet.store.process.stall();
        // The first requests are held when the calls for them time out.
        assert_eq!(fleet.offer(&call("window", "ann"), [4; 3]).await, 0);
        let closed = &fleet.members[0].send(&call("window", "ann"), 1).await[0];
        assert_eq!(closed.status, 503, "{}", closed.text());
        assert_eq!(fleet.offer(&call("open", "ann"), [40; 3]).await, 120);
        for member in &fleet.members {
            // It does not know what is left of a long limit, so it grants a trickle.
            assert_eq!(
                with_status(200, &member.send(&call("share", "bob"), 12).await),
                1
            );
        }
        let proxy = &fleet.members[0].proxy;
        proxy.until_stat("share", "ledger_unreachable", 1).await;
        let frame = top(proxy).await;
        for words in [
            "DEGRADED",
            "waited for a lease",
            "decided without the ledger",
        ] {
            assert!(frame.contains(words), "{frame}");
        }
        fleet.store.process.resume();
        fleet.until_reachable(true).await;
    })
    .await;
    assert_eq!(passed + fleet.drain(&steady).await, 300);

    // Each proxy tells the ledger what it spent alone.
    eventually("the spending to be reported", async || {
        fleet.ledgers[0].usage(POLICY, "share", "bob").await == (3, 0)
    })
    .await;
}

#[tokio::test]
async fn the_permits_of_a_killed_proxy_return() {
    let (ledgers, upstream) = (
        [Ledger::start("ledger.redb").await],
        Upstream::start().await,
    );
    let (doomed, heir) = tokio::join!(
        Member::start(&ledgers, &upstream),
        Member::start(&ledgers, &upstream)
    );
    let gate = Gate::default();
    let slow = upstream.script(call("bulkhead", "ann"), Script::ok().wait(&gate));
    let fill = async |member: &Member| {
        let mut pending = Pending::default();
        eventually("a full bulkhead", async || {
            pending.send(member.workers.nth(0), &slow);
            sleep(ms(50)).await;
            upstream.in_flight() == 6
        })
        .await;
        pending
    };
    let held = fill(&doomed).await;
    assert_eq!(
        with_status(200, &heir.send(&call("bulkhead", "ann"), 4).await),
        0
    );
    // The kill comes first, and with no await between, the callers never learn of it.
    drop(doomed.proxy);
    drop(held);
    upstream.until_in_flight(0).await;
    let _held = fill(&heir).await;
    assert_eq!(upstream.take_peak(), 6);
}

#[tokio::test]
async fn a_monthly_quota_on_the_default_store_survives_a_restart_of_everything() {
    let (mut ledgers, upstream) = (
        [Ledger::start("ledger.redb").await],
        Upstream::start().await,
    );
    let (member, monthly) = (
        Member::start(&ledgers, &upstream).await,
        call("month", "ann"),
    );
    let mut before = 0;
    eventually("two thirds of the quota", async || {
        before += with_status(200, &member.send(&monthly, 20).await);
        before >= 200
    })
    .await;
    drop(member);
    ledgers[0].restart().await;
    // What the dead proxy had on lease stays held, and is not granted again.
    let (used, held) = ledgers[0].usage(POLICY, "month", "ann").await;
    assert!(
        (used..=used + held).contains(&(before as u64)),
        "{before}: {used} and {held}"
    );
    let (heir, mut after) = (Member::start(&ledgers, &upstream).await, 0);
    eventually("the rest of the quota", async || {
        after += with_status(200, &heir.send(&monthly, 20).await) as u64;
        after >= 300 - used - held
    })
    .await;
    assert_eq!(
        after + with_status(200, &heir.send(&monthly, 20).await) as u64,
        300 - used - held
    );
}

#[tokio::test]
async fn weir_run_joins_a_fleet_and_a_different_digest_key_is_reported() {
    let (ledgers, upstream) = (
        [Ledger::start("ledger.redb").await],
        Upstream::start().await,
    );
    let (member, ledger) = (Member::start(&ledgers, &upstream).await, &ledgers[0]);
    let mut run = Run::start(POLICY, upstream.address(), |weir| {
        weir.args(["--workers=1", &format!("--ledger={}", ledger.address)]);
        weir.envs([
            ("WEIR_DIGEST_KEY", "quite another digest key"),
            ("WEIR_LEDGER_TOKEN", Ledger::TOKEN),
        ]);
    })
    .await;

    let disagree = "digest_keys_disagree{policy=\"shop\"}";
    eventually(disagree, async || {
        ledger.metric(disagree).await == Some(1.0)
    })
    .await;
    assert_eq!(ledger.metric("proxies{policy=\"shop\"}").await, Some(2.0));
    assert!(ledger.process.log().contains("differ in WEIR_DIGEST_KEY"));
    eventually("a warning", async || {
        top(&member.proxy)
            .await
            .contains("differ in WEIR_DIGEST_KEY")
    })
    .await;
    run.stop().await.unwrap();
}

async fn top(proxy: &Proxy) -> String {
    let mut weir = tokio::process::Command::new(tools::weir());
    output(weir.args([
        "top",
        "--once",
        &format!("--report={}", proxy.report_address),
    ]))
    .await
}
