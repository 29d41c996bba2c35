//! The retry behaviour of real clients, with their default settings where they have any.

use weir_policy::Span;

use super::{Cause, Causes, Marker, Obey, Quirks, Retry};

const NO_QUIRKS: Quirks = Quirks {
    statuses: &[0..=999],
    needs_time: false,
    ignores_never: false,
    reads_should_retry: false,
    aws: false,
    cuts_wait_to: None,
    quits_above: None,
    marker: None,
    grpc: false,
};

impl Retry {
    /// What a scenario's `retry` block starts from: three tries, with no wait between them.
    pub const PLAIN: Self = Self {
        attempts: 3,
        when: Causes::ALL,
        any_method: true,
        backoff: Span::ZERO,
        multiplier: 2.0,
        max_backoff: Span::secs(3600),
        jitter: 0.0,
        obey: Obey::No,
        fan_out: 1,
        budget: None,
        throttle: None,
        give_up_after: None,
        quirks: NO_QUIRKS,
    };

    pub const NONE: Self = Self {
        attempts: 1,
        ..Self::PLAIN
    };
}

/// A general HTTP client reads `Retry-After`, but not `x-should-retry`.
const HTTP: Retry = Retry {
    backoff: Span::SECOND,
    obey: Obey::Seconds,
    quirks: Quirks {
        ignores_never: true,
        ..NO_QUIRKS
    },
    ..Retry::PLAIN
};

const ANTHROPIC: Retry = Retry {
    backoff: Span::millis(500),
    max_backoff: Span::secs(8),
    jitter: 0.25,
    obey: Obey::Milliseconds,
    quirks: Quirks {
        statuses: &[408..=409, 429..=429, 500..=599],
        reads_should_retry: true,
        marker: marker("x-stainless-retry-count", "", 0),
        ..NO_QUIRKS
    },
    ..Retry::PLAIN
};

const OPENAI: Retry = Retry {
    quirks: Quirks {
        quits_above: Some(Span::secs(120)),
        ..ANTHROPIC.quirks
    },
    ..ANTHROPIC
};

const URLLIB3: Retry = Retry {
    attempts: 4,
    any_method: false,
    backoff: Span::ZERO,
    quirks: Quirks {
        statuses: &[413..=413, 429..=429, 503..=503],
        needs_time: true,
        ..HTTP.quirks
    },
    ..HTTP
};

const BOTOCORE: Retry = Retry {
    backoff: Span::SECOND,
    max_backoff: Span::secs(20),
    jitter: 1.0,
    quirks: Quirks {
        statuses: &[429..=429, 500..=500, 502..=504],
        aws: true,
        marker: marker("amz-sdk-request", "attempt=", 1),
        ..NO_QUIRKS
    },
    ..Retry::PLAIN
};

const UNDICI: Retry = Retry {
    attempts: 6,
    when: Causes::ALL.without(Cause::TimedOut),
    any_method: false,
    backoff: Span::millis(500),
    max_backoff: Span::secs(30),
    quirks: Quirks {
        statuses: &[429..=429, 500..=500, 502..=504],
        cuts_wait_to: Some(Span::secs(30)),
        ..HTTP.quirks
    },
    ..HTTP
};

/// A retry policy of five attempts from 100 ms, each back-off times 0.8 to 1.2. One deadline
/// covers all the attempts, so a timeout is final.
const GRPC: Retry = Retry {
    attempts: 5,
    when: Causes::ALL.without(Cause::TimedOut),
    backoff: Span::millis(120),
    jitter: 1.0 / 3.0,
    obey: Obey::Milliseconds,
    quirks: Quirks {
        marker: Some(Marker {
            header: "grpc-previous-rpc-attempts",
            prefix: "",
            first: 0,
            on_first_try: false,
        }),
        grpc: true,
        ..NO_QUIRKS
    },
    ..Retry::PLAIN
};

/// It leaves alone a reply marked `x-envoy-ratelimited`, as Weir's refusals are.
const ENVOY: Retry = Retry {
    attempts: 2,
    when: Causes::ALL.without(Cause::Refused),
    backoff: Span::millis(25),
    max_backoff: Span::millis(250),
    jitter: 1.0,
    quirks: Quirks {
        marker: marker("x-envoy-attempt-count", "", 1),
        ..NO_QUIRKS
    },
    ..Retry::PLAIN
};

const CURL: Retry = Retry {
    attempts: 4,
    max_backoff: Span::secs(600),
    quirks: Quirks {
        statuses: &[408..=408, 429..=429, 500..=500, 502..=504],
        ..HTTP.quirks
    },
    ..HTTP
};

const GO_RETRYABLEHTTP: Retry = Retry {
    attempts: 5,
    max_backoff: Span::secs(30),
    quirks: Quirks {
        statuses: &[429..=429, 500..=500, 502..=599],
        ..HTTP.quirks
    },
    ..HTTP
};

/// A behaviour that every scenario can name.
pub struct Client {
    pub name: &'static str,
    pub retry: Retry,
    /// What it does, for whoever is choosing one.
    pub about: &'static str,
}

const fn client(name: &'static str, retry: Retry, about: &'static str) -> Client {
    Client { name, retry, about }
}

pub const CLIENTS: &[Client] = &[
    client("none", Retry::NONE, "One attempt, and no retry."),
    client(
        "urllib3",
        URLLIB3,
        "4 attempts, but never for POST. It retries a reply only if that has Retry-After, and \
         waits as told.",
    ),
    client(
        "curl",
        CURL,
        "curl --retry 3: 4 attempts. It waits as Retry-After says, or else from 1 s, doubling.",
    ),
    client(
        "openai",
        OPENAI,
        "3 attempts. It waits as retry-after-ms says, or else from 0.5 s, doubling. It gives up \
         on any wait above 2 minutes.",
    ),
    client(
        "anthropic",
        ANTHROPIC,
        "3 attempts. It waits as retry-after-ms says, or else from 0.5 s, doubling. It sits out \
         any wait, unless Weir tells it not to retry.",
    ),
    client(
        "botocore",
        BOTOCORE,
        "3 attempts, with full jitter from 1 s after a 429 and from 50 ms otherwise. It ignores \
         Retry-After, and reads x-amz-retry-after.",
    ),
    client(
        "go-retryablehttp",
        GO_RETRYABLEHTTP,
        "5 attempts. It waits as Retry-After says, or else from 1 s, doubling to 30 s.",
    ),
    client(
        "undici",
        UNDICI,
        "RetryAgent: 6 attempts, but never for POST or a timeout. It waits as Retry-After says, \
         up to 30 s, or else from 0.5 s, doubling.",
    ),
    client(
        "grpc",
        GRPC,
        "A retry policy of 5 attempts from 100 ms, doubling. It obeys the pushback, and does not \
         retry a timeout.",
    ),
    client(
        "envoy",
        ENVOY,
        "Another Envoy with a retry policy: 2 attempts, 25 ms apart at most. It does not retry \
         Weir's refusals.",
    ),
];

const fn marker(header: &'static str, prefix: &'static str, first: u32) -> Option<Marker> {
    Some(Marker {
        header,
        prefix,
        first,
        on_first_try: true,
    })
}
