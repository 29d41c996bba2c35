//! A long run of a fleet through rolling restarts, changes of plan and outages of its ledger. At the
//! end, what the ledger has for each customer must be what the upstream served.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout};
use weir_e2e::{Call, Connection, Ledger, PATIENCE, Run, Script, Upstream};

use crate::checks::Checks;

const CUSTOMERS: usize = 500;
const REQUEST_GAP: Duration = Duration::from_millis(10);
const PLAN_GAP: Duration = Duration::from_secs(10);
const RESTART_GAP: Duration = Duration::from_secs(60);
/// Longer than a lease lasts, and shorter than a stopping proxy waits.
const OUTAGE: Duration = Duration::from_secs(20);
/// One path for each limit. A request to `/tokens` costs what its reply says, and any other 1.
const LIMITS: [&str; 3] = ["monthly", "tokens", "sliding"];

/// The cost served, by path and customer.
type Served = Arc<Mutex<HashMap<(String, String), u64>>>;
/// The connections to each proxy; none while it is out of service.
type Balancer = RefCell<Vec<Vec<Connection>>>;

/// A fifth of the customers, chosen by the seed, are on the higher plan.
fn policy(seed: u64) -> String {
    let paying = Rng::with_seed(seed).choose_multiple(0..CUSTOMERS, CUSTOMERS / 5);
    let paying = Vec::from_iter(paying.into_iter().map(customer)).join(", ");
    format!(
        "name: soak
fleet: {{ cluster: ledger }}
keys: {{ user: {{ header: x-user }} }}
costs: {{ tokens: {{ estimate: 50, response_header: x-cost }} }}
limits:
  - name: monthly
    match: {{ path: /monthly }}
    per: user
    fixed_window: {{ limit: 100, window: 1mo }}
    overrides: [{{ match: {{ keys: {{ user: [{paying}] }} }}, fixed_window: {{ limit: 100000, window: 1mo }} }}]
  - {{ name: tokens, match: {{ path: /tokens }}, per: user, cost: tokens, fixed_window: {{ limit: 200000, window: 1mo }} }}
  - {{ name: sliding, match: {{ path: /sliding }}, per: user, sliding_window: {{ limit: 2000, window: 30d }} }}"
    )
}

fn customer(number: usize) -> String {
    format!("c{number}")
}

/// Returns whether every check held.
pub async fn run(length: Duration) -> bool {
    let minutes = length.as_secs() / 60;
    let mut checks = Checks::new(&format!("A fleet's soak of {minutes} minutes"));
    let (ledger, upstream) = (Ledger::start("ledger.redb").await, Upstream::start().await);
    let (served, first_policy) = (serve(&upstream), policy(0));
    let start = |()| Run::in_fleet(&first_policy, &ledger, upstream.address(), &[]);
    let mut proxies = join_all([(); 4].map(start)).await;
    let balancer = RefCell::new(join_all(proxies.iter().map(connect)).await);
    let files: Vec<_> = proxies.iter().map(Run::policy_file).collect();

    // The last proxy is never restarted, so that its memory can be watched.
    let (restarted, steady) = proxies.split_at_mut(3);
    let (ledger, end) = (RefCell::new(ledger), Instant::now() + length);
    let (statuses, mut stops, memory, ()) = tokio::join!(
        offer(&balancer, end),
        restart(restarted, &balancer, end),
        change_plans(&files, &steady[0], &ledger, end),
        fail(&ledger, length),
    );
    stops.extend(join_all(proxies.iter_mut().map(Run::stop)).await);

    for (status, count) in statuses {
        let name = status.map_or("no answer".into(), |status| status.to_string());
        let is_expected = matches!(status, Some(200 | 429));
        checks.add(&format!("Requests: {name}"), count.to_string(), is_expected);
    }
    let unclean: Vec<_> = stops
        .iter()
        .filter_map(|stop| stop.as_ref().err())
        .collect();
    unclean.iter().for_each(|log| eprintln!("{log}"));
    let clean = format!("{} of {}", stops.len() - unclean.len(), stops.len());
    checks.add("Stops that lost nothing", clean, unclean.is_empty());
    let (ledger, served) = (
        ledger.into_inner(),
        served.lock().expect("the counts").clone(),
    );
    for limit in LIMITS {
        let (mut right, mut total) = (0, 0);
        for user in (0..CUSTOMERS).map(customer) {
            let truth = served
                .get(&(format!("/{limit}"), user.clone()))
                .map_or(0, |it| *it);
            match ledger.usage(&first_policy, limit, &user).await {
                usage if usage == (truth, 0) => right += 1,
                (used, held) => {
                    eprintln!("{limit} of {user}: served {truth}, used {used}, held {held}")
                }
            }
            total += truth;
        }
        let name =
            format!("`{limit}`: customers whose used is the upstream's count, with none held");
        checks.add(
            &name,
            format!("{right} of {CUSTOMERS}, for {total} in all"),
            right == CUSTOMERS,
        );
    }
    checks.add_memory("A proxy's memory", &memory.0);
    checks.add_memory("The ledger's memory", &memory.1);
    checks.print()
}

