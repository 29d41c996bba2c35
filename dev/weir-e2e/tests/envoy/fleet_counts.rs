//! Three `weir run` and a ledger, through deploys, changes of plan and outages.
//!
//! Each case has a limit or a caller of its own, so that cases share a fleet and its long waits.
//! How soon each thing happens is tested in virtual time, in the core.

use std::cell::Cell;
use std::iter::repeat_n;

use futures_util::future::join_all;
use tokio::process::Command;
use tokio::time::{Instant, sleep, sleep_until};
use weir_e2e::{
    Call, Connection, Gate, Ledger, Reply, Run, Script, Upstream, Valkey, eventually, tools,
};

use crate::support::{Pending, ms, named, output, with_status};

/// Only `timeout` is not the default, so that a busy machine is not taken for an outage.
const POLICY: &str = "
name: shop
fleet: { cluster: ledger, timeout: 2s }
keys: { user: { header: x-user, show: true } }
costs: { tokens: { estimate: 500, learn: false, response_header: x-cost } }
limits:
  - { name: large, match: { path: /large }, per: user, fixed_window: { limit: 10000, window: 1mo } }
  - { name: medium, match: { path: /medium }, per: user, fixed_window: { limit: 1000, window: 1mo } }
  - name: small
    match: { path: /small }
    per: user
    fixed_window: { limit: 100, window: 1mo }
    overrides: [{ match: { keys: { user: upgraded } }, fixed_window: { limit: 100000, window: 1mo } }]
  - { name: tokens, match: { path: /tokens }, per: user, cost: tokens, fixed_window: { limit: 100000, window: 1mo } }
  - { name: shadow, match: { path: /shadow }, per: user, shadow: true, fixed_window: { limit: 100, window: 1mo } }
  - { name: daily, match: { path: /daily }, per: user, sliding_window: { limit: 1000, window: 1d } }
  - { name: two, match: { path: /two }, concurrency: { limit: 2 } }
  - { name: five, match: { path: /five }, concurrency: { limit: 5 } }
";

fn call(limit: &str, user: &str) -> Call {
    Call::get(&format!("/{limit}")).header("x-user", user)
}

/// A few seconds, and up to 30 more to spread a crowd.
fn is_told_short(refusal: &Reply) -> bool {
    refusal.number("retry-after") <= 35 && refusal.header("x-should-retry") != Some("false")
}

struct Fleet {
    proxies: Vec<Run>,
    ledger: Ledger,
    upstream: Upstream,
    _store: Option<Valkey>,
}

impl Fleet {
    /// On the default file, unless there is a Valkey. Returns when the proxies know of each other.
    async fn start(store: Option<Valkey>) -> Self {
        let url = store.as_ref().map_or("ledger.redb".into(), Valkey::url);
        let (ledger, upstream) = (Ledger::start(&url).await, Upstream::start().await);
        let start = |()| Run::in_fleet(POLICY, &ledger, upstream.address(), &[]);
        let proxies = join_all([(); 3].map(start)).await;
        for proxy in &proxies {
            let knows_all = async || proxy.report().await["fleet"]["proxies"] == 3;
            eventually("three proxies", knows_all).await;
        }
        Self {
            proxies,
            ledger,
            upstream,
            _store: store,
        }
    }

    /// One request after another, to these proxies in turn.
    async fn send(&self, to: &[usize], call: &Call, times: usize) -> Vec<Reply> {
        let mut replies = Vec::new();
        for proxy in to.iter().cycle().take(times) {
            replies.push(self.proxies[*proxy].send(call).await);
        }
        replies
    }

    async fn passing(&self, to: &[usize], call: &Call, times: usize) -> usize {
        with_status(200, &self.send(to, call, times).await)
    }

    /// Goes on until a refusal says that the quota is spent. Returns how many passed.
    async fn drain(&self, proxy: usize, call: &Call) -> usize {
        let mut passed = 0;
        eventually("a long refusal", async || {
            loop {
                match self.proxies[proxy].send(call).await {
                    reply if reply.status == 200 => passed += 1,
                    refusal => return !is_told_short(&refusal),
                }
            }
        })
        .await;
        passed
    }

    async fn until_quiet(&self) {
        for proxy in &self.proxies {
            let is_quiet = async || proxy.report().await["fleet"]["open_leases"] == 0;
            eventually("every lease to go back", is_quiet).await;
        }
    }

    async fn usage(&self, limit: &str, user: &str) -> (u64, u64) {
        self.ledger.usage(POLICY, limit, user).await
    }

