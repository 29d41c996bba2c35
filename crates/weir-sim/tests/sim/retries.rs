//! When each kind of caller comes back.

use weir_core::Retry::{After, Never};
use weir_policy::Span;
use weir_sim::retry::{Cause, Failure, Retrier, Retry};
use weir_sim::{Detail, Rng, Scenario, Simulation};

use crate::{assert_near, mean, simulate};

const CLOSED: &str = "limits: [{ name: closed, concurrency: { limit: 0 } }]";

/// The waits of a client that meets the same failure every time, in milliseconds.
fn waits(client: &str, cause: Cause, retry_after: Option<weir_core::Retry>) -> Vec<u64> {
    let (mut retrier, mut rng) = (Retrier::new(Retry::named(client).unwrap()), Rng::new(1));
    let status = Some(if cause == Cause::Failed { 503 } else { 429 });
    let failure = Failure {
        cause,
        status,
        retry_after,
    };
    let wait = |attempt| retrier.handle_failure(Span::ZERO, attempt, Span::ZERO, failure, &mut rng);
    (1..).map_while(wait).map(Span::ceil_millis).collect()
}

#[test]
fn clients_read_a_stated_time_in_their_own_way() {
    let told = |client, millis| waits(client, Cause::Refused, Some(After(Span::millis(millis))));
    assert_eq!(told("urllib3", 1200), [2000; 3]);
    assert_eq!(told("curl", 1), [1000; 3]);
    assert_eq!(told("go-retryablehttp", 45_000), [45_000; 4]);
    assert_eq!(told("undici", 45_000), [30_000; 5]);
    assert_eq!(told("openai", 1200), [1200; 2]);
    assert_eq!(told("openai", 121_000), [0; 0]);
    assert_eq!(told("grpc", 1200), [1200; 4]);
    assert_eq!(told("envoy", 1200), [0; 0]);
    assert!(matches!(
        told("botocore", 45_000)[..],
        [5000..=6000, 5000..=7000]
    ));
}

#[test]
fn the_sdks_differ_on_an_upstreams_long_wait() {
    let told = |client, cause| waits(client, cause, Some(After(Span::secs(150))));
    assert_eq!(told("openai", Cause::Limited), [0; 0]);
    assert_eq!(told("anthropic", Cause::Limited), [150_000; 2]);
    assert_eq!(told("anthropic", Cause::Refused), [0; 0]);
    assert!(matches!(
        told("botocore", Cause::Limited)[..],
        [5000..=6000, 5000..=7000]
    ));
}

#[test]
fn the_method_and_the_status_decide_whether_a_client_retries() {
    let attempts = |retry: &str, method: &str, status: u16| {
        let policy = format!(
            "limits: [{{ name: a, status: {status}, leaky_bucket: {{ rate: 1/s }}, queue: {{ wait: 1ms }} }}]"
        );
        let scenario = format!(
            "{{ duration: 9s, callers: [{{ name: a, arrivals: {{ burst: {{ size: 2 }} }},
request: {{ method: {method} }}, retry: {retry} }}] }}"
        );
        simulate(&policy, &scenario).summary.callers.attempts - 1
    };
    for client in ["urllib3", "undici"] {
        assert_eq!(
            ["GET", "PUT", "POST"].map(|it| attempts(client, it, 429)),
            [2, 2, 1]
        );
    }
    assert_eq!(
        attempts("{ client: urllib3, any_method: true }", "POST", 429),
        2
    );
    assert_eq!([429, 403].map(|it| attempts("curl", "POST", it)), [2, 1]);
}

#[test]
fn clients_back_off_when_told_nothing() {
    let failed = |client| waits(client, Cause::Failed, None);
    assert_eq!(failed("curl"), [1000, 2000, 4000]);
    assert_eq!(failed("undici"), [500, 1000, 2000, 4000, 8000]);
    assert_eq!(failed("urllib3"), [0; 0]);
    assert!(matches!(failed("anthropic")[..], [375..=500, 750..=1000]));
    assert!(matches!(
        failed("grpc")[..],
        [80..=120, 160..=240, 320..=480, 640..=960]
    ));
    assert!(matches!(failed("botocore")[..], [..=50, ..=100]));
    assert!(matches!(failed("envoy")[..], [..=25]));
}

#[test]
fn only_some_clients_hear_that_a_retry_cannot_help() {
    let retries = |client| waits(client, Cause::Refused, Some(Never)).len();
    assert_eq!(
        ["openai", "grpc", "urllib3", "curl"].map(retries),
        [0, 0, 0, 3]
    );
}

#[test]
fn clients_mark_their_retries() {
    for (client, header, second_try) in [
        ("openai", "x-stainless-retry-count", "'1'"),
        ("botocore", "amz-sdk-request", "attempt=2"),
        ("grpc", "grpc-previous-rpc-attempts", "'1'"),
    ] {
        let policy = format!(
            "keys: {{ try: {{ header: {header} }} }}
limits: [{{ name: second, match: {{ keys: {{ try: {second_try} }} }}, concurrency: {{ limit: 9 }} }}]"
        );
        let scenario = format!(
            "{{ duration: 9s, upstream: {{ failure_ratio: 1 }},
callers: [{{ name: a, arrivals: {{ burst: {{ size: 5 }} }}, retry: {client} }}] }}"
        );
        assert_eq!(
            simulate(&policy, &scenario).summary.limits[0].admitted,
            5,
            "{client}"
        );
    }
}

fn steady(retry: &str) -> String {
    format!(
        "duration: 60s\ncallers: [{{ name: a, arrivals: {{ poisson: 500/s }}, retry: {{ {retry} }} }}]"
    )
}

#[test]
fn a_budget_a_deadline_and_a_list_of_causes_each_bound_retries() {
    let amplification = |retry| {
        simulate(CLOSED, &steady(retry))
            .summary
            .callers
            .amplification
    };
    assert_near(amplification("attempts: 5"), 5.0, 0.001);
    assert_near(amplification("attempts: 5, budget: 0.1"), 1.1, 0.001);
    assert_near(
        amplification("attempts: 9, backoff: 10ms, give_up_after: 50ms"),
        3.0,
        0.001,
    );
    assert_eq!(amplification("when: [failed, timed_out]"), 1.0);
}

#[test]
fn self_throttling_sends_a_multiple_of_what_is_accepted() {
    let policy = "limits: [{ name: rate, token_bucket: { rate: 100/s } }]";
    let outcome = simulate(policy, &steady("attempts: 1, throttle: 2"));
    assert_near(
        mean(&outcome, &outcome.series.offered, 30.0, 60.0),
        200.0,
        0.05,
    );
    assert_near(
        mean(&outcome, &outcome.series.goodput, 30.0, 60.0),
        100.0,
        0.02,
    );
}

#[test]
fn an_unbounded_storm_stops_the_run_and_keeps_what_it_found() {
    let scenario = Scenario::parse(&steady("attempts: 99, fan_out: 100, backoff: 1s")).unwrap();
    let mut simulation = Simulation::new(
        &weir_policy::parse(CLOSED).unwrap(),
        &scenario,
        Detail::default(),
    );
    let overrun = simulation.advance(u32::MAX).unwrap_err();
    assert!(overrun.to_string().contains("bound the retries"));
    let outcome = simulation.finish();
    assert_eq!(outcome.duration, overrun.at.as_secs_f64());
    assert!(outcome.duration < 2.0 && outcome.summary.callers.amplification > 10.0);
}
