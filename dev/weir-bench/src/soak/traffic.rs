//! The soak's callers and its upstream.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use serde_json::json;
use tokio::time::timeout;
use weir_e2e::{Call, Connection, PATIENCE, Script, Seen, Upstream};

use super::promises::Admitted;

/// Requests take turns among these. The flood has several turns, to fill the table early.
const ROUTES: [&str; 14] = [
    "/token",
    "/leaky",
    "/fixed",
    "/sliding",
    "/bulkhead",
    "/adaptive",
    "/breaker",
    "/backoff",
    "/cost",
    "/flood",
    "/flood",
    "/flood",
    "/flood",
    "/flood",
];
pub const SERVICE: Duration = Duration::from_millis(100);

/// Wall-clock seconds that never jump.
#[derive(Clone, Copy)]
pub struct Clock(Instant, Duration);

impl Clock {
    pub fn start() -> Self {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH);
        Self(Instant::now(), wall.expect("a time after 1970"))
    }

    fn at(self, instant: Instant) -> f64 {
        (self.1 + (instant - self.0)).as_secs_f64()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Served,
    Refused,
    /// The upstream's own 429 or 500.
    FailedUpstream,
    HungUp,
    /// Envoy's answer to a trap is among these.
    Unexplained(u16),
    NoAnswer,
}

pub async fn send(connection: Connection, turn: usize, clock: Clock, mut random: Rng) -> Ending {
    let route = ROUTES[turn % ROUTES.len()];
    let hang_up = (random.u8(..10) == 0).then(|| Duration::from_millis(random.u64(..150)));
    let call = match route {
        "/flood" => Call::get(&format!("/flood/%ff/../x?q=%{}&%", random.u32(..)))
            .header("x-key", odd_bytes(&mut random))
            .header("cookie", [b"session=", &*odd_bytes(&mut random)].concat())
            .header("x-envoy-attempt-count", odd_bytes(&mut random))
            .header("x-stainless-retry-count", odd_bytes(&mut random)),
        _ => Call::get(route).header("x-key", random.u8(..4).to_string()),
    };
    let call = call
        .header("user-agent", odd_bytes(&mut random))
        .header("x-patient", hang_up.is_none().to_string())
        .header("x-sent", clock.at(Instant::now()).to_string());
    let exchange = async { Some(connection.try_open(&call).await.ok()?.finish().await) };
    match timeout(hang_up.unwrap_or(PATIENCE / 6), exchange).await {
        Err(_) if hang_up.is_some() => Ending::HungUp,
        Err(_) | Ok(None) => Ending::NoAnswer,
        Ok(Some(reply)) if reply.reset => Ending::NoAnswer,
        Ok(Some(reply)) if reply.status == 200 => Ending::Served,
        Ok(Some(reply)) if reply.header("x-envoy-ratelimited").is_some() => Ending::Refused,
        Ok(Some(reply)) if reply.header("x-on-purpose").is_some() => Ending::FailedUpstream,
        Ok(Some(reply)) => Ending::Unexplained(reply.status),
    }
}

/// A header value that is seldom UTF-8.
fn odd_bytes(random: &mut Rng) -> Vec<u8> {
    let byte = |random: &mut Rng| {
        if random.bool() {
            random.u8(0x80..)
        } else {
            random.u8(b'!'..=b'~')
        }
    };
    (0..random.usize(1..40)).map(|_| byte(random)).collect()
}

/// Sets the upstream's answers, and returns its record of what reached it.
pub fn serve(upstream: &Upstream, clock: Clock) -> Arc<Mutex<Vec<Admitted>>> {
    let record = Arc::<Mutex<Vec<_>>>::default();
    let shared = Arc::clone(&record);
    upstream.stop_recording();
    upstream.answer(move |seen| {
        let now = clock.at(seen.at);
        shared
            .lock()
            .expect("the record")
            .extend(admitted(seen, now));
        let failure = |status| Script::status(status).header("x-on-purpose", "true");
        match &*seen.path {
            "/bulkhead" | "/adaptive" => Script::ok().sleep(SERVICE),
            "/breaker" if now % 40.0 < 20.0 => failure(500),
            "/backoff" if fastrand::u8(..20) == 0 => failure(429).header("retry-after", "1"),
            "/cost" => Script::json(json!({ "usage": { "total_tokens": fastrand::u8(..20) } })),
            _ => Script::ok().header("x-odd", odd_bytes(&mut Rng::new())),
        }
    });
    record
}

fn admitted(seen: &Seen, arrived: f64) -> Option<Admitted> {
    Some(Admitted {
        route: ROUTES.into_iter().find(|route| *route == seen.path)?,
        key: seen.header("x-key")?.parse().ok()?,
        sent: seen.header("x-sent")?.parse().ok()?,
        arrived,
        patient: seen.header("x-patient")? == "true",
    })
}