    /// Requests to the first proxy that are estimated at 500, and cost 10 once the gate opens.
    async fn reserve(&self, user: &str, count: usize, gate: &Gate) -> Pending {
        let script = Script::ok().header("x-cost", "10").wait(gate);
        let slow = self.upstream.script(call("tokens", user), script);
        let (mut pending, connection) = (
            Pending::default(),
            Connection::http2(self.proxies[0].address).await,
        );
        repeat_n(&slow, count).for_each(|slow| pending.send(&connection, slow));
        self.upstream.until_in_flight(count).await;
        pending
    }
}

async fn deploys_and_changes_of_plan(store: Option<Valkey>) {
    let mut fleet = Fleet::start(store).await;
    let (gate, answered) = (Gate::default(), Instant::now() + ms(13_000));
    let slow = fleet.reserve("slow", 1, &gate).await;

    // An override goes. Leases that were granted under it are of no use.
    let upgraded = call("small", "upgraded");
    assert_eq!(fleet.passing(&[0, 1, 2], &upgraded, 1500).await, 1500);
    let downgraded = POLICY.replace("user: upgraded", "user: another");
    join_all(fleet.proxies.iter().map(|proxy| proxy.reload(&downgraded))).await;
    sleep(ms(1000)).await;
    for reply in fleet.send(&[0, 1, 2], &upgraded, 60).await {
        assert_eq!((reply.status, reply.remaining("small")), (429, Some(0)));
    }

    // The configuration that admitted the slow request has been replaced.
    sleep_until(answered).await;
    gate.open();
    assert_eq!(slow.replies().await[0].status, 200);

    assert_eq!(
        fleet.passing(&[0, 1, 2], &call("large", "ann"), 900).await,
        900
    );
    for stop in join_all(fleet.proxies.iter_mut().map(Run::stop)).await {
        stop.unwrap();
    }
    assert_eq!(fleet.usage("large", "ann").await, (900, 0));
    assert_eq!(fleet.usage("tokens", "slow").await, (10, 0));
    assert_eq!(fleet.usage("small", "upgraded").await, (1500, 0));
    fleet.proxies[0].restart().await;
    let reply = fleet.proxies[0].send(&call("large", "ann")).await;
    assert_eq!(reply.remaining("large"), Some(9099));
}

#[tokio::test]
async fn deploys_and_changes_of_plan_keep_counts_true_on_a_file() {
    deploys_and_changes_of_plan(None).await;
}

#[tokio::test]
async fn deploys_and_changes_of_plan_keep_counts_true_on_valkey() {
    deploys_and_changes_of_plan(Some(Valkey::start("").await)).await;
}

async fn an_outage(store: Option<Valkey>) {
    let mut fleet = Fleet::start(store).await;
    let (spent, gate) = (call("medium", "spent"), Gate::default());
    assert_eq!(fleet.drain(0, &spent).await, 1000);
    let slow = fleet.reserve("slow", 3, &gate).await;
    assert_eq!(
        fleet.passing(&[0], &call("medium", "burst"), 100).await,
        100
    );
    let (new, known) = (call("small", "new"), call("small", "known"));
    assert_eq!(fleet.passing(&[0], &known, 1).await, 1);

    fleet.ledger.process.kill();
    let killed = Instant::now();
    // A proxy that knows what is left grants its share of that, and any other a trickle.
    let shared = fleet.passing(&[0], &known, 40).await;
    assert_eq!(shared, 33);
    let replies = fleet.send(&[0], &new, 40).await;
    assert_eq!(with_status(200, &replies), 1);
    assert!(replies[1..].iter().all(is_told_short), "{:?}", replies[1]);
    assert_eq!(fleet.passing(&[0], &spent, 20).await, 0);
    fleet.proxies[2].stop().await.unwrap();
    fleet.proxies[2].restart().await;
    let mut trickled = 0;
    for proxy in [1, 2] {
        let started = Instant::now();
        let passed = fleet.passing(&[proxy], &spent, 100).await as u64;
        assert!(
            (10..=10 + started.elapsed().as_secs() / 6).contains(&passed),
            "{passed}"
        );
        trickled += passed;
    }
    gate.open();
    assert_eq!(with_status(200, &slow.replies().await), 3);

    sleep_until(killed + ms(17_000)).await;
    fleet.ledger.restart().await;
    fleet.until_quiet().await;
    assert_eq!(fleet.usage("medium", "burst").await, (100, 0));
    assert_eq!(fleet.usage("tokens", "slow").await, (30, 0));
    assert_eq!(fleet.usage("medium", "spent").await, (1000 + trickled, 0));
    assert_eq!(1 + fleet.drain(1, &new).await, 100);
    assert_eq!(1 + shared + fleet.drain(1, &known).await, 100);
    assert_eq!(100 + fleet.drain(1, &call("medium", "burst")).await, 1000);
}

