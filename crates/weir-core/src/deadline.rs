//! The timeouts that a request carries. It never waits past one, and waiting shortens them.

use smallvec::SmallVec;
use weir_policy::Span;

use crate::request::{Headers, parse};

const GRPC: &str = "grpc-timeout";
const ENVOY: [&str; 2] = [
    "x-envoy-upstream-rq-timeout-ms",
    "x-envoy-expected-rq-timeout-ms",
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Timeouts(SmallVec<[(&'static str, Span); 1]>);

impl Timeouts {
    pub fn of(request: &impl Headers) -> Self {
        let grpc = request
            .first(GRPC)
            .and_then(grpc_timeout)
            .map(|span| (GRPC, span));
        let envoy = ENVOY.map(|name| Some((name, Span::millis(parse(request.first(name)?)?))));
        let stated = envoy.into_iter().chain([grpc]).flatten();
        // To Envoy, zero means no timeout.
        Self(stated.filter(|timeout| timeout.1 > Span::ZERO).collect())
    }

    pub fn shortest(&self) -> Option<Span> {
        self.0.iter().map(|timeout| timeout.1).min()
    }

    /// The headers to send upstream after waiting.
    pub fn after(&self, waited: Span) -> impl Iterator<Item = (&'static str, String)> {
        self.0.iter().map(move |&(name, timeout)| {
            let millis = ((timeout - waited).0 / 1000).max(1);
            let value = match name {
                // gRPC allows eight digits.
                GRPC if millis < 100_000_000 => format!("{millis}m"),
                GRPC => format!("{}S", (millis / 1000).min(99_999_999)),
                _ => millis.to_string(),
            };
            (name, value)
        })
    }
}

fn grpc_timeout(value: &[u8]) -> Option<Span> {
    let (unit, count) = value.split_last()?;
    let count: u64 = parse(count)?;
    Some(match unit {
        b'H' => Span::secs(3600) * count,
        b'M' => Span::secs(60) * count,
        b'S' => Span::secs(count),
        b'm' => Span::millis(count),
        b'u' => Span(count),
        b'n' => Span(count.div_ceil(1000)),
        _ => return None,
    })
}
