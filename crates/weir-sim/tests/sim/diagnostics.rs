//! A bad scenario is refused, with its cause and its place.

use weir_sim::Scenario;

const GROUP: &str = "name: a, arrivals: { steady: 1/s }";

/// Checks that the only error has this message and points at this text.
#[track_caller]
fn assert_error(text: &str, at: &str, message: &str) {
    let errors = Scenario::parse(text).unwrap_err();
    let [error] = &errors[..] else {
        panic!("{errors:#?}")
    };
    assert!(error.to_string().contains(message), "{error}");
    assert!(
        text[error.start..].starts_with(at),
        "{error} at {}",
        &text[error.start..]
    );
}

#[test]
fn a_bad_group_is_explained() {
    for (fields, at, message) in [
        ("retry: opnai", "opnai", "did you mean `openai`"),
        ("retry: { client: wget }", "wget", "unknown client"),
        (
            "retry: { jitter: 1 }",
            "jitter",
            "no effect without `backoff`",
        ),
        ("cost: { min: 5, max: 1 }", "{ min", "`min` is above `max`"),
        ("cost: { median: 5 }", "{ median", "`median` with `p99`"),
        (
            "cost: { exponentail: 5 }",
            "exponentail",
            "did you mean `exponential`",
        ),
        ("timeout: 0s", "0s", "longer than zero"),
        ("start: 1m", "1m", "the run has ended"),
        ("start: 2s, stop: 1s", "1s", "later than `start`"),
        ("balance: [0.5, 0.5]", "[0.5", "more shares than proxies"),
        ("request: { path: search }", "search", "starts with `/`"),
        (
            "request: { ip: 10.0.0.0/40 }",
            "10.0",
            "an address or a CIDR block",
        ),
        ("request: { headers: { a b: c } }", "a b", "header's name"),
        ("response: { status: 429 }", "429", "`limit` of its own"),
    ] {
        assert_error(
            &format!("duration: 10s\ncallers: [{{ {GROUP}, {fields} }}]"),
            at,
            message,
        );
    }
}

#[test]
fn bad_arrivals_are_explained() {
    for (arrivals, at, message) in [
        ("{}", "{}", "exactly one pattern"),
        (
            "{ steady: 1/s, poisson: 1/s }",
            "{ steady",
            "exactly one pattern",
        ),
        (
            "{ burst: { size: 1, over: 2s, every: 1s } }",
            "over",
            "would overlap",
        ),
        (
            "{ closed_loop: {} }, count: 2000000",
            "count",
            "at most 1000000 callers",
        ),
    ] {
        assert_error(
            &format!("duration: 10s\ncallers: [{{ name: a, arrivals: {arrivals} }}]"),
            at,
            message,
        );
    }
}

#[test]
fn the_rest_of_a_bad_scenario_is_explained() {
    for (rest, at, message) in [
        (
            "upstream: { queue: 5 }",
            "queue",
            "no effect without `pool`",
        ),
        ("faults: [{ at: 1s }]", "{ at", "does nothing"),
        (
            "faults: [{ at: 1s, slowdwn: 2 }]",
            "slowdwn",
            "did you mean `slowdown`",
        ),
        ("faults: [{ at: 1s, crash: 2 }]", "2", "there is no proxy 2"),
        ("retries: { curl: {} }", "curl", "is built in"),
        (
            "proxies: { count: 1000, workers: 64 }",
            "{ count",
            "workers in all",
        ),
    ] {
        assert_error(
            &format!("duration: 10s\ncallers: [{{ {GROUP} }}]\n{rest}"),
            at,
            message,
        );
    }
    assert_error("duration: 10s\ncallers: []", "[]", "at least one group");
    assert_error(
        &format!("duration: 999d\ncallers: [{{ {GROUP} }}]"),
        "999d",
        "at most 400 days",
    );
    assert_error(
        &format!("duration: 1s\ncallers: [{{ {GROUP} }}, {{ {GROUP} }}]"),
        "a,",
        "two groups",
    );
}

#[test]
fn every_error_is_reported_at_once() {
    let text = "duraton: 1s\ncallers:\n  - { name: a, arrivals: { steady: fast }, retry: crul }\n";
    let lines: Vec<_> = Scenario::parse(text)
        .unwrap_err()
        .iter()
        .map(|error| error.line)
        .collect();
    assert_eq!(lines, [1, 3, 3]);
}

#[test]
fn an_unknown_retry_behaviour_names_the_nearest() {
    let scenario = Scenario::parse(&format!("duration: 1s\ncallers: [{{ {GROUP} }}]")).unwrap();
    assert!(
        scenario
            .with_retry("urllib")
            .unwrap_err()
            .to_string()
            .contains("`urllib3`")
    );
}

#[test]
fn the_manual_covers_every_field_of_the_schema() {
    let (schema, manual) = (
        weir_sim::scenario::schema(),
        include_str!("../../../../docs/scenarios.md"),
    );
    let records = schema["definitions"]
        .as_object()
        .unwrap()
        .values()
        .chain([&schema]);
    for field in records.flat_map(|record| record["properties"].as_object().unwrap().keys()) {
        let forms = [
            format!("`{field}`"),
            format!("`{field}: "),
            format!(" {field}: "),
        ];
        assert!(forms.iter().any(|form| manual.contains(form)), "{field}");
    }
}

#[test]
fn the_committed_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/scenario.schema.json");
    let current = format!("{:#}\n", weir_sim::scenario::schema());
    if std::env::var_os("WEIR_BLESS").is_some() {
        std::fs::write(path, &current).unwrap();
    }
    let read = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    let committed = std::fs::read_to_string(path).unwrap();
    assert!(
        read(&committed) == read(&current),
        "run again with WEIR_BLESS=1"
    );
}
