//! The retry behaviour of real clients, with their default settings where they have any.

use weir_policy::Span;

use super::{Cause, Causes, Marker, Obey, Quirks, Retry};

const NO_QUIRKS: Quirks = Quirks {
    needs_time: false,
    ignores_never: false,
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

/// The OpenAI and Anthropic SDKs. Past two minutes Weir sends `x-should-retry: false`, which both obey.
const STAINLESS: Retry = Retry {
    backoff: Span::millis(500),
    max_backoff: Span::secs(8),
    jitter: 0.25,
    obey: Obey::Milliseconds,
    quirks: Quirks {
        quits_above: Some(Span::secs(120)),
        marker: marker("x-stainless-retry-count", "", 0),
        ..NO_QUIRKS
    },
    ..Retry::PLAIN
};

const URLLIB3: Retry = Retry {
    attempts: 4,
    backoff: Span::ZERO,
    quirks: Quirks {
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
        marker: marker("amz-sdk-request", "attempt=", 1),
        ..NO_QUIRKS
    },
    ..Retry::PLAIN
};

const UNDICI: Retry = Retry {
    attempts: 6,
    backoff: Span::millis(500),
    max_backoff: Span::secs(30),
    quirks: Quirks {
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

/// The behaviours that every scenario can name.
pub const CLIENTS: &[(&str, Retry)] = &[
    ("none", Retry::NONE),
    ("urllib3", URLLIB3),
    (
        "curl",
        Retry {
            attempts: 4,
            max_backoff: Span::secs(600),
            ..HTTP
        },
    ),
    ("openai", STAINLESS),
    ("anthropic", STAINLESS),
    ("botocore", BOTOCORE),
    (
        "go-retryablehttp",
        Retry {
            attempts: 5,
            max_backoff: Span::secs(30),
            ..HTTP
        },
    ),
    ("undici", UNDICI),
    ("grpc", GRPC),
    ("envoy", ENVOY),
];

const fn marker(header: &'static str, prefix: &'static str, first: u32) -> Option<Marker> {
    Some(Marker {
        header,
        prefix,
        first,
        on_first_try: true,
    })
}
