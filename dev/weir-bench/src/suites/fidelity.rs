//! Plays presets in real time against real Envoy, beside their simulations.
//!
//! The simulator's own callers make the requests, so demand is the same on both sides. Everything
//! after that is real: the proxy, the filter, its timers, the replies and the upstream.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until};
use weir_core::{Headers, Retry};
use weir_e2e::{Call, Connection, Plan, Proxy, Reply, Script};
use weir_policy::Span;
use weir_sim::callers::{Attempt, Callers};
use weir_sim::retry::{Cause, Failure, Obey};
use weir_sim::scenario::Effect;
use weir_sim::{Detail, Message, Scenario, presets};

use crate::table::Table;

/// These need no more of an upstream than a pool and a service time, and no timeout in them brings a retry.
const PRESETS: [&str; 3] = ["flash-crowd", "noisy-neighbour", "littles-law"];
const TOLERANCE: f64 = 0.03;
const WARM_UP_CALLS: usize = 120;
/// Long enough for these presets' budgets to be whole again.
const REFILL: Duration = Duration::from_millis(1500);
const SERVICE_HEADER: &str = "x-service-micros";
/// A timer fires at the first whole millisecond after its time, which is this late on average.
const TIMER_LAG: Duration = Duration::from_micros(500);

/// Whether every figure agrees.
pub async fn run() -> bool {
    let mut table = Table::new(
        "Simulated / real Envoy",
        &["Preset", "Attempts", "Admitted", "Refused", "Largest gap"],
    );
    let mut agrees = true;
    for preset in presets()
        .iter()
        .filter(|it| PRESETS.contains(&it.slug.as_str()))
    {
        for variant in &preset.variants[..2] {
            let (policy, scenario) = preset.load(variant);
            let outcome = weir_sim::run(&policy, &scenario, Detail::default());
            let summary = outcome.expect("a bounded run").summary;
            let simulated = [
                summary.callers.attempts,
                summary.limiter.admitted,
                summary.limiter.refused,
            ];
            let real = play(&variant.policy, &scenario).await;

            let pairs = simulated.into_iter().zip(real);
            let gaps = pairs
                .clone()
                .map(|(one, other)| one.abs_diff(other) as f64 / other.max(1) as f64);
            let gap = gaps.fold(0.0, f64::max);
            agrees &= gap <= TOLERANCE;
            let mut row = vec![format!("`{}`, {}", preset.slug, variant.slug)];
            row.extend(pairs.map(|(simulated, real)| format!("{simulated} / {real}")));
            table.row(row.into_iter().chain([format!("{:.1}%", 100.0 * gap)]));
        }
    }
    table.print();
    agrees
}

/// Attempts, admissions and refusals.
async fn play(policy: &str, scenario: &Scenario) -> [u64; 3] {
    let proxy = start(policy, scenario).await;
    let workers = proxy.workers().await;
    let mut callers = Callers::new(scenario);
    let mut messages: Vec<_> = scenario.groups.iter().map(Message::new).collect();
    warm_up(&proxy, workers.nth(0)).await;
    let mut under_way = FuturesUnordered::new();
    let (mut attempts, mut refused) = (0, 0);
    let began = Instant::now();
    let clock = || Span(began.elapsed().as_micros() as u64);

    while clock() < scenario.duration
        && (callers.next_at() < scenario.duration || !under_way.is_empty())
    {
        while callers.next_at() <= clock()
            && let Some(mut attempt) = callers.take(clock())
        {
            let message = &mut messages[attempt.info.group];
            message.fill(&attempt.info, attempt.number);
            let service = service_micros(scenario, &mut attempt, clock());
            let call = call(message).header(SERVICE_HEADER, service.to_string());
            let connection = workers.nth(attempts as usize);
            under_way.push(async move { (attempt, connection.send(&call).await) });
            attempts += 1;
        }
        let next = began + Duration::from_micros(callers.next_at().min(scenario.duration).0);
        tokio::select! {
            Some((attempt, reply)) = under_way.next() => {
                let result = read(&reply, scenario.groups[attempt.info.group].retry.obey);
                refused += u64::from(result.is_err());
                callers.handle_end(clock(), attempt, result);
            }
            () = sleep_until(next) => {}
        }
    }
    [attempts, proxy.upstream.take_seen().len() as u64, refused]
}

async fn start(policy: &str, scenario: &Scenario) -> Proxy {
    let mut plan = Plan::with(policy, |options| options.upstream_http2 = true).await;
    plan.launch.workers = scenario.proxies.workers as usize;
    if let Some(pool) = scenario.upstream.health.pool {
        plan.upstream.pool(pool as usize);
    }
    plan.upstream.answer(|seen| {
        let micros = seen
            .header(SERVICE_HEADER)
            .and_then(|text| text.parse().ok());
        let service = Duration::from_micros(micros.expect("a service time"));
        Script::ok().sleep(service.saturating_sub(TIMER_LAG))
    });
    plan.start().await
}

/// The first requests pay for connecting and for compiling the filter, which a running proxy has done.
async fn warm_up(proxy: &Proxy, connection: &Connection) {
    let call = Call::get("/").header(SERVICE_HEADER, "0");
    join_all((0..WARM_UP_CALLS).map(|_| connection.send(&call))).await;
    sleep(REFILL).await;
    proxy.upstream.take_seen();
}

fn service_micros(scenario: &Scenario, attempt: &mut Attempt, now: Span) -> u64 {
    let holding = scenario
        .faults
        .iter()
        .filter(|fault| (fault.at..fault.until).contains(&now));
    let slowdown = match holding.flat_map(|fault| &fault.effects).next_back() {
        Some(Effect::Slowdown(factor)) => *factor,
        Some(other) => panic!("cannot play the fault: {other}"),
        None => 1.0,
    };
    (scenario.upstream.service.draw(&mut attempt.rng) * slowdown) as u64
}

fn call(message: &Message) -> Call {
    let text = |bytes| str::from_utf8(bytes).expect("text from a scenario");
    let pseudo = |name| text(message.first(name).expect("a whole request"));
    let bare = Call::new(pseudo(":method"), pseudo(":path")).host(pseudo(":authority"));
    let fields = message
        .headers()
        .filter(|(name, _)| !name.starts_with(b":"));
    fields.fold(bare, |call, (name, value)| call.header(text(name), value))
}

fn read(reply: &Reply, obey: Obey) -> Result<(), Failure> {
    if reply.status == 200 {
        return Ok(());
    }
    assert!(reply.header("x-envoy-ratelimited").is_some(), "{reply:?}");
    let wait = match obey {
        Obey::Milliseconds => Span::millis(reply.number("retry-after-ms")),
        Obey::Seconds | Obey::No => Span::secs(reply.number("retry-after")),
    };
    Err(Failure {
        cause: Cause::Refused,
        status: Some(reply.status),
        retry_after: Some(Retry::After(wait)),
    })
}