/// One reply in twenty takes up to 5 s, so that stops and reloads find requests in flight.
fn serve(upstream: &Upstream) -> Served {
    let served = Served::default();
    let counts = Arc::clone(&served);
    upstream.stop_recording();
    upstream.answer(move |seen| {
        let cost = if seen.path == "/tokens" {
            fastrand::u64(..100)
        } else {
            1
        };
        let user = seen.header("x-user").expect("a customer").to_owned();
        *(counts
            .lock()
            .expect("the counts")
            .entry((seen.path.clone(), user)))
        .or_default() += cost;
        let longest = if fastrand::u8(..20) == 0 { 5000 } else { 20 };
        let reply = Script::ok().header("x-cost", cost.to_string());
        reply.sleep(Duration::from_millis(fastrand::u64(..longest)))
    });
    served
}

async fn connect(proxy: &Run) -> Vec<Connection> {
    join_all([proxy.address; 4].map(Connection::http2)).await
}

/// Counts the replies by status.
async fn offer(balancer: &Balancer, end: Instant) -> BTreeMap<Option<u16>, u64> {
    let mut statuses = BTreeMap::new();
    let mut count = |status| *statuses.entry(status).or_default() += 1;
    let (mut random, mut requests) = (Rng::with_seed(1), JoinSet::new());
    let mut ticks = interval(REQUEST_GAP);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    while ticks.tick().await < end {
        // The heaviest customer sends an eighth of all requests.
        let user = customer((random.f64().powi(3) * CUSTOMERS as f64) as usize);
        let call =
            Call::get(&format!("/{}", LIMITS[random.usize(..LIMITS.len())])).header("x-user", user);
        let connection = random
            .choice(balancer.borrow().concat())
            .expect("a proxy in service");
        requests.spawn(async move {
            let reply = timeout(PATIENCE, connection.try_open(&call))
                .await
                .ok()?
                .ok()?;
            Some(reply.finish().await.status)
        });
        while let Some(status) = requests.try_join_next() {
            count(status.expect("a caller that does not panic"));
        }
    }
    requests.join_all().await.into_iter().for_each(count);
    statuses
}

/// Restarts each proxy in turn, once a minute. Returns how each stop went.
async fn restart(
    proxies: &mut [Run],
    balancer: &Balancer,
    end: Instant,
) -> Vec<Result<(), String>> {
    let (mut stops, mut ticks) = (Vec::new(), interval(RESTART_GAP / proxies.len() as u32));
    for turn in (0..proxies.len()).cycle() {
        if ticks.tick().await.max(Instant::now()) >= end {
            break;
        }
        // They stay open, as a load balancer's idle connections would.
        let _connections = std::mem::take(&mut balancer.borrow_mut()[turn]);
        sleep(Duration::from_millis(100)).await;
        stops.push(proxies[turn].stop().await);
        proxies[turn].restart().await;
        let connections = connect(&proxies[turn]).await;
        balancer.borrow_mut()[turn] = connections;
    }
    stops
}

/// Returns the resident bytes of the proxy and of the ledger before each change.
async fn change_plans(
    files: &[PathBuf],
    proxy: &Run,
    ledger: &RefCell<Ledger>,
    end: Instant,
) -> (Vec<f64>, Vec<f64>) {
    let (mut memory, mut ticks) = ((Vec::new(), Vec::new()), interval(PLAN_GAP));
    for seed in 1.. {
        if ticks.tick().await >= end {
            break;
        }
        let resident = [
            proxy.resident_bytes(),
            ledger.borrow().process.resident_bytes(),
        ];
        let [of_proxy, of_ledger] = resident.map(|bytes| bytes as f64);
        memory.extend([(of_proxy, of_ledger)]);
        for file in files {
            let draft = file.with_extension("draft");
            fs::write(&draft, policy(seed))
                .and_then(|()| fs::rename(draft, file))
                .expect("a saved policy");
        }
        if seed % 6 == 0 {
            let left = (end - Instant::now()).as_secs();
            eprintln!(
                "{left} s left, {:.1} and {:.1} MB",
                of_proxy / 1e6,
                of_ledger / 1e6
            );
        }
    }
    memory
}

/// The ledger is first killed and later stalled, both in the half before its memory is judged.
async fn fail(ledger: &RefCell<Ledger>, length: Duration) {
    let started = Instant::now();
    sleep_until(started + length / 8).await;
    ledger.borrow_mut().process.kill();
    sleep(OUTAGE).await;
    ledger.borrow_mut().process.restart();
    sleep_until((started + length * 3 / 8).max(Instant::now() + OUTAGE / 4)).await;
    ledger.borrow().process.stall();
    sleep(OUTAGE).await;
    ledger.borrow().process.resume();
}
