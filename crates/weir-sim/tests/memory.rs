//! Memory follows what is alive at once, not how long a run is. This test has a process of its own,
//! since it counts every allocation.

use weir_sim::{Detail, Scenario};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

#[test]
fn memory_does_not_grow_with_attempts() {
    let policy = weir_policy::parse(
        "limits:
  - { name: caller, per: [ip], token_bucket: { rate: 8/s } }
  - { name: pool, concurrency: { limit: 15 }, queue: { wait: 50ms } }",
    );
    let measure = |duration: &str| {
        let scenario = Scenario::parse(&format!(
            "duration: {duration}
callers:
  - {{ name: hasty, count: 100, arrivals: {{ poisson: 200/s }}, timeout: 80ms, retry: openai }}
  - {{ name: patient, count: 100, arrivals: {{ poisson: 500/s }}, timeout: 1d }}
upstream: {{ pool: 12, service: {{ exponential: 15ms }} }}"
        ));
        HEAP.reset_peak_usage();
        let outcome = weir_sim::run(
            policy.as_ref().unwrap(),
            &scenario.unwrap(),
            Detail {
                journeys: 20,
                ..Detail::default()
            },
        );
        (outcome.unwrap().summary.callers.attempts, HEAP.peak_usage())
    };
    let (short, long) = (measure("10s"), measure("100s"));
    assert!(
        long.0 > 9 * short.0 && long.1 < short.1 * 12 / 10,
        "{short:?} {long:?}"
    );
}