#[tokio::test]
async fn an_outage_of_17_seconds_loses_nothing_on_a_file() {
    an_outage(None).await;
}

#[tokio::test]
async fn an_outage_of_17_seconds_loses_nothing_on_valkey() {
    an_outage(Some(Valkey::start("").await)).await;
}

#[tokio::test]
async fn a_fleet_at_work() {
    let fleet = Fleet::start(None).await;
    callers_and_operators_are_told_the_fleets_figure(&fleet).await;
    workers_who_keep_within_a_bulkhead_are_not_refused(&fleet).await;
    a_killed_proxys_lease_stays_held_and_is_told_as_short(fleet).await;
}

async fn callers_and_operators_are_told_the_fleets_figure(fleet: &Fleet) {
    // Nobody is told to wait for the month's end while another proxy only holds the rest.
    let ann = call("medium", "ann");
    assert_eq!(fleet.passing(&[0], &ann, 100).await, 100);
    assert_eq!(fleet.drain(1, &ann).await, 900);

    let replies = fleet.send(&[0, 1], &call("daily", "ann"), 400).await;
    for (left, reply) in (0..1000).rev().zip(replies) {
        let told = reply.remaining("daily").unwrap();
        assert!(told.abs_diff(left) <= 10, "{told} for {left}");
    }

    assert_eq!(
        fleet.passing(&[0, 1, 2], &call("shadow", "ann"), 250).await,
        250
    );
    assert_eq!(
        fleet
            .passing(&[0, 0, 1, 2], &call("large", "ann"), 603)
            .await,
        603
    );
    let mut would_refuse = 0;
    for proxy in &fleet.proxies {
        let mut top = Command::new(tools::weir());
        top.args([
            "top",
            "--limit=large",
            &format!("--report={}", proxy.report_address),
        ]);
        eventually("603 in `weir top`", async || {
            output(&mut top).await.contains(" 603/10k")
        })
        .await;
    }
    fleet.until_quiet().await;
    for proxy in &fleet.proxies {
        let report = proxy.report().await;
        would_refuse += named(&report["limits"], "name", "shadow")["would_refuse"]
            .as_u64()
            .unwrap();
    }
    assert!(would_refuse.abs_diff(150) <= 3, "{would_refuse}");
    assert_eq!(fleet.usage("shadow", "ann").await, (100, 0));
}

async fn a_killed_proxys_lease_stays_held_and_is_told_as_short(mut fleet: Fleet) {
    let (bob, mut sent) = (call("medium", "bob"), 100);
    assert_eq!(fleet.passing(&[0], &bob, sent).await, sent);
    while fleet.usage("medium", "bob").await.1 == 0 {
        sent += fleet.passing(&[0], &bob, 1).await;
    }
    // Dropping it sends one signal after another, so it hands nothing back.
    drop(fleet.proxies.remove(0));
    let (used, held) = fleet.usage("medium", "bob").await;
    assert!(
        used <= sent as u64 && sent as u64 <= used + held && held <= 10,
        "{used} {held} {sent}"
    );
    let replies = fleet.send(&[0], &bob, 920).await;
    assert_eq!(with_status(200, &replies) as u64, 1000 - used - held);
    assert!(
        replies
            .iter()
            .all(|it| it.status == 200 || is_told_short(it))
    );
}

async fn workers_who_keep_within_a_bulkhead_are_not_refused(fleet: &Fleet) {
    for (limit, permits, workers) in [("two", 2, 2), ("five", 5, 4)] {
        let slow = fleet
            .upstream
            .script(call(limit, "ann"), Script::ok().sleep(ms(5)));
        let (sent, refused) = (Cell::new(0), Cell::new(0));
        let work = async |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            while sent.replace(sent.get() + 1) < 1000 {
                let reply = fleet.proxies[random.usize(..3)].send(&slow).await;
                refused.set(refused.get() + usize::from(reply.status != 200));
            }
        };
        join_all((0..workers).map(work)).await;
        println!("{} of 1,000 refused under {permits}", refused.get());
        assert!(refused.get() < 5 && fleet.upstream.take_peak() <= permits);
    }
}
